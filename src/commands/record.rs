//! `record`: measures each workload and stores its baseline. One that fails keeps its old baseline.

use std::path::Path;

use anyhow::Result;

use super::checkpoints::Checkpoints;
use super::workspace::Settings;
use super::{output, show};
use crate::failure::Failure;
use crate::gate::{self, Options, Outcome, ProblemKind, levels};
use crate::manifest::Workload;
use crate::measure::{Needs, Note, Sampler, Workspace};
use crate::model::measurement::Measurement;
use crate::reduce::{cards, pooling};
use crate::report::json::Problem;
use crate::report::wording::{division, notes, problems};
use crate::store::measurements::{self, Fault, Measurements};
use crate::store::{baseline, lock};
use crate::terminal::Progress;
use crate::{interrupt, terminal, words};

pub fn record(settings: &Settings, append: bool, resets_levels: bool) -> Result<Outcome> {
    output::clear_for("record", &settings.out)?;
    let workloads = settings.chosen_workloads()?;
    // A damaged baseline is refused before anything runs.
    for workload in &workloads {
        baseline::read_all(&settings.baseline, &workload.name)?;
    }
    let workspace = settings.open_workspace()?;
    let mut recorder = Recorder {
        workspace: &workspace,
        folder: &settings.baseline,
        append,
        resets_levels,
        stored: Measurements::default(),
    };
    let mut outcome = Outcome::Pass;
    let mut checkpoints = Checkpoints::default();
    let recorded = show::unskipped(&workloads)?.into_iter().try_for_each(|workload| {
        outcome = outcome.max(recorder.record(workload)?);
        checkpoints.after_workload(|| recorder.save())
    });
    // What was measured is saved even if the job ends early.
    let saved = checkpoints.finish(|| recorder.save());
    recorded.and(saved).map(|()| outcome)
}

struct Recorder<'a> {
    workspace: &'a Workspace,
    folder: &'a Path,
    append: bool,
    resets_levels: bool,
    stored: Measurements,
}

impl Recorder<'_> {
    fn save(&self) -> Result<()> {
        measurements::write(&self.workspace.out, &self.stored)
    }

    fn record(&mut self, workload: &Workload) -> Result<Outcome> {
        let known = baseline::read_all(self.folder, &workload.name)?;
        let measured = measure(self.workspace, workload, workload.schedule.runs, Passes::Made, &known);
        interrupt::check()?;
        let problem = match measured {
            Ok(measurement) => {
                self.stored.workloads.push(measurement.clone());
                self.store(measurement, workload)?
            }
            Err(problem) => Some(problem),
        };
        let Some(problem) = problem else { return Ok(Outcome::Pass) };
        show::problem(&workload.name, &problem);
        terminal::say("  its baseline is left as it was");
        if problem.kind != ProblemKind::OutdatedBaseline {
            self.stored.unmeasured.push(Fault { workload: workload.name.clone(), reason: problem.message });
        }
        Ok(problem.kind.outcome())
    }

    /// Writes the baseline, or returns the problem that keeps it as it was.
    fn store(&self, measurement: Measurement, workload: &Workload) -> Result<Option<Problem>> {
        // Jobs that append at once must each see the others' runs.
        let target = self.folder.join(baseline::target_folder(&measurement.target));
        let mut _turn = None;
        if self.append && std::fs::create_dir_all(&target).is_ok() {
            _turn = Some(lock::folder(&target, || terminal::tell("waiting for another job to append its runs"))?);
        }
        let is_exact = measurement.target.is_exact();
        let previous = baseline::read_previous(self.folder, &measurement)?;
        let mut baseline = match &previous {
            Some(previous) if self.append && !is_exact => match pooling::pool(previous, &measurement) {
                Ok(pooled) => pooled,
                Err(mismatch) => return Ok(Some(problems::mismatch(&mismatch))),
            },
            _ => measurement,
        };
        levels::reset(&mut baseline);
        if let Some(previous) = previous.as_ref().filter(|_| !self.resets_levels) {
            let options = Options { uses_levels: true, ..Options::default() };
            let judgement = gate::judge(Ok(previous), &baseline, &workload.policy, options);
            levels::keep(&mut baseline, &judgement);
        }
        // The file stays as it is, so that recording again leaves nothing to commit.
        if let Some(previous) = previous.filter(|previous| is_exact && previous.has_figures_of(&baseline)) {
            let file = baseline::path(self.folder, &previous);
            announce("Recorded", &Measurement { notes: baseline.notes, ..previous }, &file);
            return Ok(None);
        }
        announce("Recorded", &baseline, &baseline::write(self.folder, &baseline)?);
        if let Some(note) = gate::noisy_baseline(&baseline, &workload.policy) {
            terminal::say(&format!("  warning: {}", notes::gate_note(&note)));
        }
        Ok(None)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    Made,
    Skipped,
}

