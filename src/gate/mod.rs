//! Baseline, measurement and rules in; verdicts out. Nothing else decides a verdict.

pub mod calibration;
pub mod cards;
pub mod changes;
mod checklist;
mod conclusion;
mod decision;
mod disturbance;
mod findings;
mod next_steps;
mod outdated;
pub mod pooling;
mod remarks;
mod subjects;
pub mod symptom;

pub use self::conclusion::{Setting, conclude};
use self::findings::Judge;
pub use self::remarks::noisy_baseline;
use self::subjects::Subject;
use crate::kernel::Kind;
use crate::metric;
use crate::model::measurement::Measurement;
use crate::model::policy::{OnInconclusive, Policy};
use crate::model::report::{Outcome, Problem, ProblemKind, Verdict, WorkloadReport};
use crate::stats::welch;

/// Which of a planned series of looks at the growing measurement this is.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub planned: usize,
    /// The runs from this one on were added since the last look. A regression must show in them too.
    pub fresh_from: Option<usize>,
}

impl Look {
    pub const ONLY: Self = Self { planned: 1, fresh_from: None };
}

/// `base` is the baseline for `head`'s target, or the problem that there is none.
pub fn judge(base: Result<&Measurement, Problem>, head: &Measurement, policy: &Policy, look: Look) -> WorkloadReport {
    match base {
        Ok(base) => judge_with(Some(base), Vec::new(), head, policy, look),
        Err(problem) => judge_with(None, vec![problem], head, policy, look),
    }
}

/// For a workload that has no earlier form: only its limits can fail.
pub fn judge_alone(head: &Measurement, policy: &Policy) -> WorkloadReport {
    judge_with(None, Vec::new(), head, policy, Look::ONLY)
}

fn judge_with(
    base: Option<&Measurement>,
    mut problems: Vec<Problem>,
    head: &Measurement,
    policy: &Policy,
    look: Look,
) -> WorkloadReport {
    let subjects = subjects::of(base, head, policy);
    problems.extend(subjects::gaps(&subjects, policy).into_iter().map(Problem::not_measured));
    let (of_head, of_base) = (disturbance::of(head, base), base.and_then(|base| disturbance::of_base(base, head)));
    let disturbance =
        of_head.clone().or(of_base.as_ref().map(|reason| format!("when the base was measured, {reason}")));
    problems.extend(disturbance.iter().map(|reason| Problem::new(ProblemKind::Disturbed, reason)));
    problems.extend(base.iter().flat_map(|base| outdated::problems(base, head, &subjects, policy)));

    let intervals: usize = subjects
        .iter()
        .filter(|subject| subject.base.is_some())
        .map(|subject| findings::intervals(subject, policy))
        .sum();
    let judge = Judge {
        policy,
        pairing: cards::Pairing::new(base, head),
        confidence: welch::each_of(intervals * look.planned, policy.confidence),
        floor_ns: policy.floors.of(&head.target),
        fresh_from: look.fresh_from,
        disturbed: disturbance.is_some(),
        is_modelled: head.target.is_modelled(),
    };
    let mut kernels: Vec<_> = subjects.iter().map(|subject| judge.row(subject)).collect();
    let total = kernels.pop_if(|row| row.kind == Kind::Total);
    kernels.sort_by(|a, b| (!a.gated, a.verdict).cmp(&(!b.gated, b.verdict)).then(a.hottest_first(b)));

    let mut report = WorkloadReport {
        name: head.workload.clone(),
        inconclusive_blocks: policy.on_inconclusive == OnInconclusive::Fail,
        problems,
        base: base.map(|base| remarks::side(base, of_base.is_some())),
        head: Some(remarks::side(head, of_head.is_some())),
        coverage: coverage(head, &subjects),
        total,
        kernels,
        ..WorkloadReport::default()
    };
    let has_intervals = report.rows().any(|row| row.interval.is_some());
    report.confidence = has_intervals.then_some(judge.confidence);
    remarks::add(&mut report, base, head, &judge);
    settled(report)
}

/// The report of a workload that gave no measurement.
pub fn unmeasured(name: &str, problem: Problem) -> WorkloadReport {
    settled(WorkloadReport {
        name: name.to_owned(),
        problems: vec![problem],
        inconclusive_blocks: true,
        ..WorkloadReport::default()
    })
}

pub fn skipped(name: &str, reason: &str) -> WorkloadReport {
    WorkloadReport { name: name.to_owned(), skipped: Some(reason.to_owned()), ..WorkloadReport::default() }
}

/// What keeps a measurement from serving as a baseline.
pub fn unfit_as_baseline(measurement: &Measurement, policy: &Policy) -> Option<Problem> {
    let gaps = subjects::gaps(&subjects::of(None, measurement, policy), policy);
    if !gaps.is_empty() {
        return Some(Problem::not_measured(gaps.join("; ")));
    }
    disturbance::of(measurement, None).map(|reason| Problem::new(ProblemKind::Disturbed, reason))
}

/// Whether more runs could change the workload's verdict, or should confirm it.
pub fn is_open(report: &WorkloadReport, look: Look) -> bool {
    let gated = || report.rows().flat_map(|row| &row.findings).filter(|finding| finding.gated);
    let regressed = || gated().filter(|finding| finding.verdict == Verdict::Regressed);
    if report.has_problem(ProblemKind::Disturbed) {
        false
    } else if regressed().next().is_some() {
        look.fresh_from.is_none() && !regressed().any(|finding| metric::lookup(&finding.metric).exact)
    } else {
        gated().any(|finding| finding.verdict == Verdict::Inconclusive)
    }
}

fn settled(mut report: WorkloadReport) -> WorkloadReport {
    let of_rows = report.rows().filter(|row| row.gated).map(|row| {
        let outcome = match row.verdict {
            Verdict::Regressed => Outcome::Regression,
            Verdict::Inconclusive | Verdict::Missing => Outcome::Inconclusive,
            _ => Outcome::Pass,
        };
        (outcome, report.blocks(row))
    });
    let of_problems = report.problems.iter().map(|problem| (problem.kind.outcome(), report.problem_blocks(problem)));
    let outcomes: Vec<_> = of_rows.chain(of_problems).collect();
    report.verdict = outcomes.iter().map(|(outcome, _)| *outcome).max().unwrap_or_default();
    report.binding =
        outcomes.iter().filter(|(_, blocks)| *blocks).map(|(outcome, _)| *outcome).max().unwrap_or_default();
    report
}

/// The share of all kernel time that the gated total stands for.
fn coverage(head: &Measurement, subjects: &[Subject]) -> Option<f64> {
    let unselected: f64 = head.runs.iter().map(|run| run.unselected_ns).sum::<Option<f64>>()? / head.runs.len() as f64;
    let kernels = || subjects.iter().filter(|subject| subject.kind == Kind::Kernel);
    let time = |subject: &Subject| subject.head.as_ref().map_or(0.0, |series| series.mean_time_ns());
    let all = kernels().map(time).sum::<f64>() + unselected;
    (all > 0.0).then(|| kernels().filter(|subject| !subject.report_only).map(time).sum::<f64>() / all)
}

#[cfg(test)]
mod tests;
