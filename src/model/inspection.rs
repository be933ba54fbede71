//! What a capture holds, with no warm-up dropped. `inspect --json` is this.

use serde::Serialize;

use super::diagnosis::Tuning;
use crate::kernel::Kind;

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub targets: Vec<String>,
    pub runs: usize,
    /// The largest share of time first.
    pub kernels: Vec<InspectedKernel>,
    /// Transfers, and times that the program reported.
    pub others: Vec<InspectedKernel>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InspectedKernel {
    pub name: String,
    pub symbol: String,
    pub kind: Kind,
    pub launches: u64,
    pub mean_duration_ns: f64,
    /// Of all kernels' time.
    pub share: f64,
    /// The grid and block, in words.
    pub launch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}
