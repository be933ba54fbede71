//! Why a kernel changed, and how well it uses the device.

use serde::{Deserialize, Serialize};

use super::report::ChecklistItem;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cause {
    pub code: String,
    pub title: String,
    /// In numbers, from base to head.
    pub evidence: String,
    /// Absent for a speed-up, where the cause is what went away.
    pub advice: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tuning {
    pub bottleneck: Option<Bottleneck>,
    pub checklist: Vec<ChecklistItem>,
    /// The kernel is unchanged, and these are the baseline's counters.
    pub from_baseline: bool,
    pub base_point: Option<RooflinePoint>,
    pub head_point: Option<RooflinePoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Bottleneck {
    /// `memory-bound`, `compute-bound`, `balanced`, `latency-bound` or `small grid`; on an NPU also
    /// `transfer-bound`, `poor overlap` or `launch overhead`.
    pub class: String,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RooflinePoint {
    pub flops_per_byte: f64,
    pub flops_per_s: f64,
    /// Of the kind of arithmetic that the kernel mostly uses.
    pub peak_flops_per_s: f64,
    pub peak_bytes_per_s: f64,
}

impl RooflinePoint {
    pub fn share_of_roof(&self) -> f64 {
        self.flops_per_s / self.peak_flops_per_s.min(self.flops_per_byte * self.peak_bytes_per_s)
    }
}
