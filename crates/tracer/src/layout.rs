//! The layout of a trace file.
//!
//! A process writes one file: [`MAGIC`], the counters, then one line of tab-separated fields for each record.
//! The counters are mapped into memory, so they are right however the process ends.

pub const EXTENSION: &str = "pgtrace";
pub const MAGIC: &[u8; 16] = b"perfgate trace 1";
pub const HEADER_BYTES: usize = 128;

/// Each counter is a native `u64`, in this order after [`MAGIC`].
#[derive(Clone, Copy)]
pub enum Counter {
    Contexts,
    /// Kernels that the driver accepted outside graphs and graph capture.
    Launches,
    GraphLaunches,
    /// Records that CUPTI dropped, or that could not be stored.
    Lost,
}

/// `name, id, symbol`
pub const NAME: &str = "name";
/// `k, name id, device, start, end, grid x y z, block x y z, registers, static and dynamic shared bytes, correlation id`
pub const KERNEL: &str = "k";
/// `t, name id, device, start, end, bytes`
pub const TRANSFER: &str = "t";
/// `g, executable graph, correlation id`: a graph's launch, whose kernels share the id.
pub const GRAPH: &str = "g";
/// `device, ordinal, UUID, model`
pub const DEVICE: &str = "device";
/// `tool, name, version`
pub const TOOL: &str = "tool";
/// `error, message`: the trace cannot be trusted.
pub const ERROR: &str = "error";
/// Written after the last flush of a process that exits normally.
pub const END: &str = "end";
