//! Follows how much device memory the process holds.

use std::collections::BTreeMap;

use super::events::MemoryEvent;

#[derive(Default)]
pub struct Memory {
    held_bytes: BTreeMap<u32, u64>,
    /// Each allocation by its address, with the context that owns it.
    allocations: BTreeMap<u64, (Block, usize)>,
    /// Memory from `cuMemCreate` lives until its handle is released and its last mapping is gone. So each block has a
    /// serial number, to which handles and mapped addresses refer, and a count of those references.
    shared: BTreeMap<u64, (Block, usize)>,
    handles: BTreeMap<u64, u64>,
    mappings: BTreeMap<u64, u64>,
    created: u64,
}

#[derive(Clone, Copy)]
struct Block {
    device: u32,
    bytes: u64,
}

impl Memory {
    /// Takes in an event of a context on `device`. If a device's memory grew, returns that device and what it holds.
    pub fn apply(&mut self, event: MemoryEvent, context: usize, device: u32) -> Option<(u32, u64)> {
        match event {
            MemoryEvent::Allocate { address, bytes } => {
                // A graph can free memory without a call, and the address is then given out again.
                self.free(address);
                let block = Block { device, bytes };
                self.allocations.insert(address, (block, context));
                return Some(self.hold(block));
            }
            MemoryEvent::Create { handle, bytes, device } => {
                let block = Block { device, bytes };
                self.created += 1;
                self.shared.insert(self.created, (block, 1));
                self.handles.insert(handle, self.created);
                return Some(self.hold(block));
            }
            MemoryEvent::Free { address } => self.free(address),
            MemoryEvent::Release { handle } => {
                let serial = self.handles.remove(&handle)?;
                self.drop_reference(serial);
            }
            MemoryEvent::Map { address, handle } => {
                let serial = *self.handles.get(&handle)?;
                self.shared.get_mut(&serial)?.1 += 1;
                self.mappings.insert(address, serial);
            }
            MemoryEvent::Unmap { address, bytes } => {
                while let Some((&start, &serial)) = self.mappings.range(address..address.saturating_add(bytes)).next() {
                    self.mappings.remove(&start);
                    self.drop_reference(serial);
                }
            }
            MemoryEvent::ContextDestroyed => {
                let owned: Vec<_> = self.allocations.extract_if(.., |_, (_, owner)| *owner == context).collect();
                for (_, (block, _)) in owned {
                    self.give_back(block);
                }
            }
        }
        None
    }

    fn hold(&mut self, block: Block) -> (u32, u64) {
        let held = self.held_bytes.entry(block.device).or_default();
        *held = held.saturating_add(block.bytes);
        (block.device, *held)
    }

    fn give_back(&mut self, block: Block) {
        let held = self.held_bytes.entry(block.device).or_default();
        *held = held.saturating_sub(block.bytes);
    }

    fn free(&mut self, address: u64) {
        if let Some((block, _)) = self.allocations.remove(&address) {
            self.give_back(block);
        }
    }

    fn drop_reference(&mut self, serial: u64) {
        let Some((block, references)) = self.shared.remove(&serial) else { return };
        if references > 1 {
            self.shared.insert(serial, (block, references - 1));
        } else {
            self.give_back(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MemoryEvent::*;
    use super::*;

    fn held_after(events: &[MemoryEvent]) -> u64 {
        let mut memory = Memory::default();
        for event in events {
            memory.apply(*event, 7, 0);
        }
        memory.held_bytes[&0]
    }

    #[test]
    fn an_allocation_is_held_until_it_is_freed_or_its_context_is_destroyed() {
        let (first, second) = (Allocate { address: 1, bytes: 10 }, Allocate { address: 2, bytes: 5 });
        assert_eq!(held_after(&[first, second, Free { address: 99 }]), 15);
        assert_eq!(held_after(&[first, second, Free { address: 1 }]), 5);
        assert_eq!(held_after(&[first, first]), 10);
        assert_eq!(held_after(&[first, second, ContextDestroyed]), 0);
    }

    #[test]
    fn created_memory_is_held_until_it_is_both_released_and_unmapped() {
        let (create, map) = (Create { handle: 1, bytes: 10, device: 0 }, Map { address: 110, handle: 1 });
        let (release, unmap) = (Release { handle: 1 }, Unmap { address: 100, bytes: 20 });
        assert_eq!(held_after(&[create, release]), 0);
        assert_eq!(held_after(&[create, map, release]), 10);
        assert_eq!(held_after(&[create, map, unmap]), 10);
        assert_eq!(held_after(&[create, map, release, create, unmap]), 10);
        assert_eq!(held_after(&[create, map, unmap, release]), 0);
        assert_eq!(held_after(&[create, Create { handle: 2, bytes: 5, device: 1 }]), 10);
    }
}
