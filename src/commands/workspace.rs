//! Where a command measures, as the command line says.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::output;
use crate::git::Checkout;
use crate::manifest::{self, Workload};
use crate::measure::Workspace;
use crate::revisions::ManifestSource;
use crate::terminal;

/// What every command that measures is given.
pub struct Settings {
    pub source: ManifestSource,
    /// No names mean all workloads.
    pub workloads: Vec<String>,
    pub baseline: PathBuf,
    pub out: PathBuf,
}

impl Settings {
    pub(super) fn chosen_workloads(&self) -> Result<Vec<Workload>> {
        manifest::select(self.source.workloads()?, &self.workloads)
    }

    /// The baseline and the reports are perfgate's to write, so changes there do not count as changes of the code.
    pub(super) fn open_workspace(&self) -> Result<Workspace> {
        let checkout = Checkout::around(&self.source.folder()?, &[&self.baseline, &self.out]);
        if let Some(reason) = &checkout.unreadable {
            terminal::tell(&format!("note: the commit is not recorded, since the repository cannot be read: {reason}"));
        }
        output::prepare(&self.out)?;
        Ok(Workspace { checkout, out: self.out.clone() })
    }

    /// The manifest's path, relative to the root of the checkout.
    pub(super) fn manifest_within(&self, root: &Path) -> Result<String> {
        let folder = self.source.folder()?;
        let file = folder.strip_prefix(root).unwrap_or(&folder).join(self.source.path.file_name().unwrap_or_default());
        Ok(file.display().to_string())
    }
}
