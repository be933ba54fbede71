//! What perfgate and its tracer say to each other outside the trace.

/// The folder that each process writes its trace to.
pub const TRACE_FOLDER: &str = "PERFGATE_TRACE_FOLDER";
/// The libcupti that the user chose: a file, or its folder.
pub const CUPTI: &str = "PERFGATE_CUPTI";
/// Folders that may hold a libcupti, separated by colons.
pub const CUPTI_FOLDERS: &str = "PERFGATE_CUPTI_FOLDERS";
/// The start of the line that the tracer prints when it has no trace to put an error in.
pub const CANNOT_WRITE: &str = "perfgate's tracer cannot write its trace:";
/// Where wheels keep libcupti, under `site-packages`.
pub const WHEEL_FOLDERS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
