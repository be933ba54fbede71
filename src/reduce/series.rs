//! One kernel's launches, reduced to a value a run.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kernel, ReduceOptions, picked};
use crate::kernel::Kind;
use crate::metric;
use crate::model::measurement::{MAX_SIZES, PerRun, RunFacts, Series, Size, rounded};
use crate::model::run::{ConfigKey, LaunchConfig, Run, Trace};
use crate::model::selection::LaunchSelection;
use crate::stats::{self, strays};

/// Some of one run's launches, trace by trace.
type Picked<'a> = Vec<(&'a Trace, Vec<usize>)>;

pub fn reduce(kernel: &Kernel, runs: &[Run], options: &ReduceOptions, facts: &mut [RunFacts]) -> Series {
    let selection = match kernel.kind {
        Kind::Kernel => options.selection,
        Kind::Reported => LaunchSelection { warmup_launches: options.selection.warmup_launches, ..Default::default() },
        _ => LaunchSelection::default(),
    };
    let launches = |pick: &dyn Fn(&Trace, &Run) -> Vec<usize>| -> Vec<Picked> {
        let of_run = |(traces, run): (&Vec<_>, _)| traces.iter().map(|&trace| (trace, pick(trace, run))).collect();
        kernel.traces.iter().zip(runs).map(of_run).collect()
    };
    let counted = launches(&|trace, _| picked(trace, |count| selection.counted(count)));
    let timed = launches(&|trace, run| timed(trace, run, selection));
    let mut sizes = by_size(&timed, runs);
    if kernel.kind != Kind::Transfer {
        let on_device = kernel.kind == Kind::Kernel && !runs[0].target().is_wall_time();
        for durations in sizes.values_mut() {
            mend_strays(durations, if on_device { options.stall_threshold_ns } else { f64::INFINITY }, facts);
        }
    }
    let mean =
        |run: usize| stats::mean(&sizes.values().flat_map(|durations| &durations[run]).copied().collect::<Vec<_>>());
    let mut metrics = measured_metrics(&timed);
    metrics.extend(launch_facts(&counted, runs));
    Series {
        symbol: kernel.symbol.to_owned(),
        kind: kernel.kind,
        launches: counted.iter().map(|run| run.iter().map(|(_, positions)| positions.len() as u64).sum()).collect(),
        duration_ns: (0..runs.len()).map(|run| mean(run).map(rounded)).collect(),
        metrics,
        sizes: largest_sizes(sizes, runs),
        card_spread: None,
        profile: None,
    }
}

/// The warm launches, and the last warm-up launch of any size that would otherwise go unmeasured.
fn timed(trace: &Trace, run: &Run, selection: LaunchSelection) -> Vec<usize> {
    let size = |at: &usize| run.config_key(&trace.launches[*at]);
    let mut timed = picked(trace, |count| selection.timed(count));
    let mut cold = picked(trace, |count| selection.counted(count).start..selection.timed(count).start);
    while let Some(last) = cold.pop() {
        cold.retain(|other| size(other) != size(&last));
        if !timed.iter().any(|at| size(at) == size(&last)) {
            timed.insert(0, last);
        }
    }
    timed
}

/// For each size, the durations of each run.
fn by_size(timed: &[Picked], runs: &[Run]) -> BTreeMap<ConfigKey, Vec<Vec<f64>>> {
    let mut sizes = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for launch in each(&timed[index], |trace, at| trace.launches[at]) {
            let durations = sizes.entry(run.config_key(&launch)).or_insert_with(|| vec![Vec::new(); runs.len()]);
            durations[index].push(launch.duration_ns);
        }
    }
    sizes
}

fn each<'a, T>(timed: &'a Picked, value: impl Fn(&Trace, usize) -> T + Copy + 'a) -> impl Iterator<Item = T> {
    timed.iter().flat_map(move |(trace, positions)| positions.iter().map(move |&at| value(trace, at)))
}

fn configs<'a>(timed: &'a Picked, run: &'a Run) -> impl Iterator<Item = &'a LaunchConfig> {
    each(timed, |trace, at| trace.launches[at].config).map(|config| &run.configs[config as usize])
}

fn mend_strays(durations: &mut [Vec<f64>], stall_threshold_ns: f64, facts: &mut [RunFacts]) {
    if let [lone] = durations {
        facts[0].stretched += strays::count_in_lone_run(lone, stall_threshold_ns);
        return;
    }
    let found = strays::find(durations);
    let rare = strays::are_rare(&found, durations);
    for stray in found {
        let duration = &mut durations[stray.run][stray.launch];
        facts[stray.run].stretched += usize::from(*duration - stray.usual_ns > stall_threshold_ns);
        if rare {
            *duration = stray.usual_ns;
            facts[stray.run].strays += 1;
        }
    }
}

/// One launch without a value leaves the run without one: a mean over the rest could hide a failure.
fn measured_metrics(timed: &[Picked]) -> BTreeMap<String, PerRun> {
    let names: BTreeSet<_> = timed.iter().flatten().flat_map(|(trace, _)| trace.metrics.keys()).collect();
    let column = |name: &String| -> PerRun {
        let value = |trace: &Trace, at: usize| trace.metrics.get(name).and_then(|column| column.get(at).copied());
        let mean =
            |timed: &Picked| metric::lookup(name).aggregate.apply(&each(timed, value).collect::<Option<Vec<_>>>()?);
        timed.iter().map(|timed| mean(timed).filter(|mean| mean.is_finite()).map(rounded)).collect()
    };
    names.into_iter().map(|name| (name.clone(), column(name))).filter(|(_, column)| has_values(column)).collect()
}

/// The largest of each resource, since that is what a limit is about.
fn launch_facts(counted: &[Picked], runs: &[Run]) -> impl Iterator<Item = (String, PerRun)> {
    let column = |fact: fn(&LaunchConfig) -> Option<u32>| -> PerRun {
        counted
            .iter()
            .zip(runs)
            .map(|(counted, run)| configs(counted, run).filter_map(fact).max().map(f64::from))
            .collect()
    };
    [
        (metric::REGISTERS.to_owned(), column(|config| config.registers)),
        (metric::STATIC_SHARED.to_owned(), column(|config| config.static_shared_bytes)),
        (metric::DYNAMIC_SHARED.to_owned(), column(|config| config.dynamic_shared_bytes)),
    ]
    .into_iter()
    .filter(|(_, column)| has_values(column))
}

fn has_values(column: &PerRun) -> bool {
    column.iter().any(Option::is_some)
}

fn largest_sizes(mut sizes: BTreeMap<ConfigKey, Vec<Vec<f64>>>, all: &[Run]) -> Vec<Size> {
    let label = |key: u32| all.iter().find_map(|run| run.labels.get(&key)).cloned();
    sizes.remove(&(None, None, None));
    let several = sizes.len() > 1;
    let mut sizes: Vec<_> =
        sizes.into_iter().map(|(size, runs)| (runs.iter().flatten().sum::<f64>(), size, runs)).collect();
    sizes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let means =
        |runs: Vec<Vec<f64>>| runs.iter().filter(|_| several).map(|run| stats::mean(run).map(rounded)).collect();
    sizes
        .into_iter()
        .take(MAX_SIZES)
        .map(|(_, (grid, block, inputs), runs)| Size {
            grid,
            block,
            inputs: inputs.and_then(label),
            duration_ns: means(runs),
        })
        .collect()
}
