//! How many registers are alive at each instruction.

use rustc_hash::FxHashSet;

use super::facts::Facts;
use super::{Cost, Program};
use crate::device::{Device, Pipe};
use crate::program::{Block, Routine};
use crate::ptx::Bounds;
use crate::registers::Register;

const MAX_REGISTERS: u64 = 255;
/// The stack pointer, and the two that the device keeps.
const RESERVED_REGISTERS: u32 = 3;

/// ptxas reorders instructions to stay within the registers that full occupancy allows, if the peak exceeds those by no
/// more than this factor.
const MAX_REORDERING_GAIN: f64 = 1.5;

pub struct Pressure {
    /// The live registers, indexed by instruction id.
    alive: Vec<u32>,
    /// The most registers that are live at the start of a block. No reordering of instructions lowers it.
    carried: u32,
}

impl Pressure {
    pub fn analyse(program: &Program) -> Self {
        let mut alive = vec![0; program.instructions];
        let carried = program.routines.iter().map(|routine| measure(routine, &mut alive)).max().unwrap_or(0);
        Self { alive, carried }
    }

    /// Estimates the registers per thread and the spilled registers, for PTX that ptxas has not assembled.
    pub fn estimate(&self, bounds: Bounds, threads: u64, device: &Device) -> (u32, u32) {
        let resident =
            bounds.max_threads.unwrap_or(threads).saturating_mul(bounds.min_blocks.unwrap_or(1)).clamp(1, 1 << 20);
        let max = bounds
            .max_registers
            .unwrap_or(MAX_REGISTERS)
            .min(u64::from(device.limits.registers) / resident.next_multiple_of(128) / 8 * 8);
        let (peak, full) = (
            self.alive.iter().max().unwrap_or(&0) + RESERVED_REGISTERS,
            device.limits.registers / device.limits.warps / 32,
        );
        let fits_by_reordering =
            self.carried + RESERVED_REGISTERS <= full && f64::from(peak) <= MAX_REORDERING_GAIN * f64::from(full);
        let (needed, max) =
            (if fits_by_reordering { peak.min(full) } else { peak }, max.clamp(16, MAX_REGISTERS) as u32);
        // A kernel that may use all 255 registers is more likely to be reordered than to spill.
        let surely_needed = if u64::from(max) == MAX_REGISTERS { self.carried + RESERVED_REGISTERS } else { needed };
        (needed.min(max), surely_needed.saturating_sub(max))
    }

    /// ptxas reports how many words it spills but not where, so they are spread over the instructions with the most
    /// live registers.
    pub fn add_spills(&self, costs: &mut [Cost], [stored, loaded]: [f64; 2]) {
        let peak = self.alive.iter().max().copied().unwrap_or(0);
        let is_crowded = |alive: &&u32| f64::from(**alive) >= 0.8 * f64::from(peak);
        let crowded = self.alive.iter().filter(is_crowded).count() as f64;
        for (cost, _) in costs.iter_mut().zip(&self.alive).filter(|(_, alive)| is_crowded(alive)) {
            cost.spills = [stored / crowded, loaded / crowded];
            cost.instructions += (stored + loaded) / crowded;
            cost.uses[Pipe::L1 as usize] += (stored + loaded) / crowded;
        }
    }
}

/// Fills in `alive`, and returns the most registers that are live at the start of a block.
fn measure(routine: &Routine, alive: &mut [u32]) -> u32 {
    let facts = Facts::analyse(routine);
    let predicates: FxHashSet<_> = routine.predicates.iter().copied().collect();
    let takes_room = |register: &&Register| {
        !facts.is_operand(**register) && !facts.is_special(**register) && !predicates.contains(*register)
    };
    let words = |register: &Register| 1 + u32::from(register.is_wide());
    let mut at_entry = vec![FxHashSet::<Register>::default(); routine.blocks.len()];
    let mut walk = |block: &Block, at_entry: &[FxHashSet<Register>]| {
        let mut live: FxHashSet<_> =
            block.end.successors().into_iter().flat_map(|next| &at_entry[next]).copied().collect();
        let mut count: u32 = live.iter().map(words).sum();
        for instruction in block.instructions.iter().rev() {
            alive[instruction.id] = count;
            count -= instruction.writes.iter().filter(|target| live.remove(*target)).map(words).sum::<u32>();
            count += instruction
                .reads
                .iter()
                .filter(takes_room)
                .filter(|source| live.insert(**source))
                .map(words)
                .sum::<u32>();
        }
        live
    };
    let mut changed = true;
    while changed {
        changed = false;
        for (index, block) in routine.blocks.iter().enumerate().rev() {
            let live = walk(block, &at_entry);
            changed |= live.len() != at_entry[index].len();
            at_entry[index] = live;
        }
    }
    at_entry.iter().map(|live| live.iter().map(words).sum()).max().unwrap_or(0)
}