/// Makes runs that are fit to be compared with: on a quiet card, and with all that the rules need.
pub(super) fn measure(
    workspace: &Workspace,
    workload: &Workload,
    runs: usize,
    passes: Passes,
    baselines: &[Measurement],
) -> Result<Measurement, Problem> {
    let progress = Progress::new(&workload.name);
    if let Some(note) = Note::unused_keys(workload) {
        progress.note(&notes::measuring_note(&note));
    }
    let (mut sampler, _turn) = Sampler::start(workload, workspace, &progress).map_err(problems::failure)?;
    quiet_runs(&mut sampler, runs).map_err(problems::failure)?;
    sampler.disassemble(baselines, &|key, _| workload.policy.selects_kernel(key)).map_err(problems::failure)?;
    let measurement = sampler.measurement().map_err(problems::failure)?;
    if let Some(problem) = problems::joined(&gate::unfit_as_baseline(&measurement, &workload.policy)) {
        return Err(Problem { log: sampler.last_log(), ..problem });
    }
    if passes == Passes::Made {
        for note in sampler.explain(&measurement, &Needs::of_baseline(&measurement, &workload.policy)) {
            progress.note(&format!("{}. Reports on this baseline will say less", notes::measuring_note(&note)));
        }
    }
    Ok(sampler.with_profiles(measurement))
}

fn quiet_runs(sampler: &mut Sampler, runs: usize) -> Result<(), Failure> {
    sampler.extend_to(runs, None)?;
    if sampler.discard_if_busy() {
        sampler.extend_to(runs, None)?;
    }
    Ok(())
}

pub(super) fn announce(verb: &str, baseline: &Measurement, file: &Path) {
    let counts = [(baseline.kernel_keys().len(), "kernel"), (baseline.results.len(), "result")].into_iter();
    let rows: Vec<_> = counts.filter(|own| own.0 > 0).map(|(count, noun)| words::count(count, noun)).collect();
    let kernels = rows.join(", ");
    let runs =
        if baseline.target.is_code() { "machine code".to_owned() } else { words::count(baseline.runs.len(), "run") };
    let cards = match baseline.cards().len() {
        0 | 1 => String::new(),
        cards => format!(" on {cards} cards"),
    };
    terminal::say(&format!("{verb} {} ({kernels}, {runs}{cards}) in {}", baseline.workload, file.display()));
    if let Some(sentence) = division::scopes(&baseline.scopes) {
        terminal::say(&format!("  {sentence}"));
    }
    if let Some(sentence) = baseline.division().filter(|_| !baseline.scopes.is_suite()).and_then(division::sentence) {
        terminal::say(&format!("  {sentence}"));
    }
    if let Some((series, range)) = cards::widest_spread(baseline) {
        let name = series.key.name.short();
        terminal::say(&format!("  the widest margin for another card is {}, for `{name}`", words::percent(range)));
    }
    show::notes(baseline);
}
