//! What a report is made from.

use super::json::{Commands, GateChange, ShardOf, WorkloadReport};

pub const DEFAULT_OUT: &str = "perf-reports/regression/";

/// What a job found.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub workloads: Vec<WorkloadReport>,
    pub changes: Vec<GateChange>,
    /// A job with no manifest has no commands to suggest.
    pub commands: Option<Commands>,
    pub shard: Option<ShardOf>,
}

/// What the report says about the place where the job ran.
#[derive(Clone, Debug)]
pub struct Context {
    /// The reports' folder, as the user named it.
    pub out: String,
    pub representative_share: f64,
    pub download: Option<Download>,
}

/// The command that fetches a job's reports from CI, and the folder that it makes.
#[derive(Clone, Debug)]
pub struct Download {
    pub command: Vec<String>,
    pub folder: String,
}

impl Job {
    pub(super) fn is_all_skipped(&self) -> bool {
        self.workloads.iter().all(|workload| workload.skipped.is_some())
    }

    pub(super) fn needs_approval(&self) -> bool {
        self.changes.iter().any(|change| change.blocks)
    }
}
