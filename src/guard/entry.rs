//! What `run` measures, and what it judges each workload against.

use super::change::GateChange;
use crate::manifest::Workload;
use crate::model::measurement::Measurement;
use crate::model::shard::Shard;

pub struct Entry {
    pub workload: Workload,
    /// The workload's baselines for all targets.
    pub baselines: Vec<Measurement>,
    /// Where the baselines were looked for.
    pub place: String,
}

#[derive(Default)]
pub struct Plan {
    pub entries: Vec<Entry>,
    pub changes: Vec<GateChange>,
}

impl Plan {
    pub fn names(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.workload.name.as_str()).collect()
    }

    pub fn keep_shard(&mut self, shard: Shard) {
        let mut taken = shard.takes(&self.names()).into_iter();
        self.entries.retain(|_| taken.next() == Some(true));
    }
}
