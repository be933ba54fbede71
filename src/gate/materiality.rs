//! How much time a change must amount to before it counts, beside the work that it is a part of.
//!
//! A kernel that a benchmark times in a loop of its own is all of that loop, so these floors never reach it. One of
//! the hundred kernels of a model's step is held to its part in the step.

use super::paired::PairedRow;
use crate::kernel::Kind;
use crate::metric;
use crate::policy::{Policy, Threshold};

/// A kernel's mean must add this share of its loop's time, or else this share of its own.
pub const KERNEL_SHARE: f64 = 0.0001;
pub const MAX_OWN_SHARE: f64 = 0.1;
/// A kernel with another name or launch configuration is other code, which any edit nearby may bring.
const REWRITTEN_SHARE: f64 = 0.001;
/// Until it adds as much as changed work must, it also has to slow by this share of its own time.
const REWRITTEN_OWN_SHARE: f64 = 0.25;
/// Added launches, and kernels that replace others, are held to a fifth of the total's default threshold.
pub const CHANGED_WORK_SHARE: f64 = 0.004;
/// Collectives and copies to or from the host must add as much as would fail the total by default.
pub const WAITING_SHARE: f64 = 0.02;
/// Set-up must grow by this share of the repeated work.
pub const SETUP_SHARE: f64 = 0.05;
/// Noise leaves no verdict open whose worst case is under this share of the workload's time.
pub const NOISE_SHARE: f64 = 0.002;
/// Outliers that recur are no accident once they take this share of the workload's time.
const REMOVED_SHARE: f64 = 0.02;
/// Work that vanishes holds the job up from this share of its loop on.
const VANISHED_SHARE: f64 = 0.02;

/// The floor of a rewritten kernel's mean. `each_ns` is the time of its loop for each of its launches.
pub fn rewritten_floor_ns(each_ns: f64, mean_ns: f64) -> f64 {
    (REWRITTEN_OWN_SHARE * mean_ns).max(REWRITTEN_SHARE * each_ns).min(CHANGED_WORK_SHARE * each_ns)
}

pub struct Materiality {
    workload_ns: f64,
    /// The manifest's `floor` alone says how small a change of a launch counts.
    has_given_floor: bool,
    is_modelled: bool,
}

impl Materiality {
    pub fn new(workload_ns: f64, policy: &Policy, is_modelled: bool) -> Self {
        Self { workload_ns, has_given_floor: policy.floors.given.is_some(), is_modelled }
    }

    /// The least change of the metric that counts, in its own unit.
    pub fn floor(&self, row: &PairedRow, metric: &str) -> f64 {
        let (Some((base, head)), true) = (row.both_sides(), self.applies_to(row)) else { return 0.0 };
        let whole_ns = self.whole_ns(row);
        let waits = matches!(row.terms.duration.threshold, Threshold::Wide(_));
        let each_ns = whole_ns / base.count().mean;
        match (row.key.kind, metric) {
            (Kind::Setup, metric::SETUP) => SETUP_SHARE * self.workload_ns,
            (Kind::Transfer, metric::DURATION) | (Kind::Kernel, metric::TIME) if waits => WAITING_SHARE * whole_ns,
            (Kind::Kernel, metric::DURATION) if waits => WAITING_SHARE * each_ns,
            (Kind::Replacement, metric::DURATION) | (Kind::Kernel, metric::TIME) => CHANGED_WORK_SHARE * whole_ns,
            (Kind::Kernel, metric::DURATION) if row.former_name().is_some() => {
                rewritten_floor_ns(each_ns, base.mean_duration_ns())
            }
            (Kind::Kernel, metric::DURATION) if self.has_given_floor || row.loops_ns.is_none() => 0.0,
            (Kind::Kernel, metric::DURATION) if base.config_hash() != head.config_hash() => {
                rewritten_floor_ns(each_ns, base.mean_duration_ns())
            }
            (Kind::Kernel, metric::DURATION) => (KERNEL_SHARE * each_ns).min(MAX_OWN_SHARE * base.mean_duration_ns()),
            _ => 0.0,
        }
    }

    /// Whether this much more time in a run would not matter, so that noise of that size need not be resolved.
    pub fn is_within_noise(&self, row: &PairedRow, added_ns: f64) -> bool {
        let is_launched = matches!(row.key.kind, Kind::Kernel | Kind::Transfer | Kind::Replacement);
        is_launched && self.applies_to(row) && added_ns < NOISE_SHARE * self.workload_ns
    }

    pub fn is_too_much_to_remove(&self, outliers_ns: f64) -> bool {
        outliers_ns > REMOVED_SHARE * self.workload_ns
    }

    /// Whether a reader should hear that this row has gone, or has collapsed.
    pub fn is_notable(&self, row: &PairedRow) -> bool {
        self.base_share(row) >= CHANGED_WORK_SHARE
    }

    /// A kernel that is launched in no loop may be all that its workload is for.
    pub fn must_not_vanish(&self, row: &PairedRow) -> bool {
        !self.applies_to(row) || row.loops_ns.is_none() || self.base_share(row) >= VANISHED_SHARE
    }

    fn base_share(&self, row: &PairedRow) -> f64 {
        row.base.as_ref().map_or(0.0, |base| base.mean_time_ns() / self.whole_ns(row))
    }

    fn whole_ns(&self, row: &PairedRow) -> f64 {
        row.loops_ns.unwrap_or(self.workload_ns)
    }

    /// A model has no noise, and a rule that names a row means it.
    fn applies_to(&self, row: &PairedRow) -> bool {
        !self.is_modelled && !row.terms.is_named()
    }
}
