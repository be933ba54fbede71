//! The launch's counters, under the names that Nsight Compute's have in perfgate.

use super::Observed;
use super::time::{Bounds, mixed};
use super::traffic::Traffic;
use crate::metric::*;
use crate::sim::device::{Pipe, SCHEDULERS};
use crate::sim::meter::{BlockTally, Count, Time};
use crate::sim::registers::LANES;

const COUNTED: [(&str, Count); 16] = [
    (INSTRUCTIONS, Count::Instructions),
    (GLOBAL_LOAD_REQUESTS, Count::LoadRequests),
    (GLOBAL_LOAD_SECTORS, Count::LoadSectors),
    (GLOBAL_STORE_REQUESTS, Count::StoreRequests),
    (GLOBAL_STORE_SECTORS, Count::StoreSectors),
    (GLOBAL_SECTORS, Count::GlobalSectors),
    (IDEAL_GLOBAL_SECTORS, Count::IdealGlobalSectors),
    (LOCAL_LOAD_SECTORS, Count::LocalLoadSectors),
    (LOCAL_STORE_SECTORS, Count::LocalStoreSectors),
    (SHARED_LOAD_WAVEFRONTS, Count::SharedLoadWavefronts),
    (SHARED_STORE_WAVEFRONTS, Count::SharedStoreWavefronts),
    (SHARED_WAVEFRONTS, Count::SharedWavefronts),
    (IDEAL_SHARED_WAVEFRONTS, Count::IdealSharedWavefronts),
    (FP32_FLOPS, Count::Fp32Flops),
    (FP64_FLOPS, Count::Fp64Flops),
    (TENSOR_FLOPS, Count::TensorFlops),
];

const PIPES: [(&str, Pipe); 6] = [
    (FMA_PIPE, Pipe::Fp32),
    (ALU_PIPE, Pipe::Integer),
    (FP64_PIPE, Pipe::Fp64),
    (SPECIAL_PIPE, Pipe::Special),
    (TENSOR_PIPE, Pipe::Tensor),
    (L1_THROUGHPUT, Pipe::L1),
];

/// `cycles` is the whole launch's. A ratio of nothing to nothing is left out.
pub fn of(launch: &Observed, traffic: &Traffic, bounds: &Bounds, cycles: f64) -> Vec<(&'static str, f64)> {
    let (device, total, occupancy) = (launch.device, &launch.total, &launch.occupancy);
    let (multiprocessors, clock_hz) = (f64::from(device.multiprocessors), device.clock_mhz * 1e6);
    let of_pipe = |pipe: Pipe| total[pipe] * device.speed(pipe).cycles / multiprocessors / cycles;
    let peak_flops = |pipe: Pipe| 2.0 * LANES as f64 / device.speed(pipe).cycles * multiprocessors * clock_hz;
    let issue = total[Count::Instructions] / SCHEDULERS / multiprocessors / cycles;
    let compute = Pipe::ARITHMETIC.into_iter().map(of_pipe).fold(issue, f64::max);
    let dram_bytes = traffic.read_bytes + traffic.written_bytes;
    let dram = dram_bytes * traffic.miss_share / device.dram.peak_bytes_per_ns * device.cycles_per_ns() / cycles;
    let l2 = (bounds.l2 * (launch.grid_blocks() / multiprocessors).min(1.0)).max(bounds.atomics) / cycles;
    let mut counters = vec![
        (MULTIPROCESSORS, multiprocessors),
        (WAVES, launch.grid_blocks() / multiprocessors / occupancy.blocks() as f64),
        (
            THEORETICAL_OCCUPANCY,
            (occupancy.blocks() * occupancy.warps_per_block) as f64 / f64::from(device.limits.warps),
        ),
        (BLOCKS_BY_REGISTERS, occupancy.by_registers as f64),
        (BLOCKS_BY_SHARED, occupancy.by_shared_memory as f64),
        (BLOCKS_BY_WARPS, occupancy.by_warps as f64),
        (BLOCKS_BY_SLOTS, occupancy.by_slots as f64),
        (CYCLES, cycles.round()),
        (CLOCK, clock_hz),
        (MEMORY_THROUGHPUT, dram.max(l2).max(of_pipe(Pipe::L1))),
        (COMPUTE_THROUGHPUT, compute),
        (DRAM_THROUGHPUT, dram),
        (L2_THROUGHPUT, l2),
        (DRAM_BYTES, dram_bytes.round()),
        (ACTIVE_THREADS, total[Count::LaneInstructions] / total[Count::Instructions]),
        (FUSED, total[Count::FusedInstructions] / total[Count::FloatInstructions]),
        (FP64_OF_PEAK, total[Count::Fp64Flops] / peak_flops(Pipe::Fp64) * clock_hz / cycles),
        (PEAK_FP32, peak_flops(Pipe::Fp32)),
        (PEAK_FP64, peak_flops(Pipe::Fp64)),
        (PEAK_BANDWIDTH, device.dram.peak_bytes_per_ns * 1e9),
        (SAMPLED_BLOCKS, launch.blocks.len() as f64),
    ];
    counters.extend(COUNTED.map(|(name, count)| (name, total[count].round())));
    counters.extend(PIPES.map(|(name, pipe)| (name, of_pipe(pipe))));
    counters.extend(schedulers(launch, traffic, bounds));
    counters.retain(|(_, value)| value.is_finite());
    counters
}

