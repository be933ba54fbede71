//! Which kernels get a pass for counters. The hottest come first, since a pass takes only the first few.

use crate::gate::{Judgement, Row};
use crate::kernel::RowKey;
use crate::metric;
use crate::model::measurement::Measurement;
use crate::policy::Policy;

/// A baseline needs every kernel, since any of them may regress later.
pub fn for_baseline(measurement: &Measurement) -> Vec<&RowKey> {
    let mut kernels: Vec<_> = measurement.kernels().map(|series| (series.mean_time_ns(), &series.key)).collect();
    kernels.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    kernels.into_iter().map(|(_, key)| key).collect()
}

/// The kernels whose time changed, if a gated row's did. A run with no base may become one, so it gets all.
pub fn for_changes(judgement: &Judgement) -> Vec<&Row> {
    if judgement.head.as_ref().is_none_or(|head| head.disturbed) {
        return Vec::new();
    }
    let mut kernels: Vec<_> = judgement.rows.iter().filter(|row| row.key.is_kernel()).collect();
    if judgement.base.is_some() {
        if !judgement.gated_rows().any(Row::time_changed) {
            return Vec::new();
        }
        kernels.retain(|row| row.time_changed());
        for replacement in judgement.rows.iter().filter(|row| !row.parts.is_empty() && row.time_changed()) {
            kernels.extend(replacement.longest_parts(&judgement.rows).into_iter().flatten());
        }
    }
    kernels.sort_by(|a, b| a.hottest_first(b));
    kernels
}

/// The kernels that a rule holds to a counter.
pub fn for_rules<'a>(measurement: &'a Measurement, policy: &Policy) -> Vec<&'a RowKey> {
    let rules: Vec<_> = policy.rules.iter().filter(|rule| metric::lookup(&rule.metric).needs_counters()).collect();
    let mut kernels = Vec::new();
    for series in measurement.whole_run().iter().filter(|series| series.key.is_kernel()) {
        if rules.iter().any(|rule| rule.kernel.as_ref().is_none_or(|pattern| pattern.matches_row(&series.key))) {
            kernels.push(&series.key);
        }
    }
    kernels
}
