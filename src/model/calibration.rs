//! What `calibrate` found for one workload.

use super::target::Target;
use crate::kernel::Kind;

#[derive(Clone, Debug)]
pub struct Calibration {
    pub workload: String,
    pub target: Target,
    pub runs: usize,
    pub runs_a_side: usize,
    pub trials: usize,
    pub false_alarms: usize,
    pub inconclusive: usize,
    /// Safe for nine kernels in ten. The others need a rule.
    pub threshold: f64,
    pub kernels: Vec<Sensitivity>,
}

#[derive(Clone, Debug)]
pub struct Sensitivity {
    pub name: String,
    pub kind: Kind,
    pub mean_ns: f64,
    pub share: f64,
    /// Between two unchanged sides.
    pub largest_difference: f64,
    /// The least slowdown that the present settings catch in 95% of trials.
    pub detectable: f64,
    /// The tightest that this kernel's noise allows.
    pub threshold: f64,
}
