//! Whether something else had the device while a side was measured.
//!
//! The driver's word comes first. Where it could not vouch for a run, the signs are sought in the data.

use std::collections::HashMap;

use crate::kernel::Kind;
use crate::model::measurement::{Measurement, Series};
use crate::stats;

/// On a shared H100, kernels ran up to 30% longer. More than this is the code's doing.
const MAX_SLOWDOWN: f64 = 1.4;
const SLOWER: f64 = 1.01;
/// The median kernel's run-to-run spread: under 0.5% on quiet H100s, and several percent on a shared one.
const JUMPY: f64 = 0.01;
const JUMPIER: f64 = 5.0;

pub fn of(head: &Measurement, base: Option<&Measurement>) -> Option<String> {
    of_side(head, base, true)
}

/// One stray launch in the base must not turn a broad speed-up into a disturbance.
pub fn of_base(base: &Measurement, head: &Measurement) -> Option<String> {
    of_side(base, Some(head), false)
}

fn of_side(side: &Measurement, other: Option<&Measurement>, one_stray_counts: bool) -> Option<String> {
    if let Some(reason) = side.runs.iter().rev().find_map(|run| run.health.disturbance.clone()) {
        return Some(reason);
    }
    let unvouched = || side.runs.iter().filter(|run| !run.health.exclusive);
    let (stretched, runs) = (unvouched().filter(|run| run.stretched > 0).count(), side.runs.len());
    let by_stretch = || {
        format!(
            "in {stretched} of {runs} runs a launch was stretched far beyond its usual time, as when another process \
             shares the card. Measure on a quiet card, or raise `stretch` if the workload does this by itself"
        )
    };
    if stretched >= 2 && stretched * 4 >= runs {
        return Some(by_stretch());
    }
    let other = other.filter(|_| unvouched().next().is_some())?;
    if runs == 1 {
        let calm = matches!(&other.runs[..], [lone] if lone.stretched == 0);
        return (stretched > 0 && calm).then(by_stretch);
    }
    // One stray launch, or some noise, happens on a quiet card too. A slowdown of every kernel by itself is a regression.
    if !is_broadly_slower(side, other) {
        return None;
    }
    let jumpy =
        typical_spread(side).zip(typical_spread(other)).filter(|(ours, theirs)| *ours > JUMPY.max(theirs * JUMPIER));
    let by_spread = |(ours, theirs): (f64, f64)| {
        format!(
            "many kernels were slower and varied by {:.1}% from run to run, against {:.2}% on the other side, as when \
             another process shares the card. Measure on a quiet card",
            ours * 100.0,
            theirs * 100.0
        )
    };
    (stretched > 0 && one_stray_counts).then(by_stretch).or(jumpy.map(by_spread))
}

fn kernels(side: &Measurement) -> impl Iterator<Item = &Series> {
    side.kernels.iter().filter(|series| series.kind == Kind::Kernel)
}

fn durations(series: &Series) -> Vec<f64> {
    series.duration_ns.iter().flatten().copied().collect()
}

fn is_broadly_slower(side: &Measurement, other: &Measurement) -> bool {
    let usual = |series: &Series| stats::median(&mut durations(series));
    let theirs: HashMap<_, _> = kernels(other).map(|series| (&series.symbol, usual(series))).collect();
    let ratios: Vec<_> =
        kernels(side).filter_map(|series| Some(usual(series)? / (*theirs.get(&series.symbol)?)?)).collect();
    let slowed = ratios.iter().filter(|&&ratio| ratio > SLOWER && ratio < MAX_SLOWDOWN).count();
    slowed >= 2 && slowed * 4 >= ratios.len()
}

fn typical_spread(side: &Measurement) -> Option<f64> {
    let mut spreads: Vec<_> = kernels(side).filter_map(|series| stats::relative_spread(&durations(series))).collect();
    stats::median(&mut spreads).filter(|_| side.runs.len() >= 3 && super::cards::of(side).len() <= 1)
}
