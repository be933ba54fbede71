//! What `run` measures, and what it judges each workload against.

use std::path::Path;

use anyhow::Result;

use super::guard;
use crate::git::Revision;
use crate::input;
use crate::manifest::{self, Choices, Workload};
use crate::model::measurement::Measurement;
use crate::model::report::GateChange;
use crate::model::shard::Shard;
use crate::store::baseline;

pub struct Request<'a> {
    pub manifest: &'a Path,
    pub choices: Choices,
    pub workloads: &'a [String],
    /// Absent where another revision is measured instead.
    pub baseline: Option<&'a Path>,
    pub baseline_ref: Option<&'a str>,
    pub allow_gate_changes: bool,
}

pub struct Entry {
    pub workload: Workload,
    /// For all targets.
    pub baselines: Vec<Measurement>,
    /// Where they were looked for.
    pub place: String,
}

pub struct Plan {
    pub entries: Vec<Entry>,
    pub changes: Vec<GateChange>,
}

impl Plan {
    /// Returns the names of the workloads of all shards.
    pub fn keep_shard(&mut self, shard: Shard) -> Vec<String> {
        let names: Vec<_> = self.entries.iter().map(|entry| entry.workload.name.clone()).collect();
        let mut taken = shard.takes(&names.iter().map(String::as_str).collect::<Vec<_>>()).into_iter();
        self.entries.retain(|_| taken.next() == Some(true));
        names
    }
}

impl Request<'_> {
    /// Reads every baseline now, so that a damaged one is refused before anything runs.
    pub fn plan(&self) -> Result<Plan> {
        let entry = |workload: Workload| {
            let baselines =
                self.baseline.map(|folder| baseline::read_all(folder, &workload.name)).transpose()?.unwrap_or_default();
            anyhow::Ok(Entry {
                workload,
                baselines,
                place: self.baseline.map(|folder| folder.display().to_string()).unwrap_or_default(),
            })
        };
        let entries =
            manifest::load(self.manifest, &self.choices)?.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        let mut plan = match self.baseline_ref {
            None => Plan { entries, changes: Vec::new() },
            Some(name) => {
                let revision = Revision::find(&manifest::folder_of(self.manifest)?, name)?;
                match self.entries_at(&revision) {
                    Ok(agreed) if agreed.is_empty() => {
                        let moved = revision.vanished(self.manifest.file_name().unwrap_or_default())?;
                        guard::first_manifest(entries, &moved, self.allow_gate_changes)
                    }
                    Ok(agreed) => guard::reconcile(agreed, entries, self.allow_gate_changes),
                    // A change must be able to mend a broken manifest or baseline.
                    Err(error) if self.allow_gate_changes => guard::unreadable(entries, &error),
                    Err(error) => {
                        return Err(error.context(
                            "the gate of the baseline's revision cannot be read, which only `--allow-gate-changes` \
                             gets past",
                        ));
                    }
                }
            }
        };
        manifest::check_names(plan.entries.iter().map(|entry| entry.workload.name.as_str()), self.workloads)?;
        plan.entries.retain(|entry| manifest::is_chosen(&entry.workload.name, self.workloads));
        Ok(plan)
    }

    /// The workloads of another revision's manifest, to be run in `folder`. Empty if it has none.
    pub fn workloads_at(&self, revision: &Revision, folder: &Path) -> Result<Vec<Workload>> {
        let path = revision.relative(self.manifest)?;
        let Some(bytes) = revision.file(&path)? else { return Ok(Vec::new()) };
        let choices = Choices { profile_is_optional: true, ..self.choices.clone() };
        manifest::parse(&revision.label(&path), &input::decode(&bytes)?, folder, &choices)
    }

    fn entries_at(&self, revision: &Revision) -> Result<Vec<Entry>> {
        let folder = self.baseline.map(|folder| revision.relative(folder)).transpose()?;
        let targets = folder.as_ref().map(|folder| revision.folders(folder)).transpose()?.unwrap_or_default();
        let entry = |workload: Workload| {
            let mut baselines = Vec::new();
            for file in targets.iter().map(|target| target.join(baseline::file_name(&workload.name))) {
                baselines.extend(
                    revision.file(&file)?.map(|bytes| baseline::parse(&revision.label(&file), &bytes)).transpose()?,
                );
            }
            Ok(Entry {
                workload,
                baselines,
                place: folder.as_ref().map(|folder| revision.label(folder)).unwrap_or_default(),
            })
        };
        self.workloads_at(revision, &manifest::folder_of(self.manifest)?)?.into_iter().map(entry).collect()
    }
}
