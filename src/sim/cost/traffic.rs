//! How much of the launch's data crosses to DRAM, judged from the sample.

use super::Observed;
use crate::sim::device::Device;
use crate::sim::meter::{BufferUse, Count, LINE_BYTES, SECTOR_BYTES};
use crate::sim::registers::LANES;

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// With an empty L2 at the start, as Nsight Compute measures.
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// The part of those that is spread thinly over a buffer.
    pub scattered_bytes: f64,
    /// The share of these that a launch still moves when it follows another like it.
    pub miss_share: f64,
}

/// The share of `bytes` of data that L2 cannot keep.
fn lost_share(device: &Device, bytes: f64) -> f64 {
    ((bytes - device.l2.keeps_bytes) / (device.l2.loses_bytes - device.l2.keeps_bytes)).clamp(0.0, 1.0)
}

pub fn of(launch: &Observed) -> Traffic {
    let device = launch.device;
    let threads = launch.resident()
        * (launch.occupancy.warps_per_block * LANES as u64) as f64
        * f64::from(device.multiprocessors);
    let local_stores = launch.total[Count::LocalStoreSectors] * SECTOR_BYTES as f64;
    let local_footprint = (launch.stack_bytes * threads).min(local_stores);
    let mut traffic =
        Traffic { written_bytes: local_stores * lost_share(device, 1.25 * local_footprint), ..Traffic::default() };
    let mut footprint = local_footprint;
    for (buffer, &size) in launch.buffer_bytes.iter().enumerate() {
        let touched = |bytes: fn(&BufferUse) -> u64| {
            launch.blocks.iter().map(|(block, tally)| block.weight * bytes(&tally.buffers[buffer]) as f64).sum::<f64>()
        };
        let (read, written) = (touched(|used| used.read_bytes), touched(|used| used.written_bytes));
        // Blocks share data, so what the sample suggests can be far more than there is.
        let distinct = read.max(written).min(size);
        let swept = swept_bytes(launch, buffer);
        let most = swept.unwrap_or(f64::INFINITY).max(size);
        let moved = |bytes: f64| bytes.min(size) + (bytes.min(most) - size).max(0.0) * lost_share(device, distinct);
        let uses_half_lines = read.max(written) < 0.6 * touched(|used| used.fresh_lines) * LINE_BYTES as f64;
        if swept.is_none() && uses_half_lines {
            traffic.scattered_bytes += moved(read) + moved(written);
        }
        footprint += distinct;
        traffic.read_bytes += moved(read);
        traffic.written_bytes += moved(written);
    }
    Traffic { miss_share: lost_share(device, footprint), ..traffic }
}

/// How far the blocks move through a buffer in all. What they share between two passes is still in L2.
/// Absent where each block ranges over much of the buffer by itself.
fn swept_bytes(launch: &Observed, buffer: usize) -> Option<f64> {
    let lines = |at: usize| launch.blocks[at].1.buffers[buffer].lines;
    let widest = (0..launch.blocks.len()).filter_map(lines).map(|(first, last)| last - first).max()?;
    let is_tiled = launch.grid[1] > 1 || launch.grid[2] > 1;
    if is_tiled {
        // Tiles share rows and columns with the other blocks of their wave.
        return Some(0.0);
    }
    let follows = |at: &usize| launch.blocks[*at].0.index[0] == launch.blocks[at - 1].0.index[0] + 1;
    let mut steps: Vec<_> = (1..launch.blocks.len())
        .filter(follows)
        .filter_map(|at| Some(lines(at)?.0.abs_diff(lines(at - 1)?.0) as f64))
        .collect();
    let is_narrow = ((widest * LINE_BYTES) as f64) < launch.device.l2.keeps_bytes / 4.0;
    crate::stats::median(&mut steps).filter(|_| is_narrow).map(|step| step * LINE_BYTES as f64 * launch.grid_blocks())
}
