//! Judges one workload.

use super::cards::CardMatch;
use super::disturbance::{self, Disturbances};
use super::findings::RowJudge;
use super::gaps;
use super::judgement::{Judgement, Side};
use super::notes::{self, Note, Warning};
use super::options::Options;
use super::paired::{PairedRow, paired_rows};
use super::problem::{MissingBaseline, Problem, Which};
use super::row::Row;
use super::verdict::Verdict;
use crate::kernel::Kind;
use crate::metric;
use crate::model::measurement::Measurement;
use crate::policy::{OnInconclusive, Policy};
use crate::stats::welch;

/// `base` is the baseline for head's target, or why there is none.
pub fn judge(
    base: Result<&Measurement, MissingBaseline>,
    head: &Measurement,
    policy: &Policy,
    options: Options,
) -> Judgement {
    match base {
        Ok(base) => judge_with(Some(base), Vec::new(), head, policy, options),
        Err(missing) => judge_with(None, vec![Problem::NoBaseline(missing)], head, policy, options),
    }
}

/// Judges a workload that has no earlier form, so that only its limits can fail.
pub fn judge_alone(head: &Measurement, policy: &Policy) -> Judgement {
    judge_with(None, Vec::new(), head, policy, Options::default())
}

/// What keeps a measurement from serving as a baseline. The problems are all of one kind.
pub fn unfit_as_baseline(measurement: &Measurement, policy: &Policy) -> Vec<Problem> {
    let rows = paired_rows(None, measurement, policy);
    let gaps = gaps::of_measurement(&rows, policy);
    if gaps.is_empty() {
        return Vec::from_iter(disturbed(disturbance::find(None, measurement, &rows)));
    }
    gaps.into_iter().map(Problem::Gap).collect()
}

fn judge_with(
    base: Option<&Measurement>,
    mut problems: Vec<Problem>,
    head: &Measurement,
    policy: &Policy,
    options: Options,
) -> Judgement {
    let paired = paired_rows(base, head, policy);
    let disturbances = disturbance::find(base, head, &paired);
    let base_side = base.map(|base| Side::new(base, disturbances.base.is_some()));
    let head_side = Side::new(head, disturbances.head.is_some());
    let disturbed = disturbed(disturbances);
    let judge = RowJudge {
        policy,
        options,
        cards: CardMatch::new(base, head),
        confidence: welch::each_of(gated_intervals(&paired) * options.round.planned, policy.confidence),
        floor_ns: policy.floors.for_target(&head.target),
        is_disturbed: disturbed.is_some(),
        is_modelled: head.target.is_modelled(),
    };
    let mut rows: Vec<_> = paired.iter().map(|row| judge.judge(row)).collect();
    rows.sort_by(|a, b| urgency(a).cmp(&urgency(b)).then(a.hottest_first(b)));

    problems.extend(gaps::of_measurement(&paired, policy).into_iter().map(Problem::Gap));
    problems.extend(disturbed);
    let mut notes = notes::about_head(head, &rows);
    let mut warnings = Vec::from_iter(notes::likely_spills(&rows));
    let commands_known = base.is_some_and(|base| !base.command.is_empty()) && !head.command.is_empty();
    if let Some(base) = base {
        problems.extend(gaps::of_baseline(base, head, &paired).into_iter().map(Problem::Outdated));
        notes.extend(notes_on_comparison(base, head, &rows, &judge));
        if commands_known {
            warnings.extend(notes::changed_inputs(base, head).into_iter().map(Warning::InputChanged));
        }
        warnings.extend(notes::timeline(&rows));
    }
    let has_intervals = rows.iter().any(|row| row.interval().is_some());
    Judgement {
        workload: head.workload.clone(),
        inconclusive_blocks: policy.on_inconclusive == OnInconclusive::Fail,
        problems,
        warnings,
        notes,
        base: base_side,
        head: Some(head_side),
        confidence: has_intervals.then_some(judge.confidence),
        coverage: coverage(head, &paired),
        commands_known,
        rows,
    }
}

/// Where both sides were disturbed, head's is the one to mend first.
fn disturbed(disturbances: Disturbances) -> Option<Problem> {
    match (disturbances.head, disturbances.base) {
        (Some(disturbance), _) => Some(Problem::Disturbed(Which::Head, disturbance)),
        (None, Some(disturbance)) => Some(Problem::Disturbed(Which::Base, disturbance)),
        (None, None) => None,
    }
}

/// How many intervals can fail the job. Launch configurations are left out, since their allowance is far beyond noise.
fn gated_intervals(rows: &[PairedRow]) -> usize {
    let checks = rows.iter().filter(|row| row.base.is_some()).flat_map(|row| row.terms.checks());
    checks.filter(|check| check.gating.is_gated() && !metric::lookup(check.metric).exact).count()
}

fn urgency(row: &Row) -> (bool, bool, Verdict) {
    (row.key.kind == Kind::Total, !row.is_gated(), row.verdict())
}

fn notes_on_comparison(base: &Measurement, head: &Measurement, rows: &[Row], judge: &RowJudge) -> Vec<Note> {
    let mut notes = Vec::from_iter(notes::single_run(base, head, judge.policy));
    if !judge.is_disturbed && rows.iter().any(|row| row.is_gated() && row.verdict() == Verdict::Inconclusive) {
        notes.extend(notes::noisy_baseline(base, judge.policy));
    }
    if judge.cards.is_other_card {
        notes.push(notes::card_margin(base, judge.policy));
    }
    notes.extend(notes::changed_conditions(base, head));
    notes
}

/// The share of all kernel time that the gated total stands for.
fn coverage(head: &Measurement, rows: &[PairedRow]) -> Option<f64> {
    let unselected_ns = head.runs.iter().map(|run| run.unselected_ns).sum::<Option<f64>>()? / head.runs.len() as f64;
    let (mut selected_ns, mut gated_ns) = (0.0, 0.0);
    for row in rows.iter().filter(|row| row.key.is_kernel()) {
        let time = row.head.as_ref().map_or(0.0, |series| series.mean_time_ns());
        selected_ns += time;
        if !row.terms.is_report_only() {
            gated_ns += time;
        }
    }
    let all_ns = selected_ns + unselected_ns;
    if all_ns > 0.0 { Some(gated_ns / all_ns) } else { None }
}
