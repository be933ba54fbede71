//! The time of each distinct launch. A launch that no data can steer is sampled on another core while the program goes
//! on.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rustc_hash::FxHashMap;

use super::buffers::WORKSPACE;
use super::launches::Bound;
use super::{Caveats, Options};
use crate::memory::Memory;
use crate::{Device, Fault, Limits, Simulated};

/// Launches of one shape that differ only in their arguments are all timed until they are this many and have taken this
/// many warp instructions. From then on, `TIMED_PER_DOUBLING` are timed each time that their number doubles.
const ALWAYS_TIMED: u64 = 32;
const MAX_SHAPE_INSTRUCTIONS: u64 = 32_000_000;
const TIMED_PER_DOUBLING: u64 = 8;
/// Timing a launch on other data needs that data's values, which a benchmark loop would otherwise never compute. So
/// launches that differ in nothing else are timed until they are this many, or have taken this many warp instructions.
const MAX_DATA_TIMED: u64 = 8;
const MAX_DATA_INSTRUCTIONS: u64 = 50_000_000;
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

/// Digests of all that can tell two launches' times apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inputs {
    pub shape: u64,
    pub parameters: u64,
    pub data: u64,
}

/// The timings of launches that differ only in their data.
struct Retimed {
    count: u64,
    /// The warp instructions that those after the first have taken, with their inputs' values.
    instructions: u64,
    latest: TimingId,
}

#[derive(Default)]
pub struct Timings {
    slots: Vec<Slot>,
    known: FxHashMap<Inputs, TimingId>,
    /// These go by the shape and the parameters.
    retimed: FxHashMap<(u64, u64), Retimed>,
    shapes: FxHashMap<u64, Shape>,
}

pub fn sample(bound: &Bound, memory: &Memory, device: &Device, options: &Options) -> Result<Timed, Fault> {
    let Options { sample_blocks, max_block_instructions, .. } = *options;
    let (kernel, limits) = (&bound.kernel, Limits { sample_blocks, max_block_instructions, check: &*options.check });
    let timed = kernel.linked.time(&kernel.compiled, &bound.setup(memory), memory, device, &limits);
    let (simulated, stray) = timed.map_err(|fault| fault.in_kernel(&kernel.symbol))?;
    // Work is put off and dropped by the buffers that it was expected to touch, so another one would get wrong values.
    let is_expected =
        |buffer: &usize| *buffer == WORKSPACE || bound.reads.contains(buffer) || bound.writes.contains(buffer);
    if !simulated.buffers.iter().all(is_expected) {
        let message =
            "it reaches one allocation from a pointer into another, which is not supported; pass both pointers";
        return Err(Fault::from(message.to_owned()).in_kernel(&kernel.symbol));
    }
    let stray = stray.map(|stray| (kernel.symbol.clone(), stray));
    Ok(Timed { simulated: Arc::new(simulated), stray })
}

impl Timings {
    /// The timing that serves for this launch, unless it needs one of its own.
    pub fn find(&mut self, inputs: Inputs, symbol: &str, caveats: &mut Caveats) -> Result<Option<TimingId>, Fault> {
        if let Some(known) = self.known.get(&inputs) {
            return Ok(Some(*known));
        }
        let earlier = match self.retimed.get(&(inputs.shape, inputs.parameters)) {
            Some(own) if own.count >= MAX_DATA_TIMED || own.instructions > MAX_DATA_INSTRUCTIONS => Some(own.latest),
            Some(own) => {
                let latest = own.latest;
                self.thin(inputs.shape, caveats)?.map(|_| latest)
            }
            None => self.thin(inputs.shape, caveats)?,
        };
        if let Some(earlier) = earlier {
            caveats.thinned.insert(symbol.to_owned());
            self.known.insert(inputs, earlier);
        }
        Ok(earlier)
    }

    /// Counts a distinct launch, and returns the shape's latest timing if it has too many for another.
    fn thin(&mut self, shape: u64, caveats: &mut Caveats) -> Result<Option<TimingId>, Fault> {
        let Some(own) = self.shapes.get_mut(&shape) else { return Ok(None) };
        own.distinct += 1;
        let Shape { distinct, first, latest } = *own;
        let is_timed = distinct <= ALWAYS_TIMED
            || distinct * (SETUP_INSTRUCTIONS + self.wait(first, caveats)?.simulated.instructions)
                <= MAX_SHAPE_INSTRUCTIONS
            || distinct.is_multiple_of(distinct.next_power_of_two() / 2 / TIMED_PER_DOUBLING);
        Ok(Some(latest).filter(|_| !is_timed))
    }

    fn add(&mut self, inputs: Inputs, slot: Slot) -> TimingId {
        let id = TimingId(self.slots.len());
        self.slots.push(slot);
        self.known.insert(inputs, id);
        self.shapes.entry(inputs.shape).or_insert(Shape { distinct: 1, first: id, latest: id }).latest = id;
        id
    }

    /// Adds the timing of a launch that its data steers. That data took `input_instructions` to compute.
    pub fn add_timed(&mut self, inputs: Inputs, timed: Timed, input_instructions: u64) -> TimingId {
        let instructions = input_instructions + timed.simulated.instructions;
        let latest = self.add(inputs, Slot { running: None, result: Ok(timed) });
        self.retimed
            .entry((inputs.shape, inputs.parameters))
            .and_modify(|own| {
                *own = Retimed { count: own.count + 1, instructions: own.instructions + instructions, latest }
            })
            .or_insert(Retimed { count: 1, instructions: 0, latest });
        latest
    }

    pub fn start(
        &mut self,
        inputs: Inputs,
        bound: &Arc<Bound>,
        memory: Memory,
        device: &Arc<Device>,
        options: &Options,
    ) -> TimingId {
        let (sender, receiver) = mpsc::channel();
        let (bound, device, options) = (bound.clone(), device.clone(), options.clone());
        rayon::spawn_fifo(move || drop(sender.send(sample(&bound, &memory, &device, &options))));
        let result = Err("the sample was lost".to_owned().into());
        self.add(inputs, Slot { running: Some(receiver), result })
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
