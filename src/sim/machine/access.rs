//! Carries out a warp's loads, stores, atomics and copies.

use std::array::from_fn;

use super::{Machine, triple};
use crate::model::words;
use crate::sim::Fault;
use crate::sim::address::Space;
use crate::sim::meter::{Direction, Request};
use crate::sim::ops::{Action, AsyncCopy, Atomic, Place, Thread, Transfer};
use crate::sim::program::Instruction;
use crate::sim::registers::{LANES, Lanes, Mask, Registers, lanes, mask_of};

pub struct Access<'a, 'm> {
    pub machine: &'a mut Machine<'m>,
    pub warp: usize,
    pub stacks: &'a mut Lanes<Vec<u8>>,
    /// It read something that another thread may be about to change.
    pub has_polled: bool,
}

/// An access that memory refused.
struct Refused {
    lane: usize,
    address: u64,
    bytes: usize,
    verb: &'static str,
}

/// Calls a method that is generic over the size of the access, which lets its copies be inlined.
macro_rules! sized {
    ($bytes:expr, $self:ident.$method:ident$arguments:tt) => {
        match $bytes {
            1 => $self.$method::<1>$arguments,
            2 => $self.$method::<2>$arguments,
            4 => $self.$method::<4>$arguments,
            8 => $self.$method::<8>$arguments,
            16 => $self.$method::<16>$arguments,
            _ => $self.$method::<32>$arguments,
        }
    };
}

fn addresses(place: Place, registers: &Registers) -> Lanes<u64> {
    let own = registers.read::<u64>(place.base).map(|base| base.wrapping_add(place.offset));
    match place.space {
        None | Some(Space::Global) => own,
        Some(space) => own.map(|address| space.generic(address)),
    }
}

/// The lanes of each space that the addresses lie in.
fn by_space(place: Place, addresses: &Lanes<u64>, mut mask: Mask) -> impl Iterator<Item = (Space, Mask)> {
    std::iter::from_fn(move || {
        let space = place.space.unwrap_or(Space::of(addresses[lanes(mask).next()?]));
        let part =
            if place.space.is_some() { mask } else { mask & mask_of(|lane| Space::of(addresses[lane]) == space) };
        mask &= !part;
        Some((space, part))
    })
}

#[inline(always)]
fn element<const BYTES: usize>(bytes: &[u8; BYTES], start: usize, size: usize) -> u64 {
    let from = |size: usize| bytes[start..start + size].iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    match size.min(BYTES) {
        4 => from(4),
        size => from(size),
    }
}

impl Access<'_, '_> {
    pub fn perform(
        &mut self,
        action: &Action,
        instruction: &Instruction,
        registers: &mut Registers,
        mask: Mask,
    ) -> Result<(), Fault> {
        let id = instruction.id;
        let done = match action {
            Action::Load(load) => sized!(load.bytes(), self.load(load, id, registers, mask & load.lanes)),
            Action::Store(store) => sized!(store.bytes(), self.store(store, id, registers, mask & store.lanes)),
            Action::Atomic(atomic) => self.atomic(atomic, id, registers, mask),
            Action::Copy(copy) => self.copy(copy, id, registers, mask),
            Action::Sequence(steps) => {
                return steps.iter().try_for_each(|step| self.perform(step, instruction, registers, mask));
            }
            other => {
                match other {
                    Action::Compute(compute) => compute(registers, mask),
                    Action::CommitCopies => self.machine.meter.timer(self.warp).commit_copies(),
                    Action::AwaitCopies(pending) => self.machine.meter.timer(self.warp).await_copies(*pending),
                    _ => {}
                }
                Ok(())
            }
        };
        done.map_err(|refused| Fault::at(instruction.line, self.explain(&refused)))
    }

    fn explain(&self, &Refused { lane, address, bytes, verb }: &Refused) -> String {
        let thread = Thread { number: (self.warp * LANES + lane) as u32, ..self.machine.thread };
        format!(
            "invalid access: thread {} of block {} {verb} {} {}",
            triple(thread.index()),
            triple(thread.block_index),
            words::count(bytes, "byte"),
            self.machine.memory.explain(&self.stacks[lane], address, bytes)
        )
    }

    #[inline(always)]
    fn read(&self, lane: usize, space: Space, address: u64, out: &mut [u8]) -> Result<(), Refused> {
        let is_aligned = address & (out.len() as u64 - 1) == 0;
        match is_aligned && self.machine.memory.read(&self.stacks[lane], space, address, out).is_some() {
            true => Ok(()),
            false => Err(Refused { lane, address, bytes: out.len(), verb: "reads" }),
        }
    }

    #[inline(always)]
    fn write(&mut self, lane: usize, space: Space, address: u64, bytes: &[u8]) -> Result<(), Refused> {
        let is_aligned = address & (bytes.len() as u64 - 1) == 0;
        match is_aligned && self.machine.memory.write(&mut self.stacks[lane], space, address, bytes).is_some() {
            true => Ok(()),
            false => Err(Refused { lane, address, bytes: bytes.len(), verb: "writes" }),
        }
    }

