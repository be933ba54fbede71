//! The time of each distinct launch. A launch that no data can steer is sampled on another core while the program goes
//! on.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rustc_hash::FxHashMap;

use super::launches::Bound;
use super::{Caveats, Options};
use crate::memory::Memory;
use crate::{Device, Fault, Limits, Simulated};

/// Launches of one shape that differ only in their arguments are all timed until they are this many and have taken this
/// many warp instructions. From then on, `TIMED_PER_DOUBLING` are timed each time that their number doubles.
const ALWAYS_TIMED: u64 = 32;
const MAX_SHAPE_INSTRUCTIONS: u64 = 32_000_000;
const TIMED_PER_DOUBLING: u64 = 8;
/// Setting a sample up takes about as long as this many instructions.
const SETUP_INSTRUCTIONS: u64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimingId(usize);

pub struct Timed {
    pub simulated: Arc<Simulated>,
    stray: Option<(String, String)>,
}

struct Slot {
    running: Option<Receiver<Result<Timed, Fault>>>,
    result: Result<Timed, Fault>,
}

struct Shape {
    distinct: u64,
    first: TimingId,
    latest: TimingId,
}

#[derive(Default)]
pub struct Timings {
    slots: Vec<Slot>,
    /// These go by the digests of the shape and of the steering parameters.
    known: FxHashMap<(u64, u64), TimingId>,
    shapes: FxHashMap<u64, Shape>,
}

fn sample(bound: &Bound, memory: &Memory, device: &Device, options: &Options) -> Result<Timed, Fault> {
    let Options { sample_blocks, max_block_instructions, .. } = *options;
    let (kernel, limits) = (&bound.kernel, Limits { sample_blocks, max_block_instructions, check: &*options.check });
    let timed = kernel.linked.time(&kernel.compiled, &bound.setup(memory), memory, device, &limits);
    let (simulated, stray) = timed.map_err(|fault| fault.in_kernel(&kernel.symbol))?;
    let stray = stray.map(|stray| (kernel.symbol.clone(), stray));
    Ok(Timed { simulated: Arc::new(simulated), stray })
}

impl Timings {
    /// The timing that serves for this launch, unless it needs one of its own.
    pub fn find(
        &mut self,
        shape: u64,
        steering: u64,
        symbol: &str,
        caveats: &mut Caveats,
    ) -> Result<Option<TimingId>, Fault> {
        if let Some(known) = self.known.get(&(shape, steering)) {
            return Ok(Some(*known));
        }
        let Some(own) = self.shapes.get_mut(&shape) else { return Ok(None) };
        own.distinct += 1;
        let Shape { distinct, first, latest } = *own;
        if distinct <= ALWAYS_TIMED
            || distinct * (SETUP_INSTRUCTIONS + self.wait(first, caveats)?.simulated.instructions)
                <= MAX_SHAPE_INSTRUCTIONS
            || distinct.is_multiple_of(distinct.next_power_of_two() / 2 / TIMED_PER_DOUBLING)
        {
            return Ok(None);
        }
        caveats.thinned.insert(symbol.to_owned());
        self.known.insert((shape, steering), latest);
        Ok(Some(latest))
    }

    fn add(&mut self, shape: u64, steering: u64, slot: Slot) -> TimingId {
        let id = TimingId(self.slots.len());
        self.slots.push(slot);
        self.known.insert((shape, steering), id);
        self.shapes.entry(shape).or_insert(Shape { distinct: 1, first: id, latest: id }).latest = id;
        id
    }

    pub fn measure(
        &mut self,
        shape: u64,
        steering: u64,
        bound: &Bound,
        memory: &Memory,
        device: &Device,
        options: &Options,
    ) -> Result<TimingId, Fault> {
        let result = Ok(sample(bound, memory, device, options)?);
        Ok(self.add(shape, steering, Slot { running: None, result }))
    }

    pub fn start(
        &mut self,
        shape: u64,
        steering: u64,
        bound: &Arc<Bound>,
        memory: Memory,
        device: &Arc<Device>,
        options: &Options,
    ) -> TimingId {
        let (sender, receiver) = mpsc::channel();
        let (bound, device, options) = (bound.clone(), device.clone(), options.clone());
        rayon::spawn_fifo(move || drop(sender.send(sample(&bound, &memory, &device, &options))));
        let result = Err("the sample was lost".to_owned().into());
        self.add(shape, steering, Slot { running: Some(receiver), result })
    }

    pub fn wait(&mut self, id: TimingId, caveats: &mut Caveats) -> Result<&Timed, Fault> {
        let slot = &mut self.slots[id.0];
        if let Some(result) = slot.running.take().and_then(|receiver| receiver.recv().ok()) {
            slot.result = result;
        }
        let timed = slot.result.as_mut().map_err(|fault| fault.clone())?;
        caveats.stray = caveats.stray.take().or(timed.stray.take());
        Ok(timed)
    }
}
