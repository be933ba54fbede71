//! Vendor-neutral metrics in; causes, bottlenecks, rooflines and kernel checklists out. No verdict depends on them.

mod bottleneck;
mod causes;
mod change;
mod checklist;
mod explain;
mod gpu;
mod npu;
mod types;
mod view;

pub use self::causes::of_metrics as causes_between;
pub use self::explain::{Diagnosis, Note, RowDiagnosis, explain};
pub use self::types::{Cause, ChecklistItem, RooflinePoint, Status, Tuning};

#[cfg(test)]
mod tests;