    fn count(
        &mut self,
        id: usize,
        direction: Direction,
        transfer: &Transfer,
        part: (Space, Mask),
        addresses: &Lanes<u64>,
    ) {
        if !transfer.is_parameter {
            let Transfer { bypasses_l1, is_read_only, is_matrix, .. } = *transfer;
            let ((space, mask), bytes) = (part, transfer.bytes());
            self.machine.meter.count(
                self.warp,
                id,
                Request { direction, space, addresses, mask, bytes, bypasses_l1, is_read_only, is_matrix },
            );
        }
    }

    fn load<const BYTES: usize>(
        &mut self,
        load: &Transfer,
        id: usize,
        registers: &mut Registers,
        mask: Mask,
    ) -> Result<(), Refused> {
        let (addresses, mut data) = (addresses(load.place, registers), [[0; BYTES]; LANES]);
        for (space, part) in by_space(load.place, &addresses, mask) {
            let first = part.trailing_zeros() as usize;
            if space != Space::Local && part == mask && addresses.iter().all(|address| *address == addresses[first]) {
                self.read(first, space, addresses[first], &mut data[first])?;
                data = [data[first]; LANES];
            } else {
                lanes(part).try_for_each(|lane| self.read(lane, space, addresses[lane], &mut data[lane]))?;
            }
            self.count(id, Direction::Load, load, (space, part), &addresses);
        }
        let size = BYTES / load.values.len();
        for (at, register) in load.values.iter().enumerate() {
            let values: Lanes<u64> = from_fn(|lane| element(&data[lane], at * size, size));
            let values = if load.element.is_signed() { values.map(|bits| load.element.extend(bits)) } else { values };
            registers.write(*register, mask, &values);
        }
        self.has_polled |= load.is_volatile;
        Ok(())
    }

    fn store<const BYTES: usize>(
        &mut self,
        store: &Transfer,
        id: usize,
        registers: &Registers,
        mask: Mask,
    ) -> Result<(), Refused> {
        let (addresses, mut data) = (addresses(store.place, registers), [[0; BYTES]; LANES]);
        let size = BYTES / store.values.len();
        for (at, register) in store.values.iter().enumerate() {
            for (bytes, bits) in data.iter_mut().zip(registers.read::<u64>(*register)) {
                bytes[at * size..][..size].iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte = new);
            }
        }
        for (space, part) in by_space(store.place, &addresses, mask) {
            lanes(part).try_for_each(|lane| self.write(lane, space, addresses[lane], &data[lane]))?;
            self.count(id, Direction::Store, store, (space, part), &addresses);
        }
        Ok(())
    }

    fn atomic(&mut self, atomic: &Atomic, id: usize, registers: &mut Registers, mask: Mask) -> Result<(), Refused> {
        let transfer = &atomic.transfer;
        let (addresses, size) = (addresses(transfer.place, registers), transfer.bytes() / transfer.values.len());
        let replacements = registers.read::<u64>(atomic.replacement);
        for (space, part) in by_space(transfer.place, &addresses, mask) {
            for (at, (result, operand)) in transfer.values.iter().zip(&atomic.operands).enumerate() {
                let (operands, mut olds) = (registers.read::<u64>(*operand), [[0; 8]; LANES]);
                for lane in lanes(part) {
                    let address = addresses[lane].wrapping_add((at * size) as u64);
                    self.read(lane, space, address, &mut olds[lane][..size])?;
                    let new =
                        (atomic.update)(u64::from_le_bytes(olds[lane]), operands[lane], replacements[lane], space);
                    self.write(lane, space, address, &new.to_le_bytes()[..size])?;
                }
                registers.write(*result, part, &olds.map(u64::from_le_bytes));
            }
            let direction = Direction::Atomic { is_float: transfer.element.format().is_some() };
            self.count(id, direction, transfer, (space, part), &addresses);
        }
        self.has_polled = true;
        Ok(())
    }

    /// Done at once: a correct kernel cannot tell, and the meter still times it as pending.
    fn copy(&mut self, copy: &AsyncCopy, id: usize, registers: &Registers, mask: Mask) -> Result<(), Refused> {
        let (from, to, bytes) = (addresses(copy.from, registers), addresses(copy.to, registers), copy.bytes);
        let lengths = copy.source_bytes.map_or([u32::MAX; LANES], |register| registers.read(register));
        let reading =
            mask & mask_of(|lane| lengths[lane] > 0) & !copy.ignores_source.map_or(0, |skip| registers.holds(skip));
        for lane in lanes(mask) {
            let mut data = [0; 16];
            match lengths[lane] as usize {
                _ if reading >> lane & 1 == 0 => {}
                length if length >= bytes => self.read(lane, Space::Global, from[lane], &mut data[..bytes])?,
                length => (0..length).try_for_each(|at| {
                    self.read(lane, Space::Global, from[lane].wrapping_add(at as u64), &mut data[at..=at])
                })?,
            }
            self.write(lane, Space::Shared, to[lane], &data[..bytes])?;
        }
        let (direction, bypasses_l1) = (Direction::Copy, copy.bypasses_l1);
        for (space, addresses, mask) in [(Space::Global, &from, reading), (Space::Shared, &to, mask)] {
            let request =
                Request { direction, space, addresses, mask, bytes, bypasses_l1, is_read_only: true, is_matrix: false };
            self.machine.meter.count(self.warp, id, request);
        }
        Ok(())
    }
}
