//! Judges unchanged runs against each other, to show what the gate can tell on one machine.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Look, judge};
use crate::kernel::Kind;
use crate::model::calibration::{Calibration, Sensitivity};
use crate::model::measurement::{Measurement, PerRun, Series, Size};
use crate::model::policy::Policy;
use crate::model::report::{Outcome, Row};
use crate::{metric, stats};

const MAX_TRIALS: usize = 400;
/// The share of trials in which a detectable change is caught.
const POWER: f64 = 0.95;
/// A threshold stays this far above the largest difference between unchanged sides.
const HEADROOM: f64 = 2.0;
const THRESHOLD_STEP: f64 = 0.005;

/// Each trial takes two stretches of `runs` consecutive runs, so that drift shows as it would in use.
pub fn calibrate(all: &Measurement, runs: usize, policy: &Policy, look: Look) -> Calibration {
    let starts = || 0..(all.runs.len() + 1).saturating_sub(runs);
    let pairs: Vec<_> = starts()
        .flat_map(|base| starts().map(move |head| (base, head)))
        .filter(|(base, head)| base.abs_diff(*head) >= runs)
        .collect();
    let floor_ns = policy.floors.of(&all.target);
    let mut outcomes = Vec::new();
    let mut rows = BTreeMap::<_, Vec<Row>>::new();
    for &(base, head) in pairs.iter().step_by(pairs.len().div_ceil(MAX_TRIALS).max(1)) {
        let report = judge(Ok(&slice(all, base..base + runs)), &slice(all, head..head + runs), policy, look);
        outcomes.push(report.verdict);
        for row in report.rows().filter(|row| row.gated && row.change.is_some()) {
            rows.entry((row.kind, row.symbol.clone())).or_default().push(row.clone());
        }
    }
    let mut kernels: Vec<_> = rows.values().filter_map(|trials| sensitivity(trials, floor_ns)).collect();
    kernels.sort_by(|a, b| (a.kind == Kind::Total).cmp(&(b.kind == Kind::Total)).then(b.share.total_cmp(&a.share)));
    let count = |outcome| outcomes.iter().filter(|&&found| found == outcome).count();
    let mut thresholds: Vec<_> = kernels.iter().map(|kernel| kernel.threshold).collect();
    Calibration {
        workload: all.workload.clone(),
        target: all.target.clone(),
        runs: all.runs.len(),
        runs_a_side: runs,
        trials: outcomes.len(),
        false_alarms: count(Outcome::Regression),
        inconclusive: count(Outcome::Inconclusive),
        threshold: stats::quantile(&mut thresholds, 0.9).unwrap_or(policy.threshold),
        kernels,
    }
}

fn sensitivity(trials: &[Row], floor_ns: f64) -> Option<Sensitivity> {
    let first = trials.first()?;
    let head = |name| stats::mean(&trials.iter().filter_map(|row| row.metrics.get(name)?.head).collect::<Vec<_>>());
    let mean_ns = head(metric::DURATION).filter(|mean| *mean > 0.0)?;
    let floor = floor_ns / mean_ns;
    // A slowdown is caught once it lifts the estimate over the threshold and the floor, and the interval over zero.
    let needed = |row: &Row| {
        let (change, threshold) = (row.change?, row.findings.first()?.threshold?);
        Some((threshold.max(floor) - change).max(row.interval.map_or(0.0, |[low, _]| -low)))
    };
    let changes = || trials.iter().filter_map(|row| row.change);
    let largest_difference = changes().map(f64::abs).fold(0.0, f64::max);
    let widest = trials.iter().filter_map(|row| row.interval).map(|[_, high]| high).fold(0.0, f64::max);
    let least = (HEADROOM * largest_difference).max(widest / super::decision::SEVERAL);
    // The floor covers what lies below it.
    let least = if least > floor { least } else { 0.0 };
    Some(Sensitivity {
        name: first.name.clone(),
        kind: first.kind,
        mean_ns,
        share: first.share.unwrap_or(0.0),
        largest_difference,
        detectable: stats::quantile(&mut trials.iter().filter_map(needed).collect::<Vec<_>>(), POWER)?,
        threshold: (least / THRESHOLD_STEP).ceil().max(2.0) * THRESHOLD_STEP,
    })
}

fn slice(all: &Measurement, runs: Range<usize>) -> Measurement {
    let part = |column: &PerRun| column.get(runs.clone()).unwrap_or_default().to_vec();
    let parts = |columns: &BTreeMap<String, PerRun>| {
        columns.iter().map(|(name, column)| (name.clone(), part(column))).collect()
    };
    let kernels = all.kernels.iter().map(|series| Series {
        launches: series.launches[runs.clone()].to_vec(),
        duration_ns: part(&series.duration_ns),
        metrics: parts(&series.metrics),
        sizes: series.sizes.iter().map(|size| Size { duration_ns: part(&size.duration_ns), ..size.clone() }).collect(),
        ..series.clone()
    });
    Measurement {
        runs: all.runs[runs.clone()].to_vec(),
        timeline: parts(&all.timeline),
        kernels: kernels.filter(|series| series.launches.iter().any(|&launches| launches > 0)).collect(),
        ..all.clone()
    }
}
