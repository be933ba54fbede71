//! Vendor-neutral metric names. Each carries its unit; a share is a fraction of 1.

pub const DURATION: &str = "duration_ns";
pub const LAUNCHES: &str = "launches";
pub const REGISTERS: &str = "registers";
pub const STATIC_SHARED: &str = "static_shared_bytes";
pub const DYNAMIC_SHARED: &str = "dynamic_shared_bytes";
pub const BLOCKS: &str = "grid_blocks";
pub const BLOCK_THREADS: &str = "block_threads";
pub const SPAN: &str = "span_ns";
pub const IDLE_SHARE: &str = "idle_share";

/// The simulator's own: how many of a grid's blocks it ran, and its guesses where no compiler has counted the registers.
pub const SAMPLED_BLOCKS: &str = "sampled_blocks";
pub const ESTIMATED_REGISTERS: &str = "estimated_registers";
pub const LACKING_REGISTERS: &str = "estimated_spilled_registers";

macro_rules! counters {
    ($($constant:ident = $name:literal,)*) => {
        $(pub const $constant: &str = $name;)*
        /// What only a profiler with hardware counters gives, in the order in which reports list them.
        pub const COUNTERS: &[&str] = &[$($name),*];
    };
}

counters! {
    MULTIPROCESSORS = "multiprocessors",
    WAVES = "waves",
    THEORETICAL_OCCUPANCY = "theoretical_occupancy_share",
    OCCUPANCY = "occupancy_share",
    BLOCKS_BY_REGISTERS = "blocks_limited_by_registers",
    BLOCKS_BY_SHARED = "blocks_limited_by_shared_memory",
    BLOCKS_BY_WARPS = "blocks_limited_by_warps",
    BLOCKS_BY_SLOTS = "blocks_limited_by_slots",
    CYCLES = "cycles",
    CLOCK = "clock_hz",
    MEMORY_THROUGHPUT = "memory_throughput_share",
    COMPUTE_THROUGHPUT = "compute_throughput_share",
    DRAM_THROUGHPUT = "dram_throughput_share",
    L2_THROUGHPUT = "l2_throughput_share",
    L1_THROUGHPUT = "l1_throughput_share",
    L1_HITS = "l1_hit_share",
    L2_HITS = "l2_hit_share",
    DRAM_BYTES = "dram_bytes",
    GLOBAL_LOAD_REQUESTS = "global_load_requests",
    GLOBAL_LOAD_SECTORS = "global_load_sectors",
    GLOBAL_STORE_REQUESTS = "global_store_requests",
    GLOBAL_STORE_SECTORS = "global_store_sectors",
    GLOBAL_SECTORS = "global_sectors",
    IDEAL_GLOBAL_SECTORS = "ideal_global_sectors",
    LOCAL_LOAD_SECTORS = "local_load_sectors",
    LOCAL_STORE_SECTORS = "local_store_sectors",
    SHARED_LOAD_WAVEFRONTS = "shared_load_wavefronts",
    SHARED_STORE_WAVEFRONTS = "shared_store_wavefronts",
    SHARED_WAVEFRONTS = "shared_wavefronts",
    IDEAL_SHARED_WAVEFRONTS = "ideal_shared_wavefronts",
    INSTRUCTIONS = "warp_instructions",
    ACTIVE_THREADS = "threads_per_instruction",
    ISSUE = "issue_slot_share",
    ACTIVE_WARPS = "active_warps_per_scheduler",
    ELIGIBLE_WARPS = "eligible_warps_per_scheduler",
    WARP_CYCLES = "warp_cycles_per_instruction",
    STALL_LONG_SCOREBOARD = "stall_long_scoreboard_cycles",
    STALL_SHORT_SCOREBOARD = "stall_short_scoreboard_cycles",
    STALL_MIO = "stall_mio_throttle_cycles",
    STALL_LG = "stall_lg_throttle_cycles",
    STALL_MATH = "stall_math_pipe_cycles",
    STALL_WAIT = "stall_wait_cycles",
    STALL_BARRIER = "stall_barrier_cycles",
    STALL_MEMBAR = "stall_membar_cycles",
    STALL_BRANCH = "stall_branch_cycles",
    STALL_NO_INSTRUCTION = "stall_no_instruction_cycles",
    FMA_PIPE = "fma_pipe_share",
    ALU_PIPE = "alu_pipe_share",
    FP64_PIPE = "fp64_pipe_share",
    TENSOR_PIPE = "tensor_pipe_share",
    LOAD_STORE_PIPE = "load_store_pipe_share",
    SPECIAL_PIPE = "special_function_pipe_share",
    FP32_FLOPS = "fp32_flops",
    FP64_FLOPS = "fp64_flops",
    TENSOR_FLOPS = "tensor_flops",
    FUSED = "fused_share",
    FP64_OF_PEAK = "fp64_peak_share",
    PEAK_FP32 = "peak_fp32_flops_per_s",
    PEAK_FP64 = "peak_fp64_flops_per_s",
    PEAK_BANDWIDTH = "peak_dram_bytes_per_s",
}

