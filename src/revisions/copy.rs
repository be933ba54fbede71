//! Another revision, checked out outside the working tree to be built and run.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::isolation::IsolationGuard;
use super::set_up::Side;
use super::source::ManifestSource;
use crate::failure::Failure;
use crate::git::{Checkout, Revision};
use crate::interrupt;
use crate::manifest::{BackendKind, Workload};
use crate::measure::Workspace;

/// The copy is removed when this is dropped.
pub struct RevisionCopy {
    _folder: TempDir,
    pub revision: Revision,
    pub checkout: Checkout,
    /// The manifest's folder in the checkout.
    folder: PathBuf,
    /// The workloads of the revision's own manifest.
    workloads: Vec<Workload>,
}

impl RevisionCopy {
    pub fn check_out(revision: Revision, source: &ManifestSource) -> Result<Self> {
        let parent = std::env::temp_dir().canonicalize().context("`TMPDIR` does not exist")?;
        ensure!(
            !parent.starts_with(&revision.root),
            "`TMPDIR` lies inside the working tree; set it to a folder outside"
        );
        interrupt::defer();
        let temporary = tempfile::Builder::new()
            .prefix("perfgate-base-")
            .tempdir_in(parent)
            .context("cannot make a folder in `TMPDIR`")?;
        // Some builds go by the name of their folder.
        let root = temporary.path().join(revision.root.file_name().unwrap_or("base".as_ref()));
        revision.check_out(&root)?;
        let folder = root.join(revision.relative(&source.folder()?)?);
        fs::create_dir_all(&folder)?;
        let workloads = source.workloads_at(&revision, &folder)?;
        Ok(Self {
            _folder: temporary,
            checkout: Checkout { root, commit: Some(revision.commit()), ..Checkout::default() },
            revision,
            folder,
            workloads,
        })
    }

    /// The revision's own form of a workload of the working tree, if it has one that can run.
    pub fn own(&self, workload: &Workload) -> Option<&Workload> {
        let own = self.workloads.iter().find(|own| own.name == workload.name && own.skip.is_none())?;
        let can_run = match workload.backend {
            BackendKind::Sim if !workload.simulates_program() => own.program.simulation.is_some(),
            BackendKind::Code => !own.program.code_files.is_empty(),
            _ => !own.program.command.is_empty(),
        };
        if can_run { Some(own) } else { None }
    }

    /// The revision builds and starts its program its own way, but is measured as the working tree says.
    pub fn side<'a>(
        &'a self,
        name: &'a str,
        workload: &Workload,
        workspace: &Workspace,
        logs: PathBuf,
    ) -> Result<Side<'a>, Failure> {
        let mut program = self.own(workload).unwrap_or(workload).program.clone();
        program.folder.clone_from(&self.folder);
        // A variable with `{checkout}` isolates the sides, so it must already apply in the change that adds it.
        for (variable, value) in &workload.program.env {
            if value.contains("{checkout}") {
                program.env.entry(variable.clone()).or_insert_with(|| value.clone());
            }
        }
        let guard = IsolationGuard::new(&self.revision, &self.checkout.root, workload, workspace)?;
        guard.check_settings(&program)?;
        let workload = Workload { program, ..workload.clone() };
        Ok(Side { name, workload, checkout: &self.checkout, guard: Some(guard), logs, is_built: Cell::new(false) })
    }
}
