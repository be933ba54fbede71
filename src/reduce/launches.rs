//! Finds each kernel's launches in the runs.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::kernel::{Activity, KernelFilter, RowKey, checks_trials, may_flush_cache};
use crate::model::run::{Run, Trace};

/// All launches of one kernel, transfer or reported time.
pub struct Launches {
    pub key: RowKey,
    /// For each run, these are the indices of the traces whose symbols share the key.
    pub traces: Vec<Vec<usize>>,
}

/// What the search for the repeated work knows of a trace.
#[derive(Clone, Copy, Debug)]
pub struct TraceFacts {
    /// An index into the rows of [`by_row`].
    pub row: u32,
    pub activity: Activity,
    pub may_flush_cache: bool,
    pub checks_trials: bool,
    pub is_selected_kernel: bool,
}

/// The rows are sorted by their keys, so that stored files diff well.
pub fn by_row(runs: &[Run]) -> Vec<Launches> {
    let mut keys = HashMap::new();
    let mut rows = BTreeMap::new();
    for (number, run) in runs.iter().enumerate() {
        for (index, trace) in run.traces.iter().enumerate().filter(|(_, trace)| !trace.launches.is_empty()) {
            let key = keys.entry((trace.kind, &trace.symbol)).or_insert_with(|| RowKey::new(trace.kind, &trace.symbol));
            rows.entry(key.clone()).or_insert_with(|| vec![Vec::new(); runs.len()])[number].push(index);
        }
    }
    rows.into_iter().map(|(key, traces)| Launches { key, traces }).collect()
}

/// The facts of each trace of each run.
pub fn trace_facts(rows: &[Launches], runs: &[Run], filter: &KernelFilter) -> Vec<Vec<TraceFacts>> {
    let empty = TraceFacts {
        row: 0,
        activity: Activity::None,
        may_flush_cache: false,
        checks_trials: false,
        is_selected_kernel: false,
    };
    let mut all: Vec<_> = runs.iter().map(|run| vec![empty; run.traces.len()]).collect();
    for (row, Launches { key, traces }) in rows.iter().enumerate() {
        let facts = TraceFacts {
            row: row as u32,
            activity: Activity::of(key),
            may_flush_cache: may_flush_cache(key),
            checks_trials: checks_trials(key),
            is_selected_kernel: key.is_kernel() && filter.selects(&key.name),
        };
        for (of_run, traces) in all.iter_mut().zip(traces) {
            for &trace in traces {
                of_run[trace] = facts;
            }
        }
    }
    all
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
