//! `record`: measures each workload and stores its baseline. One that fails keeps its old baseline.

use std::path::Path;

use anyhow::Result;

use super::checkpoints::Checkpoints;
use super::sampler::Sampler;
use super::{Job, profiling, show_problem, unskipped};
use crate::gate::{self, cards, pooling};
use crate::kernel::{KernelName, Kind};
use crate::manifest::Workload;
use crate::model::measurement::Measurement;
use crate::model::report::{Outcome, Problem, ProblemKind};
use crate::store::measurements::{self, Fault, Measurements};
use crate::store::{baseline, lock};
use crate::{interrupt, terminal, words};

pub fn record(job: &Job, workloads: &[Workload], folder: &Path, append: bool) -> Result<Outcome> {
    let (mut outcome, mut stored, mut checkpoints) = (Outcome::Pass, Measurements::default(), Checkpoints::default());
    let recorded = unskipped(workloads)?.into_iter().try_for_each(|workload| {
        let measured = measure(job, workload, workload.schedule.runs, true);
        interrupt::check()?;
        stored.workloads.extend(measured.iter().cloned());
        let problem = match measured {
            Ok(measurement) => store(measurement, workload, folder, append)?,
            Err(problem) => Some(problem),
        };
        if let Some(problem) = problem {
            show_problem(&workload.name, &problem);
            terminal::say("  its baseline is left as it was");
            outcome = outcome.max(problem.kind.outcome());
            if problem.kind != ProblemKind::OutdatedBaseline {
                stored.unmeasured.push(Fault { workload: workload.name.clone(), reason: problem.message });
            }
        }
        checkpoints.after_workload(|| measurements::write(&job.out, &stored))
    });
    let saved = checkpoints.finish(|| measurements::write(&job.out, &stored));
    recorded.and(saved).map(|()| outcome)
}

/// Writes the baseline, or returns the problem that keeps it as it was.
fn store(measurement: Measurement, workload: &Workload, folder: &Path, append: bool) -> Result<Option<Problem>> {
    // Jobs that append at once must each see the others' runs.
    let target = folder.join(baseline::target_folder(&measurement.target));
    let _turn = (append && std::fs::create_dir_all(&target).is_ok())
        .then(|| lock::folder(&target, || terminal::tell("waiting for another job to append its runs")))
        .transpose()?;
    let is_modelled = measurement.target.is_modelled();
    let baseline = match baseline::read_previous(folder, &measurement)? {
        // The file stays as it is, so that recording again leaves nothing to commit.
        Some(previous) if is_modelled && previous.has_figures_of(&measurement) => previous,
        Some(previous) if append && !is_modelled => match pooled(previous, &measurement) {
            Ok(pooled) => pooled,
            Err(problem) => return Ok(Some(problem)),
        },
        _ => measurement,
    };
    announce("Recorded", &baseline, &baseline::write(folder, &baseline)?);
    if let Some(warning) = gate::noisy_baseline(&baseline, &workload.policy) {
        terminal::say(&format!("  warning: {warning}"));
    }
    Ok(None)
}

/// Runs that are fit to be compared with: on a quiet card, and with all that the rules need.
pub(super) fn measure(
    job: &Job,
    workload: &Workload,
    runs: usize,
    with_counters: bool,
) -> Result<Measurement, Problem> {
    let progress = terminal::Progress::new(&workload.name);
    if let Some(note) = super::unused_note(workload) {
        progress.note(&note);
    }
    let (mut sampler, _turn) = Sampler::start(workload, job, &progress)?;
    sampler.extend_to(runs, None)?;
    if sampler.discard_if_busy() {
        sampler.extend_to(runs, None)?;
    }
    let measurement = sampler.measurement()?;
    if let Some(problem) = gate::unfit_as_baseline(&measurement, &workload.policy) {
        return Err(sampler.with_log(problem));
    }
    if let Some(note) =
        with_counters.then(|| sampler.diagnose(&profiling::all(&measurement, &workload.policy))).flatten()
    {
        progress.note(&format!("{note}. Causes will come from launch facts alone"));
    }
    sampler.measurement()
}

fn pooled(previous: Measurement, added: &Measurement) -> Result<Measurement, Problem> {
    pooling::pool(previous, added).map_err(|reason| {
        Problem::new(
            ProblemKind::OutdatedBaseline,
            format!("these runs cannot be appended: {reason}. Record without `--append` to start afresh"),
        )
    })
}

pub(super) fn announce(verb: &str, baseline: &Measurement, file: &Path) {
    let kernels = baseline.kernels.iter().filter(|series| series.kind == Kind::Kernel).count();
    let cards = Some(cards::of(baseline).len()).filter(|&cards| cards > 1).map(|cards| format!(" on {cards} cards"));
    let (kernels, runs) = (words::count(kernels, "kernel"), words::count(baseline.runs.len(), "run"));
    let cards = cards.unwrap_or_default();
    terminal::say(&format!("{verb} {} ({kernels}, {runs}{cards}) in {}", baseline.workload, file.display()));
    if let Some((series, range)) = cards::widest_spread(baseline) {
        let name = KernelName::parse(&series.symbol).short();
        terminal::say(&format!("  the widest margin for another card is {}, for `{name}`", words::percent(range)));
    }
}
