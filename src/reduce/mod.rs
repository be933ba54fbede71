//! Runs in, a measurement out: finds the repeated work, and leaves one value per run for each kernel.

mod built_in;
pub mod cards;
mod launches;
pub mod night;
pub mod pooling;
mod series;
mod steps;
mod timeline;
mod window;
mod work;

use std::collections::BTreeMap;

use self::launches::Launches;
use self::series::OutlierCounts;
use self::steps::{Part, Phases};
pub use self::window::window;
use self::work::WorkOptions;
use crate::kernel::{Activity, KernelFilter, Kind, RowKey};
use crate::model::measurement::{Basis, Division, LoopFacts, Measurement, RunFacts, Split};
use crate::model::run::Run;
use crate::model::selection::LaunchSelection;
use crate::model::series::{Series, rounded};

/// These bound a baseline's size. A kernel with more neighbours is everywhere, and so has no place of its own.
const MAX_PREDECESSORS: usize = 8;
const MAX_LOOPS: usize = 5000;

#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    pub filter: KernelFilter,
    pub selection: LaunchSelection,
    /// Set-up is told from the repeated work, unless the selection chooses launches itself.
    pub find_step: bool,
    /// A warm-up longer than `warmup_launches` is looked for.
    pub find_warmup: bool,
    /// An outlier that is this much too long is a stalled launch, which points to another process.
    pub stall_threshold_ns: f64,
}

impl ReduceOptions {
    fn searches(&self) -> bool {
        self.find_step && self.selection.counts_like(&LaunchSelection::default()) && self.selection.warmup_launches > 0
    }
}

/// Says of each launch of each trace whether it is set-up.
pub fn setup_launches(run: &Run, options: &ReduceOptions) -> Vec<Vec<bool>> {
    let runs = std::slice::from_ref(run);
    let facts = launches::trace_facts(&launches::by_row(runs), runs, &options.filter);
    let (_, phases) = steps::find(runs, &facts, options.selection, options.searches());
    let parts = phases.iter().flat_map(|run| &run.parts);
    parts.map(|trace| trace.iter().map(|part| *part == Part::Setup).collect()).collect()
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

    // A model, a mean and a process's wall time have no sequence of launches.
    let target = first.target();
    let has_sequence =
        !target.is_modelled() && !target.is_wall_time() && runs.iter().all(|run| run.summarised.is_none());
    let selection = options.selection;
    let mut reduction = Reduction::new(runs, options, judged);
    if has_sequence {
        (reduction.basis, reduction.phases) =
            steps::find(runs, &launches::trace_facts(&rows, runs, &options.filter), selection, options.searches());
    }
    let mut predecessors = predecessors(&reduction.phases);
    for (index, row) in rows.iter().enumerate() {
        let follows = predecessors.remove(&index).unwrap_or_default();
        reduction.add(row, follows.into_iter().map(|before| rows[before].key.clone()).collect());
    }
    reduction.finish(workload)
}

/// A measurement, as it is built row by row.
struct Reduction<'a> {
    runs: &'a [Run],
    options: &'a ReduceOptions,
    judged: &'a KernelFilter,
    basis: Basis,
    /// This is empty where the runs have no sequence.
    phases: Vec<Phases>,
    facts: Vec<RunFacts>,
    series: Vec<Series>,
    whole_run: Vec<Series>,
    setup_ns: Vec<f64>,
}

impl<'a> Reduction<'a> {
    fn new(runs: &'a [Run], options: &'a ReduceOptions, judged: &'a KernelFilter) -> Self {
        Self {
            runs,
            options,
            judged,
            basis: Basis::NotSought,
            phases: Vec::new(),
            facts: runs.iter().map(facts_of).collect(),
            series: Vec::new(),
            whole_run: Vec::new(),
            setup_ns: vec![0.0; runs.len()],
        }
    }

    fn add(&mut self, row: &Launches, follows: Vec<RowKey>) {
        let ReduceOptions { selection, stall_threshold_ns, .. } = *self.options;
        let (whole, whole_outliers) = series::reduce(row, self.runs, selection, stall_threshold_ns);
        let work = if self.phases.is_empty() || row.key.kind == Kind::Reported {
            Some((whole.clone(), whole_outliers))
        } else {
            let finds_warmup = self.options.find_warmup && self.basis != Basis::NotSought;
            let options = WorkOptions { warmup_launches: selection.warmup_launches, finds_warmup, stall_threshold_ns };
            work::reduce(row, self.runs, &self.phases, &options)
        };
        if row.key.is_kernel() && !self.options.filter.selects(&row.key.name) {
            if let Some((series, _)) = &work {
                add_unselected(&mut self.facts, series);
            }
            return;
        }
        if !row.key.is_kernel() || self.judged.selects(&row.key.name) {
            self.add_facts(row, work.as_ref());
        }
        self.whole_run.push(whole);
        if let Some((mut series, _)) = work {
            if !self.phases.is_empty() && row.key.is_kernel() {
                series.follows = Some(follows);
            }
            self.series.push(series);
        }
    }

