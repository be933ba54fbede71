//! Carries out a warp's loads, stores, atomics and copies.

use super::{Machine, triple};
use crate::Fault;
use crate::address::Space;
use crate::meter::{Direction, Request};
use crate::ops::{Action, AsyncCopy, Atomic, Place, Thread, Transfer};
use crate::program::Instruction;
use crate::registers::{LANES, Lanes, Mask, Register, Registers, lanes, mask_of, per_lane};
use crate::spans::Spans;
use crate::text;

pub struct Access<'a, 'm> {
    pub machine: &'a mut Machine<'m>,
    pub warp: usize,
    pub stacks: &'a mut Lanes<Vec<u8>>,
    /// Whether the warp read something that another thread may be about to change.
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

#[inline(always)]
fn addresses(place: Place, registers: &Registers) -> Lanes<u64> {
    let bases = registers.read::<u64>(place.base);
    match place.space {
        None | Some(Space::Global) => per_lane(|lane| bases[lane].wrapping_add(place.offset)),
        Some(space) => per_lane(|lane| space.generic(bases[lane].wrapping_add(place.offset))),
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

/// Reads `SIZE` bytes at `start`.
#[inline(always)]
fn element<const SIZE: usize>(bytes: &[u8], start: usize) -> u64 {
    let mut word = [0; 8];
    word[..SIZE].copy_from_slice(&bytes[start..start + SIZE]);
    u64::from_le_bytes(word)
}

#[inline(always)]
fn set_element<const SIZE: usize>(bytes: &mut [u8], start: usize, bits: u64) {
    bytes[start..start + SIZE].copy_from_slice(&bits.to_le_bytes()[..SIZE]);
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
                    Action::Fence => self.machine.completion.fence(),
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
            text::count(bytes, "byte"),
            self.machine.memory.explain(&self.stacks[lane], address, bytes)
        )
    }

    #[inline(always)]
    fn read(&self, lane: usize, space: Space, address: u64, out: &mut [u8]) -> Result<(), Refused> {
        let is_aligned = address & (out.len() as u64 - 1) == 0;
        if is_aligned && self.machine.memory.read(&self.stacks[lane], space, address, out).is_some() {
            Ok(())
        } else {
            Err(Refused { lane, address, bytes: out.len(), verb: "reads" })
        }
    }

    #[inline(always)]
    fn write(&mut self, lane: usize, space: Space, address: u64, bytes: &[u8]) -> Result<(), Refused> {
        let is_aligned = address & (bytes.len() as u64 - 1) == 0;
        if is_aligned && self.machine.memory.write(&mut self.stacks[lane], space, address, bytes).is_some() {
            Ok(())
        } else {
            Err(Refused { lane, address, bytes: bytes.len(), verb: "writes" })
        }
    }

    fn count(&mut self, id: usize, direction: Direction, transfer: &Transfer, space: Space, spans: Spans) {
        let Transfer { bypasses_l1, is_read_only, is_matrix, is_parameter, .. } = *transfer;
        if !is_parameter {
            self.machine.meter.count(
                self.warp,
                id,
                Request { direction, space, spans, bypasses_l1, is_read_only, is_matrix },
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
            let spans = Spans::new(&addresses, part, BYTES);
            for span in if space == Space::Local { spans.split_by_lane() } else { spans }.iter() {
                let (first, data) = (span.first_lane, &mut data[span.first_lane..][..span.lanes]);
                if span.is_broadcast {
                    let mut bytes = [0; BYTES];
                    self.read(first, space, span.address, &mut bytes)?;
                    data.fill(bytes);
                } else if span.address % BYTES as u64 != 0
                    || self.machine.memory.read(&[], space, span.address, data.as_flattened_mut()).is_none()
                {
                    (first..).zip(data).try_for_each(|(lane, bytes)| self.read(lane, space, addresses[lane], bytes))?;
                }
            }
            self.count(id, Direction::Load, load, space, spans);
        }
        let size = BYTES / load.values.len();
        for (at, register) in load.values.iter().enumerate() {
            let start = if size == BYTES { 0 } else { at * size };
            let mut values = match size {
                1 => per_lane(|lane| element::<1>(&data[lane], start)),
                2 => per_lane(|lane| element::<2>(&data[lane], start)),
                4 => per_lane(|lane| element::<4>(&data[lane], start)),
                _ => per_lane(|lane| element::<8>(&data[lane], start)),
            };
            if load.element.is_signed() {
                values = per_lane(|lane| load.element.extend(values[lane]));
            }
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
            let (start, pairs) = (at * size, data.iter_mut().zip(registers.read::<u64>(*register)));
            match size {
                1 => pairs.for_each(|(bytes, bits)| set_element::<1>(bytes, start, bits)),
                2 => pairs.for_each(|(bytes, bits)| set_element::<2>(bytes, start, bits)),
                4 => pairs.for_each(|(bytes, bits)| set_element::<4>(bytes, start, bits)),
                _ => pairs.for_each(|(bytes, bits)| set_element::<8>(bytes, start, bits)),
            }
        }
        for (space, part) in by_space(store.place, &addresses, mask) {
            let spans = Spans::new(&addresses, part, BYTES);
            for span in spans.iter() {
                let (first, data) = (span.first_lane, &data[span.first_lane..][..span.lanes]);
                let is_one_write = !span.is_broadcast && space != Space::Local && span.address % BYTES as u64 == 0;
                if !is_one_write
                    || self.machine.memory.write(&mut [], space, span.address, data.as_flattened()).is_none()
                {
                    (first..)
                        .zip(data)
                        .try_for_each(|(lane, bytes)| self.write(lane, space, addresses[lane], bytes))?;
                }
            }
            self.count(id, Direction::Store, store, space, spans);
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
                    let counts_one = atomic.is_increment || (atomic.is_integer_sum && operands[lane] as u32 == 1);
                    if counts_one && space == Space::Global && part.is_power_of_two() && *result != Register::SINK {
                        olds[lane] = u64::from_le_bytes(olds[lane])
                            .wrapping_add(self.machine.completion.skipped_blocks(address))
                            .to_le_bytes();
                    }
                    let new =
                        (atomic.update)(u64::from_le_bytes(olds[lane]), operands[lane], replacements[lane], space);
                    self.write(lane, space, address, &new.to_le_bytes()[..size])?;
                }
                registers.write(*result, part, &olds.map(u64::from_le_bytes));
            }
            let direction = Direction::Atomic { is_float: transfer.element.format().is_some() };
            self.count(id, direction, transfer, space, Spans::new(&addresses, part, transfer.bytes()));
        }
        self.has_polled = true;
        Ok(())
    }

