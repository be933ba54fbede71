//! Where a warp's addresses lead, and the bytes that go to and from there. Every access is checked.

use super::stack::Stack;
use super::{Machine, Peers, Stop, block};
use crate::address::{self, Space};
use crate::memory::Memory;
use crate::ops::Place;
use crate::registers::{ALL_LANES, LANES, Lanes, Mask, Registers, lanes, mask_of, per_lane};

/// Offsets have 32 bits, so a part of a larger buffer starts this far before its first lane.
const HALF_WINDOW_BYTES: i64 = 1 << 31;

pub struct Access<'r, 'a> {
    pub machine: &'r mut Machine<'a>,
    pub block: &'r mut block::State<'a>,
    pub memory: &'r Memory,
    pub warp: usize,
    pub stack: &'r mut Stack,
    /// A digest of what the warp read that another thread may be about to change.
    pub polled: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Region {
    Shared,
    Constant,
    Local,
    /// Offsets count from `start` bytes into the buffer.
    Global {
        buffer: usize,
        start: usize,
    },
}

/// The lanes whose accesses lie in one region, and are aligned.
pub struct Part {
    pub region: Region,
    pub mask: Mask,
    pub offsets: Lanes<u32>,
}

impl Part {
    #[inline(always)]
    pub fn first(&self) -> (usize, u32) {
        let lane = self.mask.trailing_zeros() as usize % LANES;
        (lane, self.offsets[lane])
    }

    #[inline(always)]
    pub fn is_broadcast(&self) -> bool {
        let (_, first) = self.first();
        self.mask & mask_of(|lane| self.offsets[lane] != first) == 0
    }

    /// Whether the lanes are adjacent, and their bytes are too.
    #[inline(always)]
    fn is_contiguous(&self, bytes: u32) -> bool {
        let (lane, first) = self.first();
        let start = first.wrapping_sub(lane as u32 * bytes);
        let follows = mask_of(|lane| self.offsets[lane] == start.wrapping_add(lane as u32 * bytes));
        let run = self.mask >> lane;
        self.mask & !follows == 0 && run & run.wrapping_add(1) == 0
    }
}

impl Place {
    /// A lane's generic address.
    #[inline(always)]
    pub fn address(self, registers: &Registers, lane: usize) -> u64 {
        self.space.unwrap_or(Space::Global).generic(registers.lane(self.base, lane).wrapping_add(self.offset))
    }
}

impl Access<'_, '_> {
    /// The region of a generic address, the address at which that starts, and its size.
    #[inline(always)]
    pub fn region(&self, space: Space, address: u64) -> Option<(Region, u64, usize)> {
        Some(match space {
            Space::Shared => (Region::Shared, space.generic(self.machine.shared_start.into()), self.block.shared.len()),
            Space::Constant => (Region::Constant, space.generic(0), self.machine.setup.constant.len()),
            Space::Local => (Region::Local, space.generic(0), self.stack.used),
            Space::Global => {
                let (buffer, offset) = self.memory.locate(address)?;
                let start = (offset - HALF_WINDOW_BYTES).max(0) & !0xfff;
                let bytes = self.memory.buffers[buffer].bytes.checked_sub(start as u64)?.min(u32::MAX.into());
                let region = Region::Global { buffer, start: start as usize };
                (region, address.wrapping_sub((offset - start) as u64), bytes as usize)
            }
        })
    }

