//! The manifest as the command line chose it, to be read at any revision.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::Revision;
use crate::input;
use crate::manifest::{self, Choices, Workload};

pub struct ManifestSource {
    pub path: PathBuf,
    pub choices: Choices,
}

impl ManifestSource {
    pub fn folder(&self) -> Result<PathBuf> {
        manifest::folder_of(&self.path)
    }

    /// Finds a revision in the repository that holds the manifest.
    pub fn revision(&self, name: &str) -> Result<Revision> {
        Revision::find(&self.folder()?, name)
    }

    /// The working tree's workloads.
    pub fn workloads(&self) -> Result<Vec<Workload>> {
        manifest::load(&self.path, &self.choices)
    }

    /// Another revision's workloads, to be run in `folder`. There are none if it has no manifest.
    pub fn workloads_at(&self, revision: &Revision, folder: &Path) -> Result<Vec<Workload>> {
        let path = revision.relative(&self.path)?;
        let Some(bytes) = revision.file(&path)? else { return Ok(Vec::new()) };
        let choices = Choices { profile_is_optional: true, ..self.choices.clone() };
        manifest::parse(&revision.label(&path), &input::decode(&bytes)?, folder, &choices)
    }
}
