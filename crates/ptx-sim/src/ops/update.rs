//! What an atomic operation makes of the value that it finds.

use super::float::{flush_single, flushed, pick};
use crate::address::Space;
use crate::number::{F32, F64, Rounding, Type};
use crate::registers::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
}

impl Operation {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "add" => Self::Add,
            "min" => Self::Min,
            "max" => Self::Max,
            "inc" => Self::Increment,
            "dec" => Self::Decrement,
            "and" => Self::And,
            "or" => Self::Or,
            "xor" => Self::Xor,
            "exch" => Self::Exchange,
            "cas" => Self::CompareAndSwap,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Update {
    pub operation: Operation,
    pub of: Type,
}

impl Update {
    pub fn is_integer_sum(self) -> bool {
        self.operation == Operation::Add && self.of.format().is_none()
    }

    /// Updates the value at the start of `bytes`, and returns the old one.
    #[inline(always)]
    pub fn apply_to(self, bytes: &mut [u8], operand: u64, replacement: u64, space: Space) -> u64 {
        if self.of.total_bits() == 32
            && let Some(word) = bytes.first_chunk_mut()
        {
            let old = u32::from_le_bytes(*word).into();
            *word = (self.apply(old, operand, replacement, space) as u32).to_le_bytes();
            return old;
        }
        let (size, mut old) = (self.of.total_bits() as usize / 8, [0; 8]);
        old[..size].copy_from_slice(&bytes[..size]);
        let old = u64::from_le_bytes(old);
        bytes[..size].copy_from_slice(&self.apply(old, operand, replacement, space).to_le_bytes()[..size]);
        old
    }

    #[inline(always)]
    pub fn apply(self, old: u64, operand: u64, replacement: u64, space: Space) -> u64 {
        let of = self.of;
        let chosen = |takes_new: bool, new| if takes_new { new } else { old };
        match (self.operation, of.format()) {
            (Operation::Add, None) => old.wrapping_add(operand),
            (Operation::Add, Some(F32)) => {
                // Global memory's adder has no subnormals.
                let flush = |value| flush_single(value, if space == Space::Global { f32::MIN_POSITIVE } else { 0.0 });
                flush(flush(f32::from_raw(old)) + flush(f32::from_raw(operand))).to_raw()
            }
            (Operation::Add, Some(F64)) => (f64::from_raw(old) + f64::from_raw(operand)).to_raw(),
            (Operation::Add | Operation::Min | Operation::Max, Some(format)) => {
                let read = |bits| flushed(format, bits, format == F32 && space == Space::Global);
                of.each_element([old, operand], |[a, b]| {
                    let result = match self.operation {
                        Operation::Add => read(a) + read(b),
                        operation => pick(read(a), read(b), operation == Operation::Max),
                    };
                    format.encode(result, Rounding::Nearest)
                })
            }
            (Operation::Min, None) => chosen(of.value(operand) < of.value(old), operand),
            (Operation::Max, None) => chosen(of.value(operand) > of.value(old), operand),
            (Operation::Increment, _) if of.cut(old) >= of.cut(operand) => 0,
            (Operation::Increment, _) => old.wrapping_add(1),
            (Operation::Decrement, _) => of.cut(old).wrapping_sub(1).min(of.cut(operand)),
            (Operation::And, _) => old & operand,
            (Operation::Or, _) => old | operand,
            (Operation::Xor, _) => old ^ operand,
            (Operation::Exchange, _) => operand,
            (Operation::CompareAndSwap, _) => chosen(of.cut(old ^ operand) == 0, replacement),
        }
    }
}