    /// The part that the first lane of `mask` belongs to, or `None` if memory refuses that lane.
    #[inline(always)]
    pub fn part(&self, place: Place, registers: &Registers, mask: Mask, bytes: u32) -> Option<Part> {
        let first = mask.trailing_zeros() as usize;
        let address = place.address(registers, first);
        let (region, start, size) = self.region(place.space.unwrap_or(Space::of(address)), address)?;
        let last = (size as u32).checked_sub(bytes)?;
        let (from, (low, high)) = (start.wrapping_sub(place.offset), registers.rows(place.base));
        let mut offsets = per_lane(|lane| low[lane].wrapping_sub(from as u32));
        let fits = |lane: usize| (offsets[lane] <= last) & (offsets[lane] & (bytes - 1) == 0);
        let inside = if matches!(place.space, None | Some(Space::Global)) {
            let borrows = |lane: usize| u32::from(low[lane] < from as u32);
            mask_of(|lane| fits(lane) & (high[lane].wrapping_sub(borrows(lane)) == (from >> 32) as u32))
        } else {
            mask_of(fits)
        };
        if let Region::Local = region {
            offsets = per_lane(|lane| offsets[lane].wrapping_add((lane * self.stack.stride) as u32));
        }
        (inside >> first & 1 == 1).then_some(Part { region, mask: mask & inside, offsets })
    }

    /// Reads the part's lanes of `data`, and leaves the others as they are.
    #[inline(always)]
    pub fn gather<const BYTES: usize>(&mut self, part: &Part, data: &mut Lanes<[u8; BYTES]>) -> Result<(), Stop> {
        let (first_lane, first) = part.first();
        let is_contiguous = part.is_contiguous(BYTES as u32);
        let stored = match self.stored(part, BYTES)? {
            Ok(stored) => stored,
            Err((buffer, start)) => {
                let (overlay, content) = (&self.machine.output.overlay, &self.memory.buffers[buffer].content);
                if is_contiguous {
                    let run = &mut data[first_lane..][..part.mask.count_ones() as usize];
                    overlay.read(content, buffer, start + first as usize, run.as_flattened_mut());
                    return Ok(());
                }
                let mut before = None;
                for lane in lanes(part.mask) {
                    match before.replace(lane) {
                        Some(before) if part.offsets[before] == part.offsets[lane] => data[lane] = data[before],
                        _ => overlay.read(content, buffer, start + part.offsets[lane] as usize, &mut data[lane]),
                    }
                }
                return Ok(());
            }
        };
        let elements = stored.as_chunks::<BYTES>().0;
        if part.mask != ALL_LANES {
            lanes(part.mask).for_each(|lane| data[lane] = elements[part.offsets[lane] as usize / BYTES]);
        } else if is_contiguous {
            data.copy_from_slice(&elements[first as usize / BYTES..][..LANES]);
        } else {
            for (own, offset) in data.iter_mut().zip(part.offsets.map(|offset| offset / BYTES as u32)) {
                *own = elements[offset as usize];
            }
        }
        Ok(())
    }

    /// The bytes that the part's offsets index, or else the buffer and the start that the overlay must be asked for.
    #[inline(always)]
    pub fn stored(&mut self, part: &Part, bytes: usize) -> Result<Result<&[u8], (usize, usize)>, Stop> {
        let (buffer, start) = match part.region {
            Region::Shared => return Ok(Ok(&self.block.shared)),
            Region::Constant => return Ok(Ok(&self.machine.setup.constant)),
            Region::Local => return Ok(Ok(&self.stack.bytes)),
            Region::Global { buffer, start } => (buffer, start),
        };
        let (used, own) = (self.machine.output.overlay.use_of(buffer), &self.memory.buffers[buffer]);
        used.is_read = true;
        if used.is_reduced {
            return Err(Stop::Communicates);
        }
        let mut is_changed = false;
        if !used.written.is_empty() {
            let from = used.written.start.saturating_sub(start + bytes - 1).min(u32::MAX as usize) as u32;
            let to = used.written.end.saturating_sub(start).min(u32::MAX as usize) as u32;
            is_changed = part.mask & mask_of(|lane| (part.offsets[lane] >= from) & (part.offsets[lane] < to)) != 0;
        }
        let stored = own.content.stored();
        Ok(if is_changed || (stored.len() as u64) < own.bytes { Err((buffer, start)) } else { Ok(&stored[start..]) })
    }

