//! `accept`: makes a job's measurements the baseline, without measuring again.

use std::path::Path;

use anyhow::{Result, bail};

use super::record::announce;
use super::show;
use crate::gate::{Outcome, ProblemKind};
use crate::reduce::pooling;
use crate::report::json::Problem;
use crate::store::baseline;
use crate::store::measurements::{self, FILE_NAME};
use crate::{manifest, policy, terminal, words};

/// No `wanted` workloads means all.
pub fn accept(from: &Path, folder: &Path, wanted: &[String]) -> Result<Outcome> {
    let stored = match &measurements::folders_under(from)?[..] {
        _ if from.is_file() => measurements::read(from)?,
        [run] => measurements::read(run)?,
        [] => bail!(
            "there is no {FILE_NAME} in {}; run `perfgate run` first, or name a run's folder with `--from`",
            from.display()
        ),
        runs => bail!(
            "{} holds several runs; choose one of {} with `--from`",
            from.display(),
            words::list(runs.iter().map(|run| run.to_string_lossy()), 10)
        ),
    };
    if stored.names().next().is_none() {
        bail!("{} holds no measurement", from.display());
    }
    manifest::check_names(stored.names(), wanted)?;
    let is_wanted = |name: &str| policy::is_chosen(name, wanted);

    let mut accepted = Vec::new();
    for measurement in stored.workloads.iter().filter(|measurement| is_wanted(&measurement.workload)) {
        if stored.disturbed.iter().all(|fault| fault.workload != measurement.workload) {
            accepted.push(match baseline::read_previous(folder, measurement)? {
                Some(previous) => pooling::inherit(&previous, measurement),
                None => measurement.clone(),
            });
        }
    }
    for measurement in &accepted {
        announce("Accepted", measurement, &baseline::write(folder, measurement)?);
        let time = measurement.measured_at.map(|time| time.strftime(" on %Y-%m-%d at %H:%M UTC").to_string());
        let commit = measurement.commit.as_ref().map(|commit| format!(" at commit {}", words::short_commit(commit)));
        terminal::say(&format!("  as measured{}{}", time.unwrap_or_default(), commit.unwrap_or_default()));
    }
    let mut outcome = Outcome::Pass;
    for (faults, kind) in [(&stored.unmeasured, ProblemKind::NotMeasured), (&stored.disturbed, ProblemKind::Disturbed)]
    {
        for fault in faults.iter().filter(|fault| is_wanted(&fault.workload)) {
            let message = format!("{}. Its baseline is left as it was", fault.reason);
            show::problem(&fault.workload, &Problem { kind, message, log: None });
            outcome = outcome.max(kind.outcome());
        }
    }
    Ok(outcome)
}
