//! Vendor-neutral metric names. Each carries its unit.

pub const DURATION: &str = "duration_ns";
pub const LAUNCHES: &str = "launches";
pub const REGISTERS: &str = "registers";
pub const STATIC_SHARED: &str = "static_shared_bytes";
pub const DYNAMIC_SHARED: &str = "dynamic_shared_bytes";
pub const SPAN: &str = "span_ns";
pub const IDLE_SHARE: &str = "idle_share";

/// Facts of a launch: they carry no noise, so one run is enough to judge them.
pub fn is_exact(metric: &str) -> bool {
    [LAUNCHES, REGISTERS, STATIC_SHARED, DYNAMIC_SHARED].contains(&metric)
}

/// Metrics of a whole workload, not of one kernel.
pub fn is_timeline(metric: &str) -> bool {
    [SPAN, IDLE_SHARE].contains(&metric)
}

/// Whether perfgate derives the metric itself, with no column or counter of that name.
pub fn is_built_in(metric: &str) -> bool {
    metric == DURATION || is_exact(metric) || is_timeline(metric)
}
