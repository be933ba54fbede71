//! Which kernels get a pass for counters.

use crate::kernel::{KernelName, Kind};
use crate::model::measurement::Measurement;
use crate::model::policy::Policy;
use crate::model::report::{Row, WorkloadReport};
use crate::{gate, metric};

/// The hottest first.
fn symbols<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<String> {
    let mut rows: Vec<_> = rows.filter(|row| row.kind == Kind::Kernel).collect();
    rows.sort_by(|a, b| a.hottest_first(b));
    rows.into_iter().map(|row| row.symbol.clone()).collect()
}

/// For a baseline: every kernel that can fail the job, by itself or in a sum.
pub fn all(measurement: &Measurement, policy: &Policy) -> Vec<String> {
    symbols(gate::judge_alone(measurement, policy).kernels.iter())
}

/// Those whose time changed, where the gate saw a change. A run with no base may become one, so it gets all.
pub fn changed(report: &WorkloadReport) -> Vec<String> {
    let is_sound = report.head.as_ref().is_some_and(|head| !head.disturbed);
    let matters = report.rows().any(|row| row.gated && row.time_changed());
    symbols(report.kernels.iter().filter(|row| is_sound && (report.base.is_none() || (matters && row.time_changed()))))
}

/// Those that a rule holds to a counter.
pub fn ruled(measurement: &Measurement, policy: &Policy) -> Vec<String> {
    let rules: Vec<_> = policy.rules.iter().filter(|rule| metric::lookup(&rule.metric).needs_counters()).collect();
    let is_ruled = |symbol: &str| {
        let name = KernelName::parse(symbol);
        rules.iter().any(|rule| rule.kernel.as_ref().is_none_or(|pattern| pattern.matches(&name)))
    };
    let kernels = measurement.kernels.iter().filter(|series| series.kind == Kind::Kernel && !rules.is_empty());
    kernels.map(|series| series.symbol.clone()).filter(|symbol| is_ruled(symbol)).collect()
}