    /// Set-up is all the kernels' time that the repeated work and its outliers do not stand for. Its copies are left
    /// out, since they wait for the host to load code and data.
    fn add_facts(&mut self, row: &Launches, work: Option<&(Series, Vec<OutlierCounts>)>) {
        let computes = Activity::of(&row.key) == Activity::Compute;
        for (run, facts) in self.facts.iter_mut().enumerate() {
            let mut work_ns = 0.0;
            if let Some((series, outliers)) = work {
                if row.key.kind != Kind::Transfer {
                    facts.outliers += outliers[run].replaced;
                    facts.stalls += outliers[run].stalls;
                }
                work_ns = series.time_ns(run) + outliers[run].removed_ns;
            }
            if computes && let Some(phases) = self.phases.get(run) {
                let mut all_ns = 0.0;
                for &trace in &row.traces[run] {
                    let launches = self.runs[run].traces[trace].launches.iter().enumerate();
                    all_ns += launches.map(|(at, launch)| launch.duration_ns - phases.wait_ns(trace, at)).sum::<f64>();
                }
                self.setup_ns[run] += (all_ns - work_ns).max(0.0);
            }
        }
    }

    fn finish(mut self, workload: &str) -> Result<Measurement, String> {
        let Self { runs, options, basis, .. } = self;
        for run in 0..runs.len() {
            if !self.whole_run.iter().any(|series| series.key.is_kernel() && series.launches[run] > 0) {
                return Err(format!("run {} launched none of the kernels that the other runs did", run + 1));
            }
        }
        // The filter may select nothing but set-up, which is then what the user wants measured.
        if !self.series.iter().any(|series| series.key.is_kernel()) {
            self.series.extend(self.whole_run.iter().filter(|series| series.key.is_kernel()).cloned());
            self.series.sort_by(|a, b| a.key.cmp(&b.key));
        }
        let mut metrics = timeline::reduce(runs, options.selection);
        let setup_ns = if basis == Basis::NotSought { &[][..] } else { &self.setup_ns };
        metrics.extend(built_in::metrics(runs, &self.phases, setup_ns));
        let tick_ns = runs.iter().filter_map(|run| run.tick_ns).reduce(f64::max);
        let split = self.phases.last().map(|last| Split {
            division: division(basis, last),
            tick_ns,
            whole_run: self.whole_run,
        });
        Ok(Measurement {
            workload: workload.to_owned(),
            target: runs[0].target(),
            tools: runs[0].tools.clone(),
            filter: options.filter.clone(),
            selection: options.selection,
            notes: runs.last().map(|run| run.notes.clone()).unwrap_or_default(),
            runs: self.facts,
            metrics,
            series: self.series,
            split,
            ..Measurement::default()
        })
    }
}

fn division(basis: Basis, last_run: &Phases) -> Division {
    let mut loops: Vec<_> = last_run.loops.iter().collect();
    loops.sort_by(|a, b| b.time_ns.total_cmp(&a.time_ns));
    let loops = loops
        .iter()
        .take(MAX_LOOPS)
        .map(|own| LoopFacts { launches: own.kernels_per_round as u64, rounds: own.rounds as u64 });
    Division {
        basis,
        loops: loops.collect(),
        setup_launches: last_run.setup_launches,
        has_overlap: last_run.has_overlap,
    }
}

/// The rows that most often come just before each row, over all runs.
fn predecessors(phases: &[Phases]) -> BTreeMap<usize, Vec<usize>> {
    let mut counts = BTreeMap::<usize, BTreeMap<usize, usize>>::new();
    for (&(before, row), count) in phases.iter().flat_map(|run| &run.successions) {
        *counts.entry(row as usize).or_default().entry(before as usize).or_default() += count;
    }
    let most_frequent = |counts: BTreeMap<usize, usize>| {
        let mut rows: Vec<_> = counts.keys().copied().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(counts[row]));
        rows.truncate(MAX_PREDECESSORS);
        rows.sort_unstable();
        rows
    };
    counts.into_iter().map(|(row, counts)| (row, most_frequent(counts))).collect()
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
    Ok(ReduceOptions { filter: options.filter.clone(), stall_threshold_ns: f64::INFINITY, ..ReduceOptions::default() })
}
