//! Runs in, a measurement out: selects kernels and launches, and leaves one value a run for each kernel.

pub mod inspection;
mod series;
mod timeline;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::kernel::{KernelFilter, KernelName, Kind};
use crate::model::measurement::{Measurement, RunFacts, rounded};
use crate::model::run::{Run, Trace};
use crate::model::selection::LaunchSelection;

#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    pub filter: KernelFilter,
    pub selection: LaunchSelection,
    /// How much too long a stray launch must be to point to another process.
    pub stall_threshold_ns: f64,
}

/// All launches of one kernel: for each run, the traces whose symbols share its identity.
struct Kernel<'a> {
    symbol: &'a str,
    name: KernelName,
    kind: Kind,
    traces: Vec<Vec<&'a Trace>>,
}

/// Fails with the reason why the runs do not make a measurement.
pub fn reduce(workload: &str, runs: &[Run], options: &ReduceOptions) -> Result<Measurement, String> {
    let first = runs.first().ok_or("there is no run")?;
    if let Some(other) = runs.iter().map(Run::target).find(|target| *target != first.target()) {
        return Err(format!("the runs are of different targets, {} and {other}; keep to one", first.target()));
    }
    let of_summary = runs.iter().any(|run| run.summarised.is_some()).then(|| for_summary(options)).transpose()?;
    let options = of_summary.as_ref().unwrap_or(options);
    let kernels = kernels_of(runs);
    let seen = kernels.iter().filter(|kernel| kernel.kind == Kind::Kernel).map(|kernel| &kernel.name);
    options.filter.check(&seen.collect::<Vec<_>>())?;

    let mut facts: Vec<_> = runs
        .iter()
        .map(|run| RunFacts {
            card: run.card(),
            health: run.health.clone(),
            unselected_ns: (!run.partial).then_some(0.0),
            ..RunFacts::default()
        })
        .collect();
    let mut selected = Vec::new();
    for kernel in &kernels {
        let series = series::reduce(kernel, runs, options, &mut facts);
        if kernel.kind != Kind::Kernel || options.filter.selects(&kernel.name) {
            selected.push(series);
            continue;
        }
        for (run, facts) in facts.iter_mut().enumerate() {
            facts.unselected_ns = facts.unselected_ns.map(|time| rounded(time + series.time_ns(run)));
        }
    }
    let has_kernels =
        |run: usize| selected.iter().any(|series| series.kind == Kind::Kernel && series.launches[run] > 0);
    if let Some(empty) = (0..runs.len()).find(|&run| !has_kernels(run)) {
        return Err(format!("run {} launched none of the kernels that the other runs did", empty + 1));
    }
    Ok(Measurement {
        workload: workload.to_owned(),
        target: first.target(),
        tools: first.tools.clone(),
        filter: options.filter.clone(),
        selection: options.selection,
        notes: runs.last().map(|run| run.notes.clone()).unwrap_or_default(),
        runs: facts,
        timeline: timeline::reduce(runs, options.selection),
        kernels: selected,
        ..Measurement::default()
    })
}

/// A mean has no first launch to drop, and no stray to find.
fn for_summary(options: &ReduceOptions) -> Result<ReduceOptions, String> {
    if (LaunchSelection { warmup_launches: 0, ..options.selection }) != LaunchSelection::default() {
        return Err(
            "the profiler gives only means, so `launch_skip`, `launch_count` and `keep_last` cannot apply".to_owned()
        );
    }
    Ok(ReduceOptions {
        filter: options.filter.clone(),
        selection: LaunchSelection::default(),
        stall_threshold_ns: f64::INFINITY,
    })
}

/// Sorted by kind and identity, so that stored files diff well.
fn kernels_of(runs: &[Run]) -> Vec<Kernel<'_>> {
    let mut names = HashMap::new();
    let mut kernels = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for trace in run.traces.iter().filter(|trace| !trace.launches.is_empty()) {
            let name = names.entry(&trace.symbol).or_insert_with(|| KernelName::parse(&trace.symbol));
            let kernel = kernels.entry((trace.kind, name.identity.clone())).or_insert_with(|| Kernel {
                symbol: &trace.symbol,
                name: name.clone(),
                kind: trace.kind,
                traces: vec![Vec::new(); runs.len()],
            });
            kernel.traces[index].push(trace);
        }
    }
    kernels.into_values().collect()
}

/// The positions in `trace.launches` that `pick` keeps of each context's launches.
fn picked(trace: &Trace, pick: impl Fn(usize) -> Range<usize>) -> Vec<usize> {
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