/// Where a warp's cycles go: first what it would wait for by itself, and the rest to the resources that it shares.
fn schedulers(launch: &Observed, traffic: &Traffic, bounds: &Bounds) -> [(&'static str, f64); 11] {
    let (device, instructions) = (launch.device, launch.total[Count::Instructions]);
    let sum = |time: fn(&BlockTally) -> Time| {
        launch.blocks.iter().fold(Time::default(), |sum, (block, tally)| sum + time(tally).scaled(block.weight))
    };
    let (lifetimes, barriers) = (sum(|tally| tally.lifetimes), sum(|tally| tally.barrier_waits));
    let busy_multiprocessors = launch.grid_blocks().min(device.multiprocessors.into());
    let slots = bounds.all * SCHEDULERS * busy_multiprocessors;
    let resident_blocks = (launch.grid_blocks() / busy_multiprocessors).min(launch.resident());
    let alive_share = mixed(lifetimes, traffic)
        / mixed(sum(|tally| tally.duration), traffic)
        / launch.occupancy.warps_per_block as f64;
    let active_warps = resident_blocks * launch.occupancy.warps_per_block as f64 * alive_share / SCHEDULERS;
    let warp_cycles = active_warps * slots / instructions;

    // Whatever slows the working warps keeps the others at the barrier as much longer.
    let at_barriers = warp_cycles * mixed(barriers, traffic) / mixed(lifetimes, traffic);
    let working = (lifetimes - barriers).scaled(1.0 / instructions);
    let (on_chip, in_registers) = (working.0[Time::WITH_FREE_GLOBAL_MEMORY], working.0[Time::WITH_FREE_MEMORY]);
    let queueing = (warp_cycles - at_barriers - mixed(working, traffic)).max(0.0);
    let demands = [bounds.compute, bounds.l1, bounds.l2.max(bounds.dram).max(bounds.atomics)]
        .map(|cycles| cycles * cycles * cycles);
    let [for_compute, for_l1, for_memory] = demands.map(|demand| queueing * demand / demands.iter().sum::<f64>());
    let issue = instructions / slots;
    let not_selected = for_compute * (issue * bounds.all / bounds.compute).min(1.0);
    [
        (OCCUPANCY, active_warps * SCHEDULERS / f64::from(device.limits.warps)),
        (ISSUE, issue),
        (ACTIVE_WARPS, active_warps),
        (ELIGIBLE_WARPS, issue * (1.0 + not_selected)),
        (WARP_CYCLES, warp_cycles),
        (STALL_BARRIER, at_barriers),
        (STALL_LONG_SCOREBOARD, (mixed(working, traffic) - on_chip).max(0.0) + for_memory),
        (STALL_SHORT_SCOREBOARD, (on_chip - in_registers).max(0.0)),
        (STALL_WAIT, (in_registers - 1.0).max(0.0)),
        (STALL_MIO, for_l1),
        (STALL_MATH, for_compute - not_selected),
    ]
}
