//! The stacks of a warp's threads, which lie one after another so that one gather serves them all.

use crate::program::Slot;
use crate::registers::{LANES, Mask, lanes};

#[derive(Default)]
pub struct Stack {
    pub bytes: Vec<u8>,
    /// The distance between two lanes' stacks, and the part of each that is in use.
    pub stride: usize,
    pub used: usize,
}

impl Stack {
    /// What is added is zero.
    pub fn resize(&mut self, used: usize) {
        if used > self.stride {
            let stride = used.max(2 * self.stride);
            let mut bytes = vec![0; LANES * stride];
            for lane in 0..LANES {
                bytes[lane * stride..][..self.used].copy_from_slice(&self.bytes[lane * self.stride..][..self.used]);
            }
            (self.bytes, self.stride) = (bytes, stride);
        } else if used > self.used {
            self.bytes.chunks_mut(self.stride).for_each(|own| own[self.used..used].fill(0));
        }
        self.used = used;
    }

    pub fn of(&mut self, lane: usize) -> &mut [u8] {
        &mut self.bytes[lane * self.stride..][..self.used]
    }

    /// Copies arguments or results between frames. Each side is a frame's offset and the slots in that frame.
    pub fn copy_slots(&mut self, mask: Mask, (from, sources): (usize, &[Slot]), (to, targets): (usize, &[Slot])) {
        for lane in lanes(mask) {
            for (source, target) in sources.iter().map(|slot| slot.range()).zip(targets) {
                self.of(lane).copy_within(from + source.start..from + source.end, to + target.offset as usize);
            }
        }
    }
}
