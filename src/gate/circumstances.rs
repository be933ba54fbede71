//! What bears on a change beside its size: another mix of launches, a new tail, and how little is at stake.

use super::allowance::Tolerance;
use super::decision::{Circumstances, Difference, NoiseExcuse};
use super::materiality::Materiality;
use super::tolerances::{Comparison, Tolerances};
use crate::kernel::Kind;
use crate::metric;
use crate::model::series::{ConfigTimes, MAX_CONFIGS, Series};
use crate::policy::Threshold;

/// A quiet card holds up a launch or two in some runs. This many outliers in one kernel are its own tail.
const MIN_TAIL_LAUNCHES: usize = 4;

pub fn of(
    comparison: &Comparison,
    difference: &Difference,
    tolerance: &Tolerance,
    tolerances: &Tolerances,
) -> Circumstances {
    let Comparison { row, check, base, head } = comparison;
    let is_noisy = matches!(check.threshold, Threshold::Wide(_)) || row.key.kind.is_built_in();
    if !metric::is_time(check.metric) {
        return Circumstances { is_noisy, ..Circumstances::default() };
    }
    let is_mean = check.metric == metric::DURATION && row.key.kind == Kind::Kernel;
    let launches = if is_mean { head.count().mean } else { 1.0 };
    let tail_ns = added_tail_ns(base, head, &tolerances.materiality);
    let values = |series: &Series| series.column(check.metric).into_iter().flatten().flatten();
    let worst = values(head).fold(0.0, f64::max) - values(base).fold(f64::INFINITY, f64::min);
    let noise_excuse = if tolerances.materiality.is_within_noise(row, worst * launches + tail_ns) {
        Some(NoiseExcuse::Immaterial)
    } else if base.is_concurrent && head.is_concurrent && !row.terms.is_named() {
        Some(NoiseExcuse::Concurrent)
    } else {
        None
    };
    Circumstances {
        is_only_the_mix: check.metric == metric::DURATION && is_only_the_mix(comparison, tolerance, tolerances),
        has_new_tail: is_mean
            && tail_ns > 0.0
            && difference.change() + tail_ns / launches > tolerance.allowance(difference.base).total,
        noise_excuse,
        is_noisy,
    }
}

/// How much more time was removed from each of head's runs than from the base's.
fn added_tail_ns(base: &Series, head: &Series, materiality: &Materiality) -> f64 {
    let removed_ns = |series: &Series| series.outliers.removed_ns.iter().sum::<f64>() / series.launches.len() as f64;
    let added_ns = (removed_ns(head) - removed_ns(base)).max(0.0);
    let recurs = head.outliers.removed_ns.iter().filter(|&&time| time > 0.0).count() > 1;
    if head.outliers.replaced >= MIN_TAIL_LAUNCHES || (recurs && materiality.is_too_much_to_remove(added_ns)) {
        added_ns
    } else {
        0.0
    }
}

/// Whether a kernel's mean can only have risen because it has fewer of its cheap launches.
fn is_only_the_mix(comparison: &Comparison, of_kernel: &Tolerance, tolerances: &Tolerances) -> bool {
    let Comparison { base, head, .. } = comparison;
    // At the limit, there may be further configurations that were not kept.
    let knows_every_config = (1..MAX_CONFIGS).contains(&head.configs.len());
    if base.mean_launches() == head.mean_launches() || !knows_every_config {
        return false;
    }
    let tolerance = tolerances.on_one_card(of_kernel);
    head.configs.iter().all(|config| is_no_slower(comparison, config, &tolerance, tolerances))
}

fn is_no_slower(comparison: &Comparison, config: &ConfigTimes, tolerance: &Tolerance, tolerances: &Tolerances) -> bool {
    let Some(before) = comparison.base.config_like(config) else { return false };
    let now = if config.duration_ns.is_empty() { &comparison.head.duration_ns } else { &config.duration_ns };
    match tolerances.difference(comparison, &before.duration_ns, now) {
        Some(difference) => !difference.exceeds(tolerance.allowance(difference.base).total),
        None => false,
    }
}
