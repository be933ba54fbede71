//! The activity buffers that the tracer has lent to CUPTI.
//!
//! CUPTI returns every buffer to the client that registered its callbacks last, whoever allocated it. Only the address
//! tells whose a buffer is: PyTorch's profiler uses buffers of the same size.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

/// 4 MiB, with the alignment of 8 bytes that CUPTI requires.
pub const LAYOUT: Layout = Layout::new::<[u64; 1 << 19]>();

pub struct Buffers {
    lent_addresses: Mutex<BTreeSet<usize>>,
}

/// One of the tracer's own buffers, which is freed when dropped.
pub struct Buffer(NonNull<u8>);

impl Buffers {
    pub const fn new() -> Self {
        Self { lent_addresses: Mutex::new(BTreeSet::new()) }
    }

    /// Allocates a buffer, unless memory is short.
    pub fn lend(&self) -> Option<NonNull<u8>> {
        // SAFETY: the layout is not empty.
        let buffer = NonNull::new(unsafe { alloc(LAYOUT) })?;
        self.lent_addresses.lock().unwrap_or_else(PoisonError::into_inner).insert(buffer.addr().get());
        Some(buffer)
    }

    /// Takes a buffer back from CUPTI. Returns `None` for an address that is not on loan.
    pub fn reclaim(&self, start: *mut u8) -> Option<Buffer> {
        let was_lent = self.lent_addresses.lock().unwrap_or_else(PoisonError::into_inner).remove(&start.addr());
        if was_lent { NonNull::new(start).map(Buffer) } else { None }
    }
}

impl Buffer {
    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `lend` allocated it with this layout, and `reclaim` hands it out only once.
        unsafe { dealloc(self.0.as_ptr(), LAYOUT) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lent_buffer_is_reclaimed_and_only_once() {
        let buffers = Buffers::new();
        let own = buffers.lend().unwrap().as_ptr();
        let mut foreign = vec![0u8; LAYOUT.size()];
        assert!(buffers.reclaim(foreign.as_mut_ptr()).is_none());
        assert!(buffers.reclaim(std::ptr::null_mut()).is_none());
        assert_eq!(buffers.reclaim(own).unwrap().start(), own);
        assert!(buffers.reclaim(own).is_none());
    }
}
