//! Adds runs until a workload's verdict is settled.

use std::time::Instant;

use super::profiling;
use crate::diagnose;
use crate::gate::{self, Look};
use crate::manifest::Workload;
use crate::model::measurement::Measurement;
use crate::model::report::{Outcome, Problem, WorkloadReport};
use crate::stats::looks;
use crate::terminal::Progress;

/// A workload's report, with the measurement behind it where there is one.
pub type Judged = (WorkloadReport, Option<Measurement>);

/// The two sides of a comparison, of which one or both can be measured further.
pub trait Trial {
    /// Adds runs until there are `count` or `deadline` has passed, and returns how many there are.
    fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<usize, Problem>;
    /// Forgets the runs if the card turns out to be busy.
    fn discard_if_busy(&mut self) -> bool;
    fn judge(&self, look: Look) -> Result<Judged, Problem>;
    /// Takes counters for these kernels of head's, and returns what to note about that.
    fn diagnose(&mut self, symbols: &[String]) -> Option<String>;
}

pub fn settle(trial: &mut dyn Trial, workload: &Workload, progress: &Progress) -> Result<Judged, Problem> {
    let schedule = workload.schedule;
    let plan = looks::plan(schedule.runs, schedule.max_runs);
    let mut look = Look { planned: plan.len(), fresh_from: None };
    let mut done = trial.extend_to(schedule.runs, None)?;
    let mut judged = trial.judge(look)?;
    // Whatever does not pass may be blamed on the code, or accepted as the baseline.
    if judged.0.verdict != Outcome::Pass && trial.discard_if_busy() {
        trial.extend_to(schedule.runs, None)?;
        judged = trial.judge(look)?;
    }
    let mut notes = Vec::new();
    let deadline = Instant::now().checked_add(schedule.time_budget);
    for &count in plan.iter().skip(1) {
        if !gate::is_open(&judged.0, look) {
            break;
        }
        progress.step(if judged.0.verdict == Outcome::Regression {
            "confirming a regression"
        } else {
            "the verdict is open; adding runs"
        });
        let before = std::mem::replace(&mut done, trial.extend_to(count, deadline)?);
        if done == before {
            notes.push("`time_budget` left no time for the runs that would confirm or settle the verdict".to_owned());
            break;
        }
        look.fresh_from = Some(before);
        judged = trial.judge(look)?;
    }
    let changed = profiling::changed(&judged.0);
    if !changed.is_empty() && judged.0.verdict != Outcome::Error {
        notes.extend(trial.diagnose(&changed));
        // The same runs and rules give the same verdict; the rows gain their counters.
        judged = trial.judge(look)?;
    }
    notes.extend(
        crate::backends::capabilities(workload.backend)
            .skips_check(workload)
            .then(|| "`check` was not run, since it needs the device".to_owned()),
    );
    notes.extend(super::unused_note(workload));
    judged.0.notes.extend(notes);
    diagnose::explain(&mut judged.0, &workload.program.build);
    Ok(judged)
}
