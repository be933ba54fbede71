//! Reads the workloads and baselines of the working tree, and of the revision whose gate applies.

use std::path::Path;

use anyhow::Result;

use super::change::Edit;
use super::entry::{Entry, Plan};
use super::reconcile::reconcile;
use crate::git::Revision;
use crate::revisions::ManifestSource;
use crate::store::baseline;
use crate::{manifest, policy};

pub struct Request<'a> {
    pub source: &'a ManifestSource,
    pub workloads: &'a [String],
    /// There is no folder of baselines where another revision is measured instead.
    pub baseline: Option<&'a Path>,
    pub baseline_ref: Option<&'a str>,
    pub allow_gate_changes: bool,
}

impl Request<'_> {
    /// Reads every baseline now, so that a damaged one is refused before anything runs.
    pub fn plan(&self) -> Result<Plan> {
        let entries = self.entries()?;
        let mut plan = match self.baseline_ref {
            None => Plan { entries, changes: Vec::new() },
            Some(name) => self.guarded(entries, &self.source.revision(name)?)?,
        };
        manifest::check_names(plan.names().into_iter(), self.workloads)?;
        plan.entries.retain(|entry| policy::is_chosen(&entry.workload.name, self.workloads));
        Ok(plan)
    }

    fn guarded(&self, entries: Vec<Entry>, revision: &Revision) -> Result<Plan> {
        let is_allowed = self.allow_gate_changes;
        let agreed = match self.entries_at(revision) {
            Ok(agreed) => agreed,
            // A change must be able to mend a broken manifest or baseline.
            Err(error) if is_allowed => {
                return Ok(Plan {
                    entries,
                    changes: vec![Edit::Unreadable(error).into_change(None, true, is_allowed)],
                });
            }
            Err(error) => {
                return Err(error.context(
                    "the gate of the baseline's revision cannot be read, which only `--allow-gate-changes` gets past",
                ));
            }
        };
        // If the target branch lacks this manifest and has lost one elsewhere, this may be that one.
        let mut vanished = Vec::new();
        if agreed.is_empty() {
            vanished = revision.vanished(self.source.path.file_name().unwrap_or_default())?;
        }
        let mut plan = reconcile(agreed, entries, is_allowed);
        if !vanished.is_empty() {
            plan.changes.insert(0, Edit::ManifestMoved(vanished).into_change(None, true, is_allowed));
        }
        Ok(plan)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for workload in self.source.workloads()? {
            let (baselines, place) = match self.baseline {
                Some(folder) => (baseline::read_all(folder, &workload.name)?, folder.display().to_string()),
                None => (Vec::new(), String::new()),
            };
            entries.push(Entry { workload, baselines, place });
        }
        Ok(entries)
    }

    fn entries_at(&self, revision: &Revision) -> Result<Vec<Entry>> {
        let mut targets = Vec::new();
        let mut place = String::new();
        if let Some(folder) = self.baseline {
            let folder = revision.relative(folder)?;
            targets = revision.folders(&folder)?;
            place = revision.label(&folder);
        }
        let mut entries = Vec::new();
        for workload in self.source.workloads_at(revision, &self.source.folder()?)? {
            let mut baselines = Vec::new();
            for target in &targets {
                let file = target.join(baseline::file_name(&workload.name));
                if let Some(bytes) = revision.file(&file)? {
                    baselines.push(baseline::parse(&revision.label(&file), &bytes)?);
                }
            }
            entries.push(Entry { workload, baselines, place: place.clone() });
        }
        Ok(entries)
    }
}
