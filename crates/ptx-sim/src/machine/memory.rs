//! All that a thread can address, with every access checked.

use super::buffer::Buffer;
use crate::address::{self, Space};

#[derive(Clone, Default)]
pub struct Memory {
    pub buffers: Vec<Buffer>,
    pub constant: Vec<u8>,
    /// The shared memory of the block that is running.
    pub shared: Vec<u8>,
    /// The address of the first byte of `shared`.
    pub shared_start: u32,
}

impl Memory {
    /// Where `bytes` bytes lie in a window's own memory.
    #[inline(always)]
    fn range(&self, space: Space, address: u64, bytes: usize) -> std::ops::Range<usize> {
        let start = (address as u32).wrapping_sub(if space == Space::Shared { self.shared_start } else { 0 }) as usize;
        start..start + bytes
    }

    /// `stack` is the thread's own, and `space` that of the address.
    #[inline(always)]
    pub fn read(&self, stack: &[u8], space: Space, address: u64, out: &mut [u8]) -> Option<()> {
        let window = match space {
            Space::Global => {
                let (index, offset) = self.locate(address, out.len())?;
                self.buffers[index].read(offset, out);
                return Some(());
            }
            Space::Shared => &self.shared,
            Space::Constant => &self.constant,
            Space::Local => stack,
        };
        out.copy_from_slice(window.get(self.range(space, address, out.len()))?);
        Some(())
    }

    #[inline(always)]
    pub fn write(&mut self, stack: &mut [u8], space: Space, address: u64, bytes: &[u8]) -> Option<()> {
        let range = self.range(space, address, bytes.len());
        let window = match space {
            Space::Global => {
                let (index, offset) = self.locate(address, bytes.len())?;
                self.buffers[index].write(offset, bytes);
                return Some(());
            }
            Space::Shared => &mut self.shared,
            Space::Constant => return None,
            Space::Local => stack,
        };
        window.get_mut(range)?.copy_from_slice(bytes);
        Some(())
    }

    #[inline(always)]
    fn locate(&self, address: u64, bytes: usize) -> Option<(usize, usize)> {
        let (index, offset) = address::in_buffer(address);
        (offset >= 0 && offset as u64 + bytes as u64 <= self.buffers.get(index)?.bytes)
            .then_some((index, offset as usize))
    }

    /// Describes where a refused access was, and what is wrong with it.
    pub fn explain(&self, stack: &[u8], address: u64, alignment: usize) -> String {
        let space = Space::of(address);
        let own = self.range(space, address, 0).start as i32 as i64;
        let (index, offset) = address::in_buffer(address);
        let (label, offset, size, fix) = match (space, self.buffers.get(index)) {
            (Space::Shared, _) => {
                ("shared memory", own, self.shared.len() as u64, "`block` and `dynamic_shared_bytes`")
            }
            (Space::Local, _) => ("its local memory", own, stack.len() as u64, "the indices into local arrays"),
            (Space::Constant, _) => ("read-only constant memory", own, self.constant.len() as u64, "the index"),
            (Space::Global, Some(buffer)) => {
                (buffer.label.as_str(), offset, buffer.bytes, "`buffer_bytes`, `grid` and the other `args`")
            }
            (Space::Global, None) => {
                return format!(
                    "at {address:#x}, which is in no buffer; a pointer needs `{{ buffer_bytes = N }}` in `args`"
                );
            }
        };
        if address.is_multiple_of(alignment as u64) {
            format!("at offset {offset} of {label}, which has {size} bytes; check {fix}")
        } else {
            format!(
                "at offset {offset} of {label}, which is not a multiple of {alignment}; the device refuses that too"
            )
        }
    }
}
