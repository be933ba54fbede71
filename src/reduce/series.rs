//! One kernel's launches, reduced to a value a run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Kernel, Recipe, picked};
use crate::model::filter::LaunchSelection;
use crate::model::measurement::{PerRun, RunFacts, Series, Size, rounded};
use crate::model::metric;
use crate::model::run::{Kind, Run, Shape, Trace};
use crate::stats::{self, strays};

/// Keeps a baseline small when every launch has a grid of its own.
const MOST_SIZES: usize = 8;

/// The timed launches of one run, trace by trace.
type Timed<'a> = Vec<(&'a Trace, Vec<usize>)>;

pub fn reduce(kernel: &Kernel, runs: &[Run], recipe: &Recipe, facts: &mut [RunFacts]) -> Series {
    let selection = match kernel.kind {
        Kind::Kernel => recipe.selection,
        Kind::Reported => LaunchSelection { warmup_launches: recipe.selection.warmup_launches, ..Default::default() },
        _ => LaunchSelection::default(),
    };
    let timed: Vec<Timed> = kernel
        .traces
        .iter()
        .map(|traces| traces.iter().map(|&trace| (trace, picked(trace, |count| selection.timed(count)))).collect())
        .collect();
    let counted = |trace: &&Trace| picked(trace, |count| selection.counted(count)).len() as u64;
    let mut durations: Vec<Vec<f64>> =
        timed.iter().map(|timed| each(timed, |trace, at| trace.launches[at].duration_ns).collect()).collect();

    if kernel.kind != Kind::Transfer {
        let on_device = kernel.kind == Kind::Kernel && !runs[0].target().is_wall_time();
        mend_strays(&mut durations, if on_device { recipe.stretch_ns } else { f64::INFINITY }, facts);
    }
    let mut metrics = measured_metrics(&timed);
    metrics.extend(launch_facts(&timed, runs));
    Series {
        symbol: kernel.symbol.to_owned(),
        kind: kernel.kind,
        launches: kernel.traces.iter().map(|traces| traces.iter().map(counted).sum()).collect(),
        duration_ns: durations.iter().map(|run| stats::mean(run).map(rounded)).collect(),
        metrics,
        sizes: sizes(&timed, &durations, runs),
        card_spread: None,
    }
}

fn each<'a, T>(timed: &'a Timed, value: impl Fn(&Trace, usize) -> T + Copy + 'a) -> impl Iterator<Item = T> {
    timed.iter().flat_map(move |(trace, positions)| positions.iter().map(move |&at| value(trace, at)))
}

fn shapes<'a>(timed: &'a Timed, run: &'a Run) -> impl Iterator<Item = &'a Shape> {
    each(timed, |trace, at| trace.launches[at].shape).map(|shape| &run.shapes[shape as usize])
}

fn mend_strays(durations: &mut [Vec<f64>], stretch_ns: f64, facts: &mut [RunFacts]) {
    if let [lone] = durations {
        facts[0].stretched += strays::count_in_lone_run(lone, stretch_ns);
        return;
    }
    let found = strays::find(durations);
    let rare = strays::are_rare(&found, durations);
    for stray in found {
        let duration = &mut durations[stray.run][stray.launch];
        facts[stray.run].stretched += usize::from(*duration - stray.usual_ns > stretch_ns);
        if rare {
            *duration = stray.usual_ns;
            facts[stray.run].strays += 1;
        }
    }
}

/// One launch without a value leaves the run without one: a mean over the rest could hide a failure.
fn measured_metrics(timed: &[Timed]) -> BTreeMap<String, PerRun> {
    let names: BTreeSet<_> = timed.iter().flatten().flat_map(|(trace, _)| trace.metrics.keys()).collect();
    let column = |name: &String| -> PerRun {
        let value = |trace: &Trace, at: usize| trace.metrics.get(name).and_then(|column| column.get(at).copied());
        let mean = |timed: &Timed| stats::mean(&each(timed, value).collect::<Option<Vec<_>>>()?);
        timed.iter().map(|timed| mean(timed).filter(|mean| mean.is_finite()).map(rounded)).collect()
    };
    names.into_iter().map(|name| (name.clone(), column(name))).filter(|(_, column)| has_values(column)).collect()
}

/// The largest of each resource, since that is what a limit is about.
fn launch_facts(timed: &[Timed], runs: &[Run]) -> impl Iterator<Item = (String, PerRun)> {
    let column = |fact: fn(&Shape) -> Option<u32>| -> PerRun {
        timed.iter().zip(runs).map(|(timed, run)| shapes(timed, run).filter_map(fact).max().map(f64::from)).collect()
    };
    [
        (metric::REGISTERS.to_owned(), column(|shape| shape.registers)),
        (metric::STATIC_SHARED.to_owned(), column(|shape| shape.static_shared_bytes)),
        (metric::DYNAMIC_SHARED.to_owned(), column(|shape| shape.dynamic_shared_bytes)),
    ]
    .into_iter()
    .filter(|(_, column)| has_values(column))
}

fn has_values(column: &PerRun) -> bool {
    column.iter().any(Option::is_some)
}

fn sizes(timed: &[Timed], durations: &[Vec<f64>], runs: &[Run]) -> Vec<Size> {
    let mut sums = HashMap::<_, Vec<(f64, usize)>>::new();
    for (index, run) in runs.iter().enumerate() {
        let mut launches =
            shapes(&timed[index], run).map(|shape| (shape.grid, shape.block)).zip(&durations[index]).peekable();
        while let Some((size, duration)) = launches.next() {
            let sum = &mut sums.entry(size).or_insert_with(|| vec![(0.0, 0); runs.len()])[index];
            *sum = (sum.0 + duration, sum.1 + 1);
            while let Some((_, duration)) = launches.next_if(|(next, _)| *next == size) {
                *sum = (sum.0 + duration, sum.1 + 1);
            }
        }
    }
    sums.remove(&(None, None));
    let several = sums.len() > 1;
    let time = |sums: &[(f64, usize)]| sums.iter().map(|sum| sum.0).sum::<f64>();
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| time(&b.1).total_cmp(&time(&a.1)).then(a.0.cmp(&b.0)));
    let mean = |&(time, launches): &(f64, usize)| (launches > 0).then(|| rounded(time / launches as f64));
    sums.into_iter()
        .take(MOST_SIZES)
        .map(|((grid, block), sums)| Size {
            grid,
            block,
            duration_ns: sums.iter().filter(|_| several).map(mean).collect(),
        })
        .collect()
}