// Of an NPU's cores. A pipe's time is that of the core on which it is longest.
pub const CORE_TIME: &str = "core_time_ns";
pub const MEAN_CORE_TIME: &str = "mean_core_time_ns";
pub const CUBE_TIME: &str = "cube_time_ns";
pub const VECTOR_TIME: &str = "vector_time_ns";
pub const SCALAR_TIME: &str = "scalar_time_ns";
pub const LOAD_TIME: &str = "load_time_ns";
pub const FEED_TIME: &str = "cube_feed_time_ns";
pub const STORE_TIME: &str = "store_time_ns";
pub const CORE_INSTRUCTIONS: &str = "core_instructions";
pub const CUBE_OPERATIONS: &str = "cube_operations";
pub const VECTOR_OPERATIONS: &str = "vector_operations";
pub const MOVED_BYTES: &str = "main_memory_bytes";
pub const CUBE_FEED_RATE: &str = "cube_feed_bytes_per_s";
pub const VECTOR_FEED_RATE: &str = "vector_feed_bytes_per_s";
pub const CONFLICTS: &str = "bank_conflict_share";
pub const INSTRUCTION_MISSES: &str = "instruction_miss_share";
pub const RATED_CLOCK: &str = "rated_clock_hz";
/// 1 for a kernel that runs on vector cores alone, of which there are twice as many.
pub const VECTOR_ONLY: &str = "vector_cores_only";
pub const CORES: &str = "cores";
pub const THEORETICAL_TRANSFER: &str = "theoretical_transfer_ns";
pub const THEORETICAL_COMPUTE: &str = "theoretical_compute_ns";

/// Facts of a launch: they carry no noise, so one run is enough to judge them.
pub const EXACT: [&str; 6] = [LAUNCHES, BLOCKS, BLOCK_THREADS, REGISTERS, STATIC_SHARED, DYNAMIC_SHARED];

pub fn is_exact(metric: &str) -> bool {
    EXACT.contains(&metric)
}

/// Metrics of a whole workload, not of one kernel.
pub fn is_timeline(metric: &str) -> bool {
    [SPAN, IDLE_SHARE].contains(&metric)
}

/// Whether perfgate derives the metric itself, with no column or counter of that name.
pub fn is_built_in(metric: &str) -> bool {
    metric == DURATION || is_exact(metric) || is_timeline(metric) || COUNTERS.contains(&metric)
}

/// A vendor's own name for a counter, such as `dram__bytes_read.sum`.
pub fn is_vendors(metric: &str) -> bool {
    metric.contains("__")
}

pub fn needs_counters(metric: &str) -> bool {
    COUNTERS.contains(&metric) || is_vendors(metric)
}
