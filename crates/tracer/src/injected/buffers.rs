//! The activity buffers that the tracer has lent to CUPTI.
//!
//! CUPTI returns every buffer to the client that registered its callbacks last, whoever allocated it. Only the address
//! tells whose a buffer is.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Mutex;

use super::system::lock;

/// 1 MiB, with the alignment of 8 bytes that CUPTI requires. The first launch after a flush waits for CUPTI to prepare a
/// new buffer, which took 0.2 to 2 ms with 4 MiB.
pub const LAYOUT: Layout = Layout::new::<[u64; 1 << 17]>();

#[derive(Default)]
pub struct Buffers(Mutex<Loans>);

#[derive(Default)]
struct Loans {
    count: u64,
    /// The number of each loan that is still out, by its address.
    open: BTreeMap<usize, u64>,
}

/// One of the tracer's own buffers, which is freed when dropped.
pub struct Buffer(NonNull<u8>);

impl Buffers {
    /// Allocates a buffer, unless memory is short.
    pub fn lend(&self) -> Option<NonNull<u8>> {
        // SAFETY: the layout is not empty.
        let buffer = NonNull::new(unsafe { alloc(LAYOUT) })?;
        let Loans { count, open } = &mut *lock(&self.0);
        open.insert(buffer.addr().get(), *count);
        *count += 1;
        Some(buffer)
    }

    /// How many buffers have been lent so far.
    pub fn loans(&self) -> u64 {
        lock(&self.0).count
    }

    /// Whether the first `loans` buffers have all been reclaimed.
    pub fn are_back(&self, loans: u64) -> bool {
        lock(&self.0).open.values().all(|number| *number >= loans)
    }

    /// Takes a buffer back from CUPTI. Returns `None` for an address that is not on loan.
    pub fn reclaim(&self, start: *mut u8) -> Option<Buffer> {
        let was_lent = lock(&self.0).open.remove(&start.addr()).is_some();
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
        let buffers = Buffers::default();
        let own = buffers.lend().unwrap().as_ptr();
        let mut foreign = vec![0u8; LAYOUT.size()];
        assert!(buffers.reclaim(foreign.as_mut_ptr()).is_none());
        assert!(buffers.reclaim(std::ptr::null_mut()).is_none());
        assert!(buffers.are_back(0) && !buffers.are_back(buffers.loans()));
        assert_eq!(buffers.reclaim(own).unwrap().start(), own);
        assert!(buffers.are_back(buffers.loans()));
        assert!(buffers.reclaim(own).is_none());
    }
}
