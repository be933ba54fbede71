//! How many blocks share a multiprocessor, by the rules of NVIDIA's occupancy calculator.

use crate::device::{Device, SCHEDULERS};
use crate::meter::L1;
use crate::registers::LANES;

const REGISTER_ALLOCATION_UNIT: u64 = 256;
const SHARED_ALLOCATION_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    pub warps_per_block: u64,
    pub by_registers: u64,
    pub by_shared_memory: u64,
    pub by_warps: u64,
    pub by_slots: u64,
    /// A block's shared memory, including what the device reserves.
    shared_bytes: u64,
}

impl Occupancy {
    pub fn new(device: &Device, threads: u64, registers: u32, shared_bytes: u64) -> Self {
        let (limits, warps_per_block) = (&device.limits, threads.div_ceil(LANES as u64));
        let of_warp = (u64::from(registers.max(1)) * LANES as u64).next_multiple_of(REGISTER_ALLOCATION_UNIT);
        let schedulers = SCHEDULERS as u64;
        let shared_bytes =
            (shared_bytes + u64::from(limits.shared_bytes_reserved)).next_multiple_of(SHARED_ALLOCATION_BYTES);
        Self {
            warps_per_block,
            by_registers: u64::from(limits.registers) / schedulers / of_warp * schedulers / warps_per_block,
            by_shared_memory: u64::from(limits.shared_bytes) / shared_bytes.max(1),
            by_warps: u64::from(limits.warps) / warps_per_block,
            by_slots: limits.blocks.into(),
            shared_bytes,
        }
    }

    pub fn blocks(&self) -> u64 {
        self.by_registers.min(self.by_shared_memory).min(self.by_warps).min(self.by_slots)
    }

    /// The number of blocks that are resident on the fullest multiprocessor.
    pub fn resident(&self, device: &Device, grid_blocks: f64) -> f64 {
        (grid_blocks / f64::from(device.multiprocessors)).ceil().min(self.blocks() as f64)
    }

    /// The part of L1 that shared memory leaves for caching.
    pub fn l1(&self, device: &Device, grid_blocks: f64) -> L1 {
        L1 {
            bytes: u64::from(device.limits.l1_bytes).saturating_sub(self.blocks() * self.shared_bytes),
            resident_blocks: self.resident(device, grid_blocks) as u64,
            is_warm: grid_blocks >= 4.0 * f64::from(device.multiprocessors),
        }
    }
}
