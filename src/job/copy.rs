//! Another revision, checked out outside the working tree to be built and run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::isolation::Border;
use super::plan::Request;
use crate::git::{Checkout, Revision};
use crate::interrupt;
use crate::manifest::{self, BackendKind, Workload};
use crate::model::report::Problem;

/// Removed when dropped.
pub struct RevisionCopy {
    _folder: TempDir,
    pub revision: Revision,
    pub checkout: Checkout,
    /// The manifest's folder in the checkout.
    folder: PathBuf,
    /// As the revision's own manifest has them.
    workloads: Vec<Workload>,
}

impl RevisionCopy {
    pub fn check_out(revision: Revision, request: &Request) -> Result<Self> {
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
        let folder = root.join(revision.relative(&manifest::folder_of(request.manifest)?)?);
        fs::create_dir_all(&folder)?;
        let workloads = request.workloads_at(&revision, &folder)?;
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
        let can_run = |own: &&Workload| match workload.backend {
            BackendKind::Sim => own.program.simulation.is_some(),
            _ => !own.program.command.is_empty(),
        };
        self.workloads.iter().filter(can_run).find(|own| own.name == workload.name && own.skip.is_none())
    }

    /// The revision builds and starts its program its own way, but is measured as the working tree says.
    pub fn prepare(&self, workload: &Workload, out: &Path) -> Result<(Workload, Border<'_>), Problem> {
        let mut program = self.own(workload).unwrap_or(workload).program.clone();
        program.folder.clone_from(&self.folder);
        // So that the change which adds such a setting already gains by it.
        for (name, value) in workload.program.env.iter().filter(|(_, value)| value.contains("{checkout}")) {
            program.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let border = Border::new(&self.revision, &self.checkout.root, workload, out)?;
        border.check_settings(&program)?;
        Ok((Workload { program, ..workload.clone() }, border))
    }
}
