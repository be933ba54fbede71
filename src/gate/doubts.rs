//! Speed-ups that a reader should question before they become the baseline.

use super::materiality::Materiality;
use super::notes::Warning;
use super::paired::PairedRow;
use super::row::Row;
use super::verdict::Verdict;
use crate::kernel::Kind;
use crate::metric::Pair;
use crate::model::measurement::Measurement;
use crate::policy::Policy;

/// Tuning seldom gains this much at once, and a kernel that returns early or covers less of its data does.
const MIN_COLLAPSE_RATIO: f64 = 5.0;

/// `rows` are the judged forms of `paired`, in the same order.
pub fn about(
    base: &Measurement,
    head: &Measurement,
    paired: &[PairedRow],
    rows: &[Row],
    materiality: &Materiality,
    policy: &Policy,
) -> Vec<Warning> {
    let (mut vanished, mut collapsed) = (Vec::new(), Vec::new());
    for (own, row) in paired.iter().zip(rows) {
        let is_own_work = matches!(row.key.kind, Kind::Kernel | Kind::Replacement | Kind::Reported) && !own.is_replaced;
        let (Some(before), true) = (&own.base, is_own_work && materiality.is_notable(own)) else { continue };
        match &own.head {
            None if before.is_in_every_run() => vanished.push(row.name.clone()),
            Some(now)
                if row.time_verdict() == Some(Verdict::Improved)
                    && before.mean_time_ns() > MIN_COLLAPSE_RATIO * now.mean_time_ns() =>
            {
                collapsed.push(row.name.clone());
            }
            _ => {}
        }
    }
    let mut warnings = Vec::new();
    if !vanished.is_empty() {
        warnings.push(Warning::WorkVanished(vanished));
    }
    if !collapsed.is_empty() {
        warnings.push(Warning::Collapsed { rows: collapsed, ratio: MIN_COLLAPSE_RATIO });
    }
    warnings.extend(time_moved_outside(base, head, rows, policy));
    warnings
}

fn time_moved_outside(base: &Measurement, head: &Measurement, rows: &[Row], policy: &Policy) -> Option<Warning> {
    let (before, now) = (base.unselected_ns(&policy.filter)?, head.unselected_ns(&policy.filter)?);
    let total = rows.iter().find(|row| row.key.kind == Kind::Total)?.findings.first()?.values;
    let saved_ns = total.base? - total.head?;
    // What the filter leaves out is often noisy, so it counts only if the runs of the sides do not mingle.
    let each = |side: &Measurement| Vec::from_iter(side.runs.iter().filter_map(|run| run.unselected_ns));
    let are_apart = each(head).into_iter().fold(f64::INFINITY, f64::min) >= each(base).into_iter().fold(0.0, f64::max);
    let is_material = now - before > policy.threshold * (total.base? + before);
    let offsets_a_gain = saved_ns > policy.threshold * total.base? && now - before > saved_ns / 2.0;
    if are_apart && (is_material || offsets_a_gain) {
        return Some(Warning::TimeMovedOutside(Pair { base: Some(before), head: Some(now) }));
    }
    None
}
