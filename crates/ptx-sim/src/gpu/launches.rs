//! A program's launch: the memory that it can reach, and what tells its time apart from that of other launches.

use std::sync::Arc;

use super::buffers::{Buffers, WORKSPACE, digest};
use super::modules::Ready;
use super::operation::Operation;
use super::{Gpu, KernelId, TimingId};
use crate::machine::{Origin, Setup};
use crate::memory::Memory;
use crate::ops::Thread;
use crate::program::Steering;
use crate::program::effects::Origins;
use crate::{Fault, Simulated, address};

#[derive(Clone, Debug, Hash)]
pub struct Call {
    pub kernel: KernelId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Without this, the clusters are those that the kernel was compiled for.
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
    pub is_cooperative: bool,
    /// These are laid out as [`Attributes::parameters`](super::Attributes::parameters) says.
    pub parameters: Vec<u8>,
}

/// A call that fits the device.
pub struct Bound {
    pub key: u64,
    pub kernel: Arc<Ready>,
    pub reads: Arc<[usize]>,
    pub writes: Arc<[usize]>,
    /// The number of its blocks that the device holds at once.
    pub capacity: u64,
    thread: Thread,
    parameters: Vec<u8>,
}

impl Bound {
    pub fn setup(&self, memory: &Memory) -> Setup {
        let mut constant = vec![0; self.kernel.linked.program.layout.constant_bytes as usize];
        for (buffer, place) in &self.kernel.constants {
            memory.buffers[*buffer].content.copy_to(0, &mut constant[place.clone()]);
        }
        constant[self.kernel.parameter_offset..].iter_mut().zip(&self.parameters).for_each(|(own, byte)| *own = *byte);
        Setup { origin: Origin::Program, thread: self.thread, constant }
    }
}

/// A word of the parameters that points to a buffer.
struct Pointer {
    position: usize,
    buffer: usize,
    offset: i64,
}

fn pointers(parameters: &[u8], buffers: &Buffers) -> Vec<Pointer> {
    let pointer = |(index, word): (usize, &[u8; 8])| {
        let (buffer, offset) = buffers.pointed_to(u64::from_le_bytes(*word))?;
        Some(Pointer { position: 8 * index, buffer, offset })
    };
    parameters.as_chunks().0.iter().enumerate().filter_map(pointer).collect()
}

/// The buffers that addresses of these origins may lie in.
fn reached(origins: Origins, pointers: &[Pointer], kernel: &Ready, buffers: &Buffers) -> Vec<usize> {
    if origins.has_loaded_pointer() {
        return buffers.live();
    }
    let used = pointers.iter().filter(|pointer| origins.has_parameters(pointer.position..pointer.position + 8));
    let variables = if origins.has_variables() { &kernel.globals[..] } else { &[] };
    used.map(|pointer| pointer.buffer).chain(variables.iter().copied()).collect()
}

/// A digest of the parameters that can steer the kernel. Which buffer a pointer is for does not count, only whether
/// another pointer is for the same.
fn steering_digest(call: &Call, steering: &Steering, pointers: &[Pointer]) -> u64 {
    let mut parameters = call.parameters.clone();
    for pointer in pointers {
        let first_alike = pointers.iter().position(|other| other.buffer == pointer.buffer).unwrap_or(0);
        let neutral = address::of_buffer(first_alike).wrapping_add_signed(pointer.offset);
        parameters[pointer.position..][..8].copy_from_slice(&neutral.to_le_bytes());
    }
    for (index, word) in parameters.chunks_mut(4).enumerate() {
        if !steering.reads_parameters(4 * index..4 * index + 4) {
            word.fill(0);
        }
    }
    digest(parameters)
}

impl Gpu {
    pub fn launch(&mut self, call: &Call) -> Result<TimingId, Fault> {
        let kernel = self.kernels[call.kernel.0].clone();
        let mut thread = kernel.linked.thread(call.grid, call.block, call.dynamic_shared_bytes, &self.device);
        thread.cluster = call.cluster.unwrap_or(thread.cluster);
        if call.is_cooperative {
            thread.workspace = address::of_buffer(WORKSPACE);
        }
        let occupancy = kernel.linked.fit(&thread, kernel.compiled.registers, &self.device);
        let occupancy = occupancy.map_err(|reason| Fault::from(reason).in_kernel(&kernel.symbol))?;
        let pointers = pointers(&call.parameters, &self.buffers);
        let mut reads = reached(kernel.effects.reads, &pointers, &kernel, &self.buffers);
        reads.extend(kernel.constants.iter().map(|(buffer, _)| buffer));
        let bound = Arc::new(Bound {
            key: digest(call),
            reads: reads.into(),
            writes: reached(kernel.effects.writes, &pointers, &kernel, &self.buffers).into(),
            capacity: occupancy.blocks() * u64::from(self.device.multiprocessors),
            thread,
            parameters: call.parameters.clone(),
            kernel,
        });
        let pinned: Vec<_> = pointers
            .iter()
            .filter(|own| self.buffers.memory.buffers[own.buffer].is_pinned)
            .map(|own| own.position)
            .collect();
        let shape = digest((
            call.kernel,
            call.grid,
            call.block,
            call.cluster,
            call.dynamic_shared_bytes,
            call.is_cooperative,
            pinned,
        ));
        let timing =
            self.time(&bound, shape, steering_digest(call, &bound.kernel.linked.program.steering, &pointers))?;
        self.add(Operation::launch(bound))?;
        Ok(timing)
    }

    fn time(&mut self, bound: &Arc<Bound>, shape: u64, steering: u64) -> Result<TimingId, Fault> {
        if let Some(known) = self.timings.find(shape, steering, &bound.kernel.symbol, &mut self.values.caveats)? {
            return Ok(known);
        }
        let (device, options) = (&self.device, &self.options);
        if !bound.kernel.linked.program.steering.reads_data {
            return Ok(self.timings.start(shape, steering, bound, self.buffers.memory.blank(), device, options));
        }
        self.complete(&bound.reads, &[])?;
        self.timings.measure(shape, steering, bound, &self.buffers.memory, &self.device, &self.options)
    }

    /// This waits for a sample that another core is running, so it is best asked late.
    pub fn timing(&mut self, id: TimingId) -> Result<Arc<Simulated>, Fault> {
        self.timings.wait(id, &mut self.values.caveats).map(|timed| timed.simulated.clone())
    }
}
