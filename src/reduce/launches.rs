//! Finds each kernel's launches in the runs.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::kernel::RowKey;
use crate::model::run::{Run, Trace};

/// All launches of one kernel, transfer or reported time.
pub struct Launches<'a> {
    pub key: RowKey,
    /// For each run, these are the traces whose symbols share the key.
    pub traces: Vec<Vec<&'a Trace>>,
}

/// The rows are sorted by their keys, so that stored files diff well.
pub fn by_row(runs: &[Run]) -> Vec<Launches<'_>> {
    let mut keys = HashMap::new();
    let mut rows = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for trace in run.traces.iter().filter(|trace| !trace.launches.is_empty()) {
            let key = keys.entry((trace.kind, &trace.symbol)).or_insert_with(|| RowKey::new(trace.kind, &trace.symbol));
            rows.entry(key.clone()).or_insert_with(|| vec![Vec::new(); runs.len()])[index].push(trace);
        }
    }
    rows.into_iter().map(|(key, traces)| Launches { key, traces }).collect()
}

/// The positions in `trace.launches` that `pick` keeps of each context's launches.
pub fn picked(trace: &Trace, pick: impl Fn(usize) -> Range<usize>) -> Vec<usize> {
    let first_context = trace.launches.first().map(|launch| launch.context);
    if trace.launches.iter().all(|launch| Some(launch.context) == first_context) {
        return pick(trace.launches.len()).collect();
    }
    let mut contexts = BTreeMap::<u32, Vec<usize>>::new();
    for (position, launch) in trace.launches.iter().enumerate() {
        contexts.entry(launch.context).or_default().push(position);
    }
    contexts.values().flat_map(|positions| &positions[pick(positions.len())]).copied().collect()
}
