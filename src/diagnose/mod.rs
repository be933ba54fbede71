//! Vendor-neutral metrics in; causes, bottlenecks, rooflines and kernel checklists out. No verdict depends on them.

mod bottleneck;
mod causes;
mod change;
mod checklist;
mod gpu;
mod npu;
mod view;

use std::collections::BTreeMap;

use self::checklist::Limits;
use self::view::View;
use crate::backends::{self, CounterSource};
use crate::kernel::Kind;
use crate::metric::{self, Pair};
use crate::model::diagnosis::{Cause, Tuning};
use crate::model::report::{Row, Side, Verdict, WorkloadReport};
use crate::words;

/// `build` is the workload's build command, where there is one.
pub fn explain(report: &mut WorkloadReport, build: &[String]) {
    let clock = |side: &Option<Side>| side.as_ref()?.sm_clock_mhz.map(|mhz| f64::from(mhz) * 1e6);
    let clocks = [clock(&report.base), clock(&report.head)];
    let arrivals = report.kernels.iter().filter(|row| row.verdict == Verdict::New && row.kind == Kind::Kernel).count();
    for row in report.kernels.iter_mut().chain(&mut report.total) {
        row.causes = match (row.kind, row.time_verdict()) {
            (Kind::Kernel, Some(verdict @ (Verdict::Regressed | Verdict::Improved))) => {
                causes::of_kernel(row, verdict, clocks)
            }
            (Kind::Group | Kind::Total, _) => causes::of_sum(row, arrivals),
            _ => Vec::new(),
        };
    }
    note_missing_counters(report);
    add_tuning(report, build);
}

/// Says which capture would explain the regressions that this one cannot.
fn note_missing_counters(report: &mut WorkloadReport) {
    let unexplained = |row: &&Row| {
        row.gated
            && row.kind == Kind::Kernel
            && row.time_verdict() == Some(Verdict::Regressed)
            && !View::base(row).and(View::head(row), metric::INSTRUCTIONS)
    };
    let lacking: Vec<_> = report.kernels.iter().filter(unexplained).map(|row| &row.name).collect();
    let of_launches = report.kernels.iter().any(|row| row.metrics.contains_key(metric::BLOCKS));
    let remedy = match report.head.as_ref().and_then(|head| backends::counter_source(&head.target.backend)) {
        Some(CounterSource::NcuPass) => Some(
            "With Nsight Compute (`ncu`) on PATH and access to the counters, for `record` and for `run`, they would \
             say more",
        ),
        Some(CounterSource::NcuCapture) => Some("Captures of both sides by `ncu --set full` would say more"),
        Some(CounterSource::McuCapture) => Some("Captures of both sides by mcu would say more"),
        None => None,
    };
    if let Some(remedy) = remedy.filter(|_| !lacking.is_empty() && of_launches) {
        report.notes.push(format!("causes for {} come from launch facts alone. {remedy}", words::list(lacking, 3)));
    }
    let has_summary_only = |row: &&Row| {
        let has = |name| View::base(row).and(View::head(row), name);
        row.gated
            && row.time_verdict() == Some(Verdict::Regressed)
            && row.causes.is_empty()
            && has(metric::INSTRUCTIONS)
            && !has(metric::LOCAL_LOAD_SECTORS)
    };
    let unclear: Vec<_> = report.kernels.iter().filter(has_summary_only).map(|row| &row.name).collect();
    if !unclear.is_empty() {
        report.notes.push(format!(
            "no cause is clear for {}. The raw page of `ncu --set full` has more counters",
            words::list(unclear, 3)
        ));
    }
}

/// For a change of one kernel that is known from elsewhere.
pub fn causes_between(metrics: &BTreeMap<String, Pair>, clocks_hz: [Option<f64>; 2]) -> Vec<Cause> {
    let sides = [false, true].map(|is_head| View { metrics, is_head });
    match sides.map(|side| side.get(metric::DURATION)) {
        [Some(base), Some(head)] => causes::between(sides, [base, head], clocks_hz),
        _ => Vec::new(),
    }
}

/// For the hot kernels and those that changed.
fn add_tuning(report: &mut WorkloadReport, build: &[String]) {
    let Some(limits) = Limits::built_in() else { return };
    let mut rows: Vec<_> = report
        .kernels
        .iter_mut()
        .filter(|row| row.kind == Kind::Kernel && View::head(row).get(metric::DURATION).is_some())
        .collect();
    rows.sort_by(|a, b| a.hottest_first(b));
    let (mut covered, mut tuned) = (0.0, 0);
    for row in rows {
        row.hot = covered < limits.hot_share;
        covered += row.share.unwrap_or(0.0);
        // A kernel that did not change is not profiled again.
        let from_baseline = row.time_verdict() == Some(Verdict::Unchanged)
            && View::head(row).get(metric::INSTRUCTIONS).is_none()
            && View::base(row).get(metric::INSTRUCTIONS).is_some();
        let view = if from_baseline { View::base(row) } else { View::head(row) };
        if (row.hot || row.time_changed())
            && tuned < limits.most_kernels
            && (view.get(metric::BLOCK_THREADS).or(view.get(metric::INSTRUCTIONS)).is_some() || npu::is_npu(view))
        {
            tuned += 1;
            let (bottleneck, checklist) = match npu::is_npu(view) {
                true => (npu::classify(view, &limits), npu::review(view, build, &limits)),
                false => (bottleneck::classify(view, &limits), checklist::review(view, build, &limits)),
            };
            let (base_point, head_point) =
                (bottleneck::roofline(View::base(row)), bottleneck::roofline(View::head(row)));
            row.tuning = Some(Tuning { bottleneck, checklist, from_baseline, base_point, head_point });
        }
    }
}

#[cfg(test)]
mod tests;
