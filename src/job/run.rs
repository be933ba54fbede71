//! `run`: measures each workload, and keeps the reports up to date.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::against::BaseTree;
use super::checkpoints::Checkpoints;
use super::looks::{self, Judged, Trial};
use super::plan::Entry;
use super::sampler::Sampler;
use super::{Job, output};
use crate::gate::{self, Look, Setting};
use crate::model::measurement::Measurement;
use crate::model::report::{Place, Problem, ProblemKind, WorkloadReport};
use crate::store::measurements::{self, Fault, Measurements};
use crate::terminal::Progress;
use crate::{interrupt, words};

/// Judges against `base` where there is one, and else against each entry's baselines.
pub fn run(job: &Job, entries: &[Entry], base: Option<&BaseTree>, setting: &Setting) -> Result<Vec<WorkloadReport>> {
    let declared = |entry: &Entry| entry.workload.line.map(|line| Place { file: job.manifest.clone(), line });
    // Until a workload has been measured its report says so, however the job ends.
    let pending = |entry: &Entry| match &entry.workload.skip {
        Some(reason) => gate::skipped(&entry.workload.name, reason),
        None => gate::unmeasured(
            &entry.workload.name,
            Problem::not_measured("the job ended before this workload was measured"),
        ),
    };
    let mut results: Vec<_> = entries.iter().map(|entry| (pending(entry), None)).collect();
    save(&job.out, &results, setting)?;
    let mut checkpoints = Checkpoints::default();
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.workload.skip.is_none()) {
        let (began, progress) = (Instant::now(), Progress::new(&entry.workload.name));
        let judged = match base {
            Some(base) => base.judge(job, &entry.workload, &progress),
            None => judge(job, entry, &progress),
        };
        if interrupt::received().is_some() {
            break;
        }
        let (report, measurement) =
            judged.unwrap_or_else(|problem| (gate::unmeasured(&entry.workload.name, problem), None));
        let seconds = began.elapsed().as_millis() as f64 / 1e3;
        results[index] = (WorkloadReport { seconds, declared: declared(entry), ..report }, measurement);
        checkpoints.after_workload(|| save(&job.out, &results, setting))?;
    }
    checkpoints.finish(|| save(&job.out, &results, setting))?;
    interrupt::check()?;
    Ok(results.into_iter().map(|(report, _)| report).collect())
}

fn judge(job: &Job, entry: &Entry, progress: &Progress) -> Result<Judged, Problem> {
    let (sampler, _turn) = Sampler::start(&entry.workload, job, progress)?;
    looks::settle(&mut AgainstBaseline { sampler, entry }, &entry.workload, progress)
}

struct AgainstBaseline<'a> {
    sampler: Sampler<'a>,
    entry: &'a Entry,
}

impl Trial for AgainstBaseline<'_> {
    fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<usize, Problem> {
        self.sampler.extend_to(count, deadline)?;
        Ok(self.sampler.runs().len())
    }

    fn discard_if_busy(&mut self) -> bool {
        self.sampler.discard_if_busy()
    }

    fn diagnose(&mut self, symbols: &[String]) -> Option<String> {
        self.sampler.diagnose(symbols)
    }

    fn judge(&self, look: Look) -> Result<Judged, Problem> {
        let head = self.sampler.measurement()?;
        let base = self
            .entry
            .baselines
            .iter()
            .find(|base| base.target == head.target)
            .ok_or_else(|| no_baseline(&head, self.entry));
        Ok((self.sampler.with_logs(gate::judge(base, &head, &self.entry.workload.policy, look)), Some(head)))
    }
}

fn no_baseline(head: &Measurement, entry: &Entry) -> Problem {
    let mut message = format!("`{}` has none for the target `{}`", entry.place, head.target);
    if !entry.baselines.is_empty() {
        message +=
            &format!(", only for {}", words::list(entry.baselines.iter().map(|other| other.target.to_string()), 5));
    }
    Problem::new(ProblemKind::NoBaseline, message)
}

fn save(out: &Path, results: &[Judged], setting: &Setting) -> Result<()> {
    let mut stored = Measurements::default();
    for (report, measurement) in results {
        let fault = |kind| {
            let problem = report.problems.iter().find(|problem| problem.kind == kind)?;
            Some(Fault { workload: report.name.clone(), reason: problem.message.clone() })
        };
        match fault(ProblemKind::NotMeasured) {
            Some(fault) => stored.unmeasured.push(fault),
            None => stored.workloads.extend(measurement.clone()),
        }
        stored
            .disturbed
            .extend(fault(ProblemKind::Disturbed).filter(|_| report.head.as_ref().is_some_and(|head| head.disturbed)));
    }
    measurements::write(out, &stored)?;
    output::write_reports(out, &gate::conclude(results.iter().map(|(report, _)| report.clone()).collect(), setting))
}
