//! Allocations of every kind.

use std::collections::BTreeMap;

use ptx_sim::gpu::Area;

use super::error::{Code, Error, Result, require};
use super::layouts::{Fields, pointer_attributes};
use super::properties::{MEMORY_BYTES, PITCH_BYTES};
use super::runtime::Runtime;
use super::timeline::Awaited;
use crate::protocol::Kind;

/// The widest access of a kernel. Registered memory is copied from a multiple of this on, to keep its alignment.
const ALIGNMENT: u64 = 16;

/// The numbers are those of `cudaMemoryType`, where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Pageable = 0,
    Pinned = 1,
    Device = 2,
    Managed = 3,
    /// The program's own memory, which it has pinned.
    Registered,
}

#[derive(Default)]
pub struct Allocations {
    /// The kind and the size of each, by its address. Variables are not among them.
    all: BTreeMap<u64, (Memory, u64)>,
    held_bytes: u64,
}

impl Allocations {
    /// The start, the kind and the size of the allocation that holds an address.
    fn around(&self, address: u64) -> Option<(u64, Memory, u64)> {
        let (&start, &(kind, bytes)) = self.all.range(..=address).next_back()?;
        (address - start < bytes).then_some((start, kind, bytes))
    }
}

impl Runtime<'_> {
    pub fn memory_call(&mut self, name: &str, words: &[u64]) -> Result {
        match (name, words) {
            ("cudaMalloc", &[out, bytes]) => self.give(out, Memory::Device, bytes),
            ("cudaMallocAsync" | "cudaMallocFromPoolAsync", &[out, bytes, ..]) => {
                self.give_from_pool(out, Memory::Device, bytes)
            }
            ("cudaMallocManaged", &[out, bytes]) => self.give(out, Memory::Managed, bytes),
            ("cudaMallocHost" | "cudaHostAlloc", &[out, bytes]) => self.give(out, Memory::Pinned, bytes),
            ("cudaMallocPitch", &[out, pitch_out, width, height]) => self.give_pitched(out, pitch_out, width, height),
            ("cudaMalloc3D", &[out, width, height, depth]) => {
                self.give_pitched(out, out.wrapping_add(8), width, height.saturating_mul(depth))?;
                self.process.put(out.wrapping_add(16), [width, height].map(u64::to_ne_bytes).as_flattened())
            }
            ("cudaFree" | "cudaFreeHost" | "cudaFreeAsync", [0, ..]) => Ok(()),
            ("cudaFree", &[address]) => self.wait_and_free(address, &[Memory::Device, Memory::Managed]),
            ("cudaFreeHost", &[address]) => self.wait_and_free(address, &[Memory::Pinned]),
            ("cudaFreeAsync", &[address, handle]) => {
                // A graph's own memory is kept, since each of its launches needs it again.
                let stream = self.stream(handle)?;
                if self.graphs.is_capturing(stream) { Ok(()) } else { self.free(address, &[Memory::Device]) }
            }
            ("cudaHostRegister", &[address, bytes]) => {
                require(address != 0 && (1..=MEMORY_BYTES).contains(&bytes), Code::InvalidValue)?;
                require(self.memory_at(address) == Memory::Pageable, Code::HostMemoryAlreadyRegistered)?;
                self.allocations.all.insert(address, (Memory::Registered, bytes));
                Ok(())
            }
            ("cudaHostUnregister", &[address]) => {
                require(
                    matches!(self.allocations.all.get(&address), Some((Memory::Registered, _))),
                    Code::HostMemoryNotRegistered,
                )?;
                self.allocations.all.remove(&address);
                Ok(())
            }
            ("cudaHostGetDevicePointer" | "cudaHostGetFlags", &[out, address]) => {
                require(matches!(self.memory_at(address), Memory::Pinned | Memory::Registered), Code::InvalidValue)?;
                if name == "cudaHostGetFlags" {
                    self.process.put_int(out, 0)
                } else {
                    self.process.put_word(out, address)
                }
            }
            ("cudaPointerGetAttributes", &[out, address]) => self.describe_pointer(out, address),
            ("cudaMemGetInfo", &[free, total]) => {
                self.process.put_word(free, MEMORY_BYTES.saturating_sub(self.allocations.held_bytes))?;
                self.process.put_word(total, MEMORY_BYTES)
            }
            ("cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" | "cudaMemPoolCreate", &[out]) => {
                self.process.put_word(out, 0x100)
            }
            // These only advise where memory should lie.
            (
                "cudaMemAdvise"
                | "cudaMemAdvise_v2"
                | "cudaMemPrefetchAsync"
                | "cudaMemPrefetchAsync_v2"
                | "cudaStreamAttachMemAsync"
                | "cudaDeviceSetMemPool"
                | "cudaMemPoolDestroy"
                | "cudaMemPoolSetAttribute"
                | "cudaMemPoolSetAccess"
                | "cudaMemPoolTrimTo",
                [],
            ) => Ok(()),
            _ => Err(Error::Unknown),
        }
    }

    pub fn memory_at(&self, address: u64) -> Memory {
        match self.allocations.around(address) {
            Some((_, kind, _)) => kind,
            None if ptx_sim::gpu::is_of_host(address) => Memory::Pageable,
            None => Memory::Device,
        }
    }

    pub fn allocate(&mut self, kind: Memory, bytes: u64) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let on_device = if kind == Memory::Pinned { 0 } else { bytes };
        require(self.allocations.held_bytes.saturating_add(on_device) <= MEMORY_BYTES, Code::MemoryAllocation)?;
        let address = if kind == Memory::Device {
            self.gpu.allocate(bytes)
        } else {
            let (address, memory) = self.process.map(bytes)?;
            self.gpu.share(address, Box::new(memory), kind == Memory::Pinned).map(|()| address)
        };
        let address = address.ok_or(Code::MemoryAllocation)?;
        self.allocations.all.insert(address, (kind, bytes));
        self.allocations.held_bytes += on_device;
        self.trace.peak_memory_bytes = self.trace.peak_memory_bytes.max(self.allocations.held_bytes);
        Ok(address)
    }

    fn give(&mut self, out: u64, kind: Memory, bytes: u64) -> Result {
        self.timeline.allocate_or_free(bytes, kind == Memory::Pinned);
        self.give_from_pool(out, kind, bytes)
    }

    /// A pool has its memory already, so this takes no time.
    fn give_from_pool(&mut self, out: u64, kind: Memory, bytes: u64) -> Result {
        require(out != 0, Code::InvalidValue)?;
        let address = self.allocate(kind, bytes)?;
        self.process.put_word(out, address)
    }

    fn give_pitched(&mut self, out: u64, pitch_out: u64, width: u64, rows: u64) -> Result {
        let pitch = width.checked_next_multiple_of(PITCH_BYTES).ok_or(Code::InvalidValue)?;
        self.give(out, Memory::Device, pitch.saturating_mul(rows))?;
        self.process.put_word(pitch_out, pitch)
    }

    fn wait_and_free(&mut self, address: u64, kinds: &[Memory]) -> Result {
        self.wait_for(Awaited::Device)?;
        if let Some((_, kind, bytes)) = self.allocations.around(address) {
            self.timeline.allocate_or_free(bytes, kind == Memory::Pinned);
        }
        self.free(address, kinds)
    }

    fn free(&mut self, address: u64, kinds: &[Memory]) -> Result {
        let found = self.allocations.all.get(&address).filter(|(kind, _)| kinds.contains(kind));
        let ((kind, bytes), allocation) = found.copied().zip(self.gpu.allocation(address)).ok_or(Code::InvalidValue)?;
        self.allocations.all.remove(&address);
        self.allocations.held_bytes -= if kind == Memory::Pinned { 0 } else { bytes };
        self.gpu.free(allocation)?;
        if allocation.is_shared {
            self.process.tell(Kind::Unmap, &[address, bytes], &[]);
        }
        Ok(())
    }

    /// Pinned and managed memory stays, since a program may well read its results after a reset.
    pub fn free_device_memory(&mut self) -> Result {
        let on_device = self.allocations.all.iter().filter(|(_, (kind, _))| *kind == Memory::Device);
        let addresses: Vec<_> = on_device.map(|(address, _)| *address).collect();
        addresses.into_iter().try_for_each(|address| self.free(address, &[Memory::Device]))
    }

    fn describe_pointer(&mut self, out: u64, address: u64) -> Result {
        let kind = Some(self.memory_at(address)).filter(|kind| *kind != Memory::Registered).unwrap_or(Memory::Pinned);
        let mut fields = Fields::zeros(pointer_attributes::KNOWN_BYTES);
        fields.set(pointer_attributes::TYPE, kind as u64);
        fields.set(pointer_attributes::DEVICE, if kind == Memory::Pageable { -2_i64 as u64 } else { 0 });
        fields.set(pointer_attributes::DEVICE_POINTER, if kind == Memory::Pageable { 0 } else { address });
        fields.set(pointer_attributes::HOST_POINTER, if kind == Memory::Device { 0 } else { address });
        self.process.put(out, &fields.0)
    }

    /// Lends the device a copy of the registered memory that these parameters point to, for as long as `work` takes.
    /// Such memory cannot be shared, since the program has its own mapping there.
    pub fn with_registered<T>(&mut self, parameters: &[u8], work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lent = BTreeMap::new();
        for word in parameters.as_chunks().0 {
            if let Some((start, Memory::Registered, bytes)) = self.allocations.around(u64::from_ne_bytes(*word)) {
                lent.insert(start, Area::flat(start, bytes));
            }
        }
        for area in lent.values() {
            let padding = area.address % ALIGNMENT;
            let copy = [&[0; ALIGNMENT as usize][..padding as usize], &self.process.read(*area)?].concat();
            self.gpu.share(area.address - padding, Box::new(copy), true).ok_or(Code::MemoryAllocation)?;
        }
        let result = work(self)?;
        for area in lent.into_values() {
            let bytes = self.gpu.read(area)?;
            self.process.write(area, &bytes)?;
            self.gpu.allocation(area.address).map(|allocation| self.gpu.free(allocation)).transpose()?;
        }
        Ok(result)
    }
}
