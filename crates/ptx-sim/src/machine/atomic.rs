//! Carries out a warp's atomic operations, lane after lane.

use super::access::{Access, Part, Region};
use super::refusal::Refused;
use super::{Peers, Stop, transfer};
use crate::address::{self, Space};
use crate::memory::Reduction;
use crate::meter::Direction;
use crate::ops::{Atomic, Operation, Place};
use crate::program::Instruction;
use crate::registers::{LANES, Lanes, Mask, Register, Registers, lanes};

pub fn update(
    access: &mut Access,
    atomic: &Atomic,
    at: &Instruction,
    registers: &mut Registers,
    mask: Mask,
) -> Result<(), Stop> {
    let whole = &atomic.transfer;
    transfer::count(
        access,
        at,
        Direction::Atomic { is_float: whole.element.format().is_some() },
        whole,
        None,
        registers,
        mask,
    );
    let bytes = whole.bytes() / whole.values.len();
    let mut found = [[0; LANES]; 8];
    for (index, (operand, olds)) in atomic.operands.iter().zip(&mut found).enumerate() {
        let place = Place { offset: whole.place.offset.wrapping_add((index * bytes) as u64), ..whole.place };
        let operands = [registers.read(*operand), registers.read(atomic.replacement)];
        let mut left = mask;
        while let Some(lane) = lanes(left).next() {
            match access.part(place, registers, left, bytes as u32) {
                Some(Part { region: Region::Constant, .. }) | None => {
                    let address = place.address(registers, lane);
                    access.refuse(Refused { lane, address, bytes, verb: "updates", line: at.line })?;
                    left &= !(1 << lane);
                }
                Some(part) => {
                    update_part(access, atomic, &part, &operands, olds)?;
                    left &= !part.mask;
                }
            }
        }
    }
    for (result, olds) in whole.values.iter().zip(&found) {
        registers.write(*result, mask, olds);
    }
    Ok(())
}

fn update_part(
    access: &mut Access,
    atomic: &Atomic,
    part: &Part,
    [operands, replacements]: &[Lanes<u64>; 2],
    olds: &mut Lanes<u64>,
) -> Result<(), Stop> {
    let (update, machine) = (atomic.update, &mut *access.machine);
    match part.region {
        Region::Global { buffer, start } if matches!(machine.peers, Peers::Parallel) => {
            let used = machine.output.overlay.use_of(buffer);
            let compares = update.operation == Operation::CompareAndSwap;
            if atomic.is_result_used || compares || used.is_read || !used.written.is_empty() {
                return Err(Stop::Communicates);
            }
            used.is_reduced = true;
            let reduction = |lane: usize| Reduction {
                buffer: buffer as u32,
                offset: start + part.offsets[lane] as usize,
                operand: operands[lane],
                update,
            };
            machine.output.overlay.reductions.extend(lanes(part.mask).map(reduction));
            return Ok(());
        }
        Region::Global { buffer, start } => {
            let (overlay, content) = (&mut machine.output.overlay, &access.memory.buffers[buffer].content);
            overlay.use_of(buffer).is_read = true;
            let is_counter = part.mask.is_power_of_two() && atomic.transfer.values[0] != Register::SINK;
            for lane in lanes(part.mask) {
                let offset = start + part.offsets[lane] as usize;
                let bytes = overlay.edit(content, buffer, offset, update.of.total_bits() as usize / 8);
                olds[lane] = update.apply_to(bytes, operands[lane], replacements[lane], Space::Global);
                if let Peers::Sampled(skipped) = &mut machine.peers
                    && is_counter
                    && (update.is_integer_sum() || update.operation == Operation::Increment)
                {
                    let step = if update.is_integer_sum() { u64::from(operands[lane] as u32) } else { 1 };
                    olds[lane] = skipped.counter(address::of_buffer(buffer) + offset as u64, olds[lane], step);
                    let new = update.apply(olds[lane], operands[lane], 0, Space::Global);
                    bytes.copy_from_slice(&new.to_le_bytes()[..bytes.len()]);
                }
            }
        }
        region => {
            let stored = if let Region::Shared = region { &mut access.block.shared } else { &mut access.stack.bytes };
            for lane in lanes(part.mask) {
                let bytes = &mut stored[part.offsets[lane] as usize..];
                olds[lane] = update.apply_to(bytes, operands[lane], replacements[lane], Space::Shared);
            }
        }
    }
    // An operation whose result is unused waits for nothing, so its digest must never repeat.
    let fresh = if atomic.is_result_used { 0 } else { access.machine.output.instructions };
    access.poll(part, lanes(part.mask).map(|lane| olds[lane] ^ fresh))
}
