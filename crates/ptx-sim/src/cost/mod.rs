//! Extends the tallies of the sampled blocks to the whole launch's counters and modelled time.

mod counters;
mod occupancy;
mod time;
mod traffic;

pub use self::occupancy::Occupancy;
use super::Counter;
use super::device::Device;
use super::memory::Memory;
use super::meter::{BlockTally, Count, Counts};
use super::sample::Sampled;

pub struct Observed<'a> {
    pub device: &'a Device,
    pub grid: [u32; 3],
    pub occupancy: Occupancy,
    /// The size of one thread's stack.
    pub stack_bytes: f64,
    pub memory: &'a Memory,
    pub blocks: Vec<(Sampled, BlockTally)>,
    /// The counts, extrapolated to the whole grid.
    pub total: Counts,
    pub max_atomics_per_line: f64,
}

impl Observed<'_> {
    fn grid_blocks(&self) -> f64 {
        self.grid.into_iter().map(f64::from).product()
    }

    fn resident(&self) -> f64 {
        self.occupancy.resident(self.device, self.grid_blocks())
    }

    fn waves(&self) -> f64 {
        (self.grid_blocks() / f64::from(self.device.multiprocessors)).ceil() / self.resident()
    }

    /// The blocks whose own time can bound the launch's. If blocks take their work from a queue, the first is left out:
    /// on the device they share the work, but here the first runs alone and takes all of it.
    fn own_blocks(&self) -> &[(Sampled, BlockTally)] {
        let Some(((_, first), rest)) = self.blocks.split_first() else { return &[] };
        let leads = |count: Count| {
            rest.iter().all(|(_, other)| first.counts[count] > 4.0 * other.counts[count] && other.counts[count] > 0.0)
        };
        if !rest.is_empty() && leads(Count::L2AtomicSectors) && leads(Count::Instructions) {
            rest
        } else {
            &self.blocks
        }
    }

    /// The duration in nanoseconds, and the counters.
    pub fn model(&self) -> (f64, Vec<(Counter, f64)>) {
        let traffic = traffic::estimate(self);
        let bounds = time::bounds(self, &traffic);
        let duration_ns = bounds.all / self.device.cycles_per_ns() + self.device.launch.overhead_ns;
        (duration_ns, counters::derive(self, &traffic, &bounds, duration_ns * self.device.cycles_per_ns()))
    }
}
