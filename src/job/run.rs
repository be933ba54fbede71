//! `run`: measures each workload until its verdict is settled, and keeps the reports up to date.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::sampler::Sampler;
use super::{Job, output};
use crate::gate::{self, Look, Setting};
use crate::interrupt;
use crate::manifest::Workload;
use crate::model::measurement::Measurement;
use crate::model::report::{Problem, ProblemKind, Report, WorkloadReport};
use crate::model::words;
use crate::stats::looks;
use crate::store::measurements::{self, Fault, Measurements};

/// `baselines` holds each workload's baselines, for all targets.
pub fn run(job: &Job, baselines: &[Vec<Measurement>], folder: &Path, setting: &Setting) -> Result<Report> {
    // Until a workload has been measured its report says so, however the job ends.
    let pending = |workload: &Workload| match &workload.skip {
        Some(reason) => gate::skipped(&workload.name, reason),
        None => {
            gate::unmeasured(&workload.name, Problem::not_measured("the job ended before this workload was measured"))
        }
    };
    let mut results: Vec<_> = job.workloads.iter().map(|workload| (pending(workload), None)).collect();
    let mut report = save(&job.out, &results, setting)?;
    for (index, workload) in job.workloads.iter().enumerate().filter(|(_, workload)| workload.skip.is_none()) {
        let began = Instant::now();
        let judged = judge(job, workload, &baselines[index], folder);
        interrupt::check()?;
        results[index] = judged.unwrap_or_else(|problem| (gate::unmeasured(&workload.name, problem), None));
        results[index].0.seconds = began.elapsed().as_millis() as f64 / 1e3;
        report = save(&job.out, &results, setting)?;
    }
    Ok(report)
}

type Judged = (WorkloadReport, Option<Measurement>);

fn judge(job: &Job, workload: &Workload, baselines: &[Measurement], folder: &Path) -> Result<Judged, Problem> {
    let schedule = workload.schedule;
    let plan = looks::plan(schedule.runs, schedule.max_runs);
    let mut sampler = Sampler::start(workload, &job.checkout, &job.out)?;
    let look_at = |sampler: &Sampler, look: Look| {
        let head = sampler.measurement()?;
        let base = baselines
            .iter()
            .find(|base| base.target == head.target)
            .ok_or_else(|| no_baseline(&head, baselines, folder));
        Ok::<_, Problem>((gate::judge(base, &head, &workload.policy, look), head))
    };

    let mut look = Look { planned: plan.len(), fresh_from: None };
    sampler.extend_to(schedule.runs, None)?;
    let (mut report, mut head) = look_at(&sampler, look)?;
    if gate::is_open(&report, look) && sampler.repeat_if_busy()? {
        (report, head) = look_at(&sampler, look)?;
    }
    let deadline = Instant::now().checked_add(schedule.time_budget);
    for &count in plan.iter().skip(1) {
        if !gate::is_open(&report, look) {
            break;
        }
        let done = sampler.runs().len();
        sampler.say(if report.verdict == crate::model::report::Outcome::Regression {
            "confirming a regression"
        } else {
            "the verdict is open; adding runs"
        });
        sampler.extend_to(count, deadline)?;
        if sampler.runs().len() == done {
            report
                .notes
                .push("`time_budget` left no time for the runs that would confirm or settle the verdict".to_owned());
            break;
        }
        look.fresh_from = Some(done);
        (report, head) = look_at(&sampler, look)?;
    }
    for problem in report.problems.iter_mut().filter(|problem| problem.kind == ProblemKind::NotMeasured) {
        *problem = sampler.with_log(problem.clone());
    }
    Ok((report, Some(head)))
}

fn no_baseline(head: &Measurement, others: &[Measurement], folder: &Path) -> Problem {
    let mut message = format!("`{}` has none for the target `{}`", folder.display(), head.target);
    if !others.is_empty() {
        message += &format!(", only for {}", words::list(others.iter().map(|other| other.target.to_string()), 5));
    }
    Problem::new(ProblemKind::NoBaseline, message)
}

fn save(out: &Path, results: &[Judged], setting: &Setting) -> Result<Report> {
    let mut stored = Measurements::default();
    for (report, measurement) in results {
        match report.problems.iter().find(|problem| problem.kind == ProblemKind::NotMeasured) {
            Some(problem) => {
                stored.unmeasured.push(Fault { workload: report.name.clone(), reason: problem.message.clone() })
            }
            None => stored.workloads.extend(measurement.clone()),
        }
        let disturbance = report.problems.iter().find(|problem| problem.kind == ProblemKind::Disturbed);
        stored.disturbed.extend(
            disturbance.map(|problem| Fault { workload: report.name.clone(), reason: problem.message.clone() }),
        );
    }
    let report = gate::conclude(results.iter().map(|(report, _)| report.clone()).collect(), setting);
    measurements::write(out, &stored)?;
    output::write_reports(out, &report)?;
    Ok(report)
}
