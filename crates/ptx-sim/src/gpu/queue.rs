//! The work that a program has asked for, and that nothing has needed yet.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::buffers::Buffers;
use super::operation::Operation;

#[derive(Default)]
pub struct Queue {
    pending: Vec<Operation>,
    /// How many of the pending operations may read each buffer, and how many may write it.
    uses: Vec<[u32; 2]>,
    /// What the host has copied to the device, by its digest. A loop that copies the same again takes no more room.
    data: FxHashMap<u64, Arc<Vec<u8>>>,
    data_bytes: u64,
    /// Some of the work prints, or touches memory that the host shares.
    pub is_visible: bool,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn held_bytes(&self) -> u64 {
        self.data_bytes
    }

    pub fn intern(&mut self, data: Vec<u8>) -> (u64, Arc<Vec<u8>>) {
        let digest = xxh3_64(&data);
        let kept = self.data.entry(digest).or_insert_with(|| {
            self.data_bytes += data.len() as u64;
            Arc::new(data)
        });
        (digest, kept.clone())
    }

    pub fn writes(&self, buffer: usize) -> bool {
        self.uses.get(buffer).is_some_and(|[_, writes]| *writes > 0)
    }

    pub fn touches(&self, buffer: usize) -> bool {
        self.uses.get(buffer).is_some_and(|uses| *uses != [0; 2])
    }

    pub fn push(&mut self, operation: Operation, is_visible: bool) {
        self.is_visible |= is_visible;
        self.count(&operation, 1);
        self.pending.push(operation);
    }

    fn count(&mut self, operation: &Operation, change: i32) {
        for (way, buffers) in [&operation.reads, &operation.writes].into_iter().enumerate() {
            for &buffer in buffers.iter() {
                if buffer >= self.uses.len() {
                    self.uses.resize(buffer + 1, [0; 2]);
                }
                self.uses[buffer][way] = self.uses[buffer][way].wrapping_add_signed(change);
            }
        }
    }

    /// Takes out, in order, the work that must be done before the `read` buffers are read and the `written` ones are
    /// written. Work whose results nothing can read any more is dropped.
    pub fn take_needed(&mut self, buffers: &Buffers, read: &[usize], written: &[usize]) -> Vec<Operation> {
        let count = buffers.states.len();
        let mut is_live: Vec<_> = (0..count).map(|buffer| buffers.is_live(buffer)).collect();
        let (mut is_read, mut is_written) = (vec![false; count], vec![false; count]);
        let mark = |set: &mut [bool], buffers: &[usize]| buffers.iter().for_each(|buffer| set[*buffer] = true);
        let meets = |set: &[bool], buffers: &[usize]| buffers.iter().any(|buffer| set[*buffer]);
        mark(&mut is_read, read);
        mark(&mut is_written, written);

        let (mut needed, mut kept) = (Vec::new(), Vec::new());
        for operation in std::mem::take(&mut self.pending).into_iter().rev() {
            let Operation { reads, writes, .. } = &operation;
            if !meets(&is_live, writes) && !operation.prints() {
                self.count(&operation, -1);
                continue;
            }
            if let Some(buffer) = operation.replaces {
                is_live[buffer] = false;
            }
            mark(&mut is_live, reads);
            if operation.prints() || meets(&is_read, writes) || meets(&is_written, writes) || meets(&is_written, reads)
            {
                mark(&mut is_read, reads);
                mark(&mut is_written, writes);
                self.count(&operation, -1);
                needed.push(operation);
            } else {
                kept.push(operation);
            }
        }
        self.pending.extend(kept.into_iter().rev());
        needed.reverse();
        // Data that only pending work holds stays known. A buffer that takes over the rest can then change it in place.
        let pending: FxHashSet<_> = self.pending.iter().filter_map(Operation::data).map(Arc::as_ptr).collect();
        self.data.retain(|_, data| pending.contains(&Arc::as_ptr(data)));
        self.data_bytes = self.data.values().map(|data| data.len() as u64).sum();
        needed
    }
}