    /// Where lanes write to one address, the last of them wins. Returns false for memory that is read-only.
    #[inline(always)]
    pub fn scatter<const BYTES: usize>(&mut self, part: &Part, data: &Lanes<[u8; BYTES]>) -> Result<bool, Stop> {
        let (first_lane, first) = part.first();
        let is_contiguous = part.is_contiguous(BYTES as u32);
        let elements = match part.region {
            Region::Shared => self.block.shared.as_chunks_mut::<BYTES>().0,
            Region::Local => self.stack.bytes.as_chunks_mut::<BYTES>().0,
            Region::Constant => return Ok(false),
            Region::Global { buffer, start } => {
                let (overlay, content) = (&mut self.machine.output.overlay, &self.memory.buffers[buffer].content);
                if overlay.use_of(buffer).is_reduced {
                    return Err(Stop::Communicates);
                }
                if is_contiguous {
                    let run = &data[first_lane..][..part.mask.count_ones() as usize];
                    overlay.write(content, buffer, start + first as usize, run.as_flattened());
                } else {
                    for lane in lanes(part.mask) {
                        overlay.write(content, buffer, start + part.offsets[lane] as usize, &data[lane]);
                    }
                }
                return Ok(true);
            }
        };
        if is_contiguous && part.mask == ALL_LANES {
            elements[first as usize / BYTES..][..LANES].copy_from_slice(data);
        } else {
            lanes(part.mask).for_each(|lane| elements[part.offsets[lane] as usize / BYTES] = data[lane]);
        }
        Ok(true)
    }

    /// Reads one byte at a generic address, for the rare accesses that need no speed.
    pub fn byte(&mut self, lane: usize, address: u64) -> Option<u8> {
        let (region, start, size) = self.region(Space::of(address), address)?;
        let offset = usize::try_from(address.wrapping_sub(start)).ok().filter(|offset| *offset < size)?;
        let stacked = if let Region::Local = region { lane * self.stack.stride } else { 0 };
        let mut data = [[0]; LANES];
        self.gather(&Part { region, mask: 1, offsets: [(offset + stacked) as u32; LANES] }, &mut data).ok()?;
        Some(data[0][0])
    }

    /// Notes what a volatile load or an atomic operation found.
    pub fn poll(&mut self, part: &Part, found: impl Iterator<Item = u64>) -> Result<(), Stop> {
        if matches!((part.region, &self.machine.peers), (Region::Global { .. }, Peers::Parallel)) {
            return Err(Stop::Communicates);
        }
        let digest = self.polled.get_or_insert(0);
        for value in found.chain([u64::from(part.first().1) << 32 | u64::from(part.mask)]) {
            *digest = (digest.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        Ok(())
    }

    /// The lanes' generic addresses, as the meter needs them.
    #[inline(always)]
    pub fn addresses(&self, place: Place, registers: &Registers) -> Lanes<u64> {
        let bases = registers.read::<u64>(place.base);
        let addresses = match place.space {
            None | Some(Space::Global) => per_lane(|lane| bases[lane].wrapping_add(place.offset)),
            Some(space) => return per_lane(|lane| space.generic(bases[lane].wrapping_add(place.offset))),
        };
        if !self.memory.host_addresses.is_empty() && addresses.into_iter().any(address::is_of_host) {
            return addresses.map(|address| self.memory.canonical(address));
        }
        addresses
    }
}

/// The lanes of each space that the addresses lie in.
#[inline(always)]
pub fn by_space(place: Place, addresses: &Lanes<u64>, mut mask: Mask) -> impl Iterator<Item = (Space, Mask)> {
    std::iter::from_fn(move || {
        let space = place.space.unwrap_or(Space::of(addresses[lanes(mask).next()?]));
        let part =
            if place.space.is_some() { mask } else { mask & mask_of(|lane| Space::of(addresses[lane]) == space) };
        mask &= !part;
        Some((space, part))
    })
}
