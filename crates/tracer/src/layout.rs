//! The layout of a trace file.
//!
//! A process writes one file: [`MAGIC`], the counters, each device's peak memory, a ring of the latest calls, and then
//! one line of tab-separated fields for each record. All before the lines are native `u64`s that are mapped into
//! memory, so they are right however the process ends.

pub const EXTENSION: &str = "pgtrace";
pub const MAGIC: &[u8; 16] = b"perfgate trace 2";
/// The first version has only the counters before its lines, and no streams or calls.
pub const MAGIC_1: &[u8; 16] = b"perfgate trace 1";
pub const COUNTERS: usize = 14;
/// The number of devices whose peak memory is kept.
pub const DEVICES: usize = 64;
/// Call number `n` is in slot `n % RING_CALLS`. It is written as a [`CALLS`] line before its slot is used again.
pub const RING_CALLS: usize = 1 << 15;
pub const HEADER_BYTES: usize = MAGIC.len() + (COUNTERS + DEVICES + RING_CALLS) * size_of::<u64>();

#[derive(Clone, Copy)]
pub enum Counter {
    Contexts,
    /// Kernels that the driver accepted outside graphs and graph capture.
    Launches,
    GraphLaunches,
    /// Records that CUPTI dropped, or that could not be stored.
    Lost,
    /// Calls that were put in the ring.
    Calls,
    /// Launches by children that were forked after the tracer had started, and so have no trace of their own.
    ForkedLaunches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Launch = 1,
    GraphLaunch,
    /// The host waited for the device.
    Sync,
    /// A synchronous copy, whose record tells whether it went to the host.
    Copy,
    ProfilerStart,
    ProfilerStop,
    /// A copy or a memset. One that blocks is logged again as a `Sync` or a `Copy`.
    Transfer,
    /// The calls from here on come from the scope whose id is the subject. Its own id is the next call's.
    Scope,
    /// The same for a call site.
    Site,
}

/// A call to the driver. It fits in one word, so that a signal never leaves half of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub kind: CallKind,
    /// The shape of a launch or a transfer, or the device of a `Sync` or a `Copy`. Calls of one shape have the same
    /// kernel and launch configuration, the same executable graph, or the same kind of transfer.
    pub subject: u32,
    /// CUPTI's correlation id, which the call's records share.
    pub id: u32,
}

impl Call {
    /// The subject of a call whose shape or device is not known, and the largest that there is room for.
    pub const UNKNOWN: u32 = (1 << 24) - 1;

    pub fn to_word(self) -> u64 {
        u64::from(self.id) << 32 | u64::from(self.subject.min(Self::UNKNOWN)) << 8 | self.kind as u64
    }

    pub fn from_word(word: u64) -> Option<Self> {
        use CallKind::*;
        let kinds = [Launch, GraphLaunch, Sync, Copy, ProfilerStart, ProfilerStop, Transfer, Scope, Site];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == word as u8)?;
        Some(Self { kind, subject: word as u32 >> 8, id: (word >> 32) as u32 })
    }
}

/// `name, id, symbol`
pub const NAME: &str = "name";
/// `k, name id, device, start, end, grid x y z, block x y z, registers, static and dynamic shared bytes, correlation id,
/// stream`
pub const KERNEL: &str = "k";
/// `t, name id, device, start, end, bytes, correlation id, stream`
pub const TRANSFER: &str = "t";
/// The name of a transfer that makes the host wait, if its call is synchronous.
pub const COPY_TO_HOST: &str = "copy device to host";
pub const COPY_TO_DEVICE: &str = "copy host to device";
pub const COPY_ON_DEVICE: &str = "copy device to device";
pub const MEMSET: &str = "memset";
/// `calls, number of the first, each call's word in hexadecimal`
pub const CALLS: &str = "calls";
/// `function, id, symbol`: a kernel as its launch call names it.
pub const FUNCTION: &str = "function";
/// `shape, id, function id, grid x y z, block x y z, dynamic shared bytes`. Only a kernel's shape has a line.
pub const SHAPE: &str = "shape";
/// `scope, id, id of the scope around it, whether it is a test, name`
pub const SCOPE: &str = "scope";
/// This stands for a number in a range's name, once there are too many names.
pub const DROPPED_NUMBER: char = '\u{2026}';
/// `too many ranges, limit`
pub const TOO_MANY_RANGES: &str = "too many ranges";
/// `unbalanced ranges, count`
pub const UNBALANCED_RANGES: &str = "unbalanced ranges";
/// `site, id, whether it is in the backward pass, operator, module`, and then `line, file` for each of its lines.
pub const SITE: &str = "site";
/// `grew, correlation id, bytes`: the peak of device memory grew by this much just before that call.
pub const GREW: &str = "grew";
/// `package, name, version`
pub const PACKAGE: &str = "package";
/// `flushed, number of calls`: all the records of that many calls are above this line.
pub const FLUSHED: &str = "flushed";
/// `g, executable graph, correlation id`: a graph's launch in the first version.
pub const GRAPH_1: &str = "g";
/// `device, ordinal, UUID, model`
pub const DEVICE: &str = "device";
/// `memory, ordinal, bytes`: the size of a device's memory.
pub const MEMORY: &str = "memory";
/// `tool, name, version`
pub const TOOL: &str = "tool";
/// A process that runs Python names it as a tool.
pub const PYTHON: &str = "python";
/// `ranks, launcher, this machine's count, the job's count, machine`
pub const RANKS: &str = "ranks";
pub const TORCHRUN: &str = "torchrun";
pub const MPI: &str = "MPI";
pub const SLURM: &str = "Slurm";
/// `error, message`: the trace cannot be trusted.
pub const ERROR: &str = "error";
/// Written after the last flush of a process that exits normally.
pub const END: &str = "end";
