//! `calibrate`: many unchanged runs of each workload, judged against each other.

use anyhow::{Result, bail};

use super::{Job, record, show_problem, unskipped};
use crate::gate::{Look, calibration};
use crate::manifest::{BackendKind, Workload};
use crate::model::report::Outcome;
use crate::stats::looks;
use crate::{interrupt, report, terminal};

/// Sides' worth of runs to make, where the user gives no number.
const SIDES: usize = 4;

pub fn calibrate(job: &Job, workloads: &[Workload], samples: Option<usize>) -> Result<Outcome> {
    let workloads = unskipped(workloads)?;
    if let Some(needed) = workloads
        .iter()
        .map(|workload| 2 * workload.schedule.runs)
        .find(|needed| samples.is_some_and(|samples| samples < *needed))
    {
        bail!("`--samples` must be at least {needed}, which is `runs` for each side");
    }
    let mut outcome = Outcome::Pass;
    for workload in workloads {
        if workload.backend == BackendKind::Sim {
            terminal::say(&format!("Workload {}: the simulator has no noise to calibrate", workload.name));
            continue;
        }
        let schedule = workload.schedule;
        let measured = record::measure(job, workload, samples.unwrap_or(SIDES * schedule.runs), false);
        interrupt::check()?;
        match measured {
            Ok(all) => {
                let look = Look { planned: looks::plan(schedule.runs, schedule.max_runs).len(), fresh_from: None };
                terminal::show(&report::calibration::render(&calibration::calibrate(
                    &all,
                    schedule.runs,
                    &workload.policy,
                    look,
                )));
            }
            Err(problem) => {
                show_problem(&workload.name, &problem);
                outcome = outcome.max(problem.kind.outcome());
            }
        }
    }
    Ok(outcome)
}
