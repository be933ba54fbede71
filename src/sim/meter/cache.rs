//! Which lines the running block has in L1, and which the sample has touched at all.

use rustc_hash::FxHashMap;

use super::coalescing::{LINE_BYTES, SECTOR_BYTES};
use super::counts::BufferUse;
use crate::sim::address;

/// Beyond a gigabyte of data, the record starts afresh. Nothing that old is in any cache.
const MOST_LINES: usize = 1 << 23;

#[derive(Clone, Copy, Default)]
struct Line {
    /// When it was last used, counted in lines brought into L1.
    used_at: u64,
    in_l1: u8,
    read: u8,
    written: u8,
}

#[derive(Default)]
pub struct Cache {
    lines: FxHashMap<u64, Line>,
    /// The block's share of L1, in lines.
    capacity: u64,
    allocations: u64,
    pub buffers: Vec<BufferUse>,
}

impl Cache {
    pub fn new(bytes: u64, buffers: usize) -> Self {
        Self { capacity: (bytes / LINE_BYTES).max(1), buffers: vec![BufferUse::default(); buffers], ..Self::default() }
    }

    /// Neighbouring blocks run on different multiprocessors, so each starts with an empty L1.
    pub fn start_block(&mut self) {
        self.allocations += self.capacity;
        self.buffers.fill(BufferUse::default());
    }

    /// Returns the sectors that L1 lacked.
    pub fn touch(&mut self, number: u64, sectors: u8, [reads, writes]: [bool; 2], uses_l1: bool) -> u8 {
        if self.lines.len() >= MOST_LINES {
            self.lines.clear();
        }
        let line = self.lines.entry(number).or_default();
        let held = if uses_l1 && self.allocations - line.used_at < self.capacity { line.in_l1 } else { 0 };
        if uses_l1 {
            self.allocations += u64::from(held == 0);
            (line.used_at, line.in_l1) = (self.allocations, held | sectors);
        }
        if let Some(buffer) = self.buffers.get_mut(address::in_buffer(number * LINE_BYTES).0) {
            // DRAM is read two sectors at a time.
            let pairs = sectors | (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1;
            let (read, written) = (if reads { pairs } else { 0 }, if writes { sectors } else { 0 });
            buffer.read_bytes += (u64::from((read & !(line.read | line.written)).count_ones()) * SECTOR_BYTES) as f64;
            buffer.written_bytes += (u64::from((written & !line.written).count_ones()) * SECTOR_BYTES) as f64;
            (line.read, line.written) = (line.read | read, line.written | written);
            buffer.lines =
                Some(buffer.lines.map_or((number, number), |(first, last)| (first.min(number), last.max(number))));
        }
        sectors & !held
    }
}