    /// The copy is done at once, since a correct kernel cannot tell. The meter still times it as pending.
    fn copy(&mut self, copy: &AsyncCopy, id: usize, registers: &Registers, mask: Mask) -> Result<(), Refused> {
        let (from, to, bytes) = (addresses(copy.from, registers), addresses(copy.to, registers), copy.bytes);
        let lengths = copy.source_bytes.map_or([u32::MAX; LANES], |register| registers.read(register));
        let reading =
            mask & mask_of(|lane| lengths[lane] > 0) & !copy.ignores_source.map_or(0, |skip| registers.holds(skip));
        for lane in lanes(mask) {
            let mut data = [0; 16];
            let length = if reading >> lane & 1 == 1 { lengths[lane] as usize } else { 0 };
            if length >= bytes {
                self.read(lane, Space::Global, from[lane], &mut data[..bytes])?;
            } else {
                for at in 0..length {
                    self.read(lane, Space::Global, from[lane].wrapping_add(at as u64), &mut data[at..=at])?;
                }
            }
            self.write(lane, Space::Shared, to[lane], &data[..bytes])?;
        }
        let (direction, bypasses_l1) = (Direction::Copy, copy.bypasses_l1);
        for (space, addresses, mask) in [(Space::Global, &from, reading), (Space::Shared, &to, mask)] {
            let request = Request {
                direction,
                space,
                spans: Spans::new(addresses, mask, bytes),
                bypasses_l1,
                is_read_only: true,
                is_matrix: false,
            };
            self.machine.meter.count(self.warp, id, request);
        }
        Ok(())
    }
}
