//! Global memory. Running blocks only read it, and keep their changes in an [`Overlay`].

mod content;
mod overlay;

use std::collections::BTreeMap;

pub use self::content::{Content, HostMemory};
pub use self::overlay::{Overlay, Reduction};
use crate::address;

pub struct Buffer {
    /// The name that error messages use.
    pub label: String,
    pub bytes: u64,
    pub content: Content,
    /// Pinned memory stays on the host, so kernels reach it over the bus. Managed memory moves to the device.
    pub is_pinned: bool,
}

impl Buffer {
    pub fn on_device(label: String, bytes: u64, content: Content) -> Self {
        Self { label, bytes, content, is_pinned: false }
    }

    /// The `grid_workspace` of cooperative_groups/details/driver_abi.h.
    pub fn workspace() -> Self {
        Self::on_device("the grid's barrier".to_owned(), 8, Content::Byte(0))
    }

    pub fn stored_mut(&mut self) -> &mut [u8] {
        self.content.stored_mut(self.bytes as usize)
    }
}

#[derive(Default)]
pub struct Memory {
    pub buffers: Vec<Buffer>,
    /// The buffers that go by an address of the host, under that address.
    pub host_addresses: BTreeMap<u64, usize>,
}

impl Memory {
    /// The buffer that an address belongs to, and the offset from its start, which may be out of bounds.
    #[inline(always)]
    pub fn locate(&self, address: u64) -> Option<(usize, i64)> {
        let (index, offset) = address::in_buffer(address);
        if index < self.buffers.len() { Some((index, offset)) } else { self.locate_on_host(address) }
    }

    /// The buffer and the offset of these bytes, with the buffer's content, if they are in bounds.
    #[inline(always)]
    pub fn inside(&self, address: u64, bytes: usize) -> Option<(usize, usize, &Content)> {
        let (index, offset) = self.locate(address)?;
        let buffer = &self.buffers[index];
        (offset >= 0 && offset as u64 + bytes as u64 <= buffer.bytes).then_some((
            index,
            offset as usize,
            &buffer.content,
        ))
    }

    fn locate_on_host(&self, address: u64) -> Option<(usize, i64)> {
        let (start, index) = self.host_addresses.range(..=address).next_back()?;
        address::is_of_host(address).then_some((*index, (address - start) as i64))
    }

    /// Gives an address of the host the form that holds its buffer's index, as the meter needs it.
    pub fn canonical(&self, address: u64) -> u64 {
        match self.locate_on_host(address) {
            Some((index, offset)) => address::of_buffer(index) + offset as u64,
            None => address,
        }
    }

    /// The same buffers, full of zeros.
    pub fn blank(&self) -> Self {
        let blank = |own: &Buffer| Buffer { label: own.label.clone(), content: Content::Byte(0), ..*own };
        Self { buffers: self.buffers.iter().map(blank).collect(), host_addresses: self.host_addresses.clone() }
    }
}
