//! Runs in, a measurement out: selects kernels and launches, and leaves one value per run for each kernel.

pub mod cards;
mod launches;
pub mod night;
pub mod pooling;
mod series;
mod timeline;

use crate::kernel::KernelFilter;
use crate::model::measurement::{Measurement, RunFacts};
use crate::model::run::Run;
use crate::model::selection::LaunchSelection;
use crate::model::series::{Series, rounded};

#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    pub filter: KernelFilter,
    pub selection: LaunchSelection,
    /// An outlier that is this much too long is a stalled launch, which points to another process.
    pub stall_threshold_ns: f64,
}

/// Fails with the reason why the runs do not make a measurement.
pub fn reduce(workload: &str, runs: &[Run], options: &ReduceOptions) -> Result<Measurement, String> {
    reduce_for(&KernelFilter::default(), workload, runs, options)
}

/// As [`reduce`], for a measurement of which only the kernels that `judged` selects will be judged.
/// The outliers of the others must not make it look disturbed.
pub fn reduce_for(
    judged: &KernelFilter,
    workload: &str,
    runs: &[Run],
    options: &ReduceOptions,
) -> Result<Measurement, String> {
    let first = runs.first().ok_or("there is no run")?;
    if let Some(other) = runs.iter().map(Run::target).find(|target| *target != first.target()) {
        return Err(format!("the runs are of different targets, {} and {other}; keep to one", first.target()));
    }
    let options = if runs.iter().any(|run| run.summarised.is_some()) { &for_summary(options)? } else { options };
    let rows = launches::by_row(runs);
    let seen: Vec<_> = rows.iter().filter(|row| row.key.is_kernel()).map(|row| &*row.key.name).collect();
    options.filter.check(&seen)?;

    let mut facts: Vec<_> = runs.iter().map(facts_of).collect();
    let mut selected = Vec::new();
    for row in &rows {
        let (series, outliers) = series::reduce(row, runs, options.selection, options.stall_threshold_ns);
        if row.key.is_kernel() && !options.filter.selects(&row.key.name) {
            add_unselected(&mut facts, &series);
            continue;
        }
        if !row.key.is_kernel() || judged.selects(&row.key.name) {
            for (facts, outliers) in facts.iter_mut().zip(outliers) {
                facts.outliers += outliers.replaced;
                facts.stalls += outliers.stalls;
            }
        }
        selected.push(series);
    }
    for run in 0..runs.len() {
        if !selected.iter().any(|series| series.key.is_kernel() && series.launches[run] > 0) {
            return Err(format!("run {} launched none of the kernels that the other runs did", run + 1));
        }
    }
    Ok(Measurement {
        workload: workload.to_owned(),
        target: first.target(),
        tools: first.tools.clone(),
        filter: options.filter.clone(),
        selection: options.selection,
        notes: runs.last().map(|run| run.notes.clone()).unwrap_or_default(),
        runs: facts,
        metrics: timeline::reduce(runs, options.selection),
        series: selected,
        ..Measurement::default()
    })
}

fn facts_of(run: &Run) -> RunFacts {
    let unselected_ns = if run.partial { None } else { Some(0.0) };
    RunFacts { card: run.card(), health: run.health.clone(), unselected_ns, ..RunFacts::default() }
}

fn add_unselected(facts: &mut [RunFacts], series: &Series) {
    for (run, facts) in facts.iter_mut().enumerate() {
        if let Some(time) = &mut facts.unselected_ns {
            *time = rounded(*time + series.time_ns(run));
        }
    }
}

/// A mean has no first launch to drop, and no outlier to find.
fn for_summary(options: &ReduceOptions) -> Result<ReduceOptions, String> {
    if !options.selection.counts_like(&LaunchSelection::default()) {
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
