//! Runs a kernel's blocks one at a time, and tells the meter all that they do.

mod access;
mod arguments;
mod barriers;
mod buffer;
mod completion;
mod memory;
mod paths;
mod warp;

pub use self::arguments::{Files, bind};
use self::barriers::Barriers;
use self::buffer::Buffer;
use self::completion::CompletionCounter;
pub use self::memory::Memory;
use self::warp::Warp;
use super::meter::Meter;
use super::ops::Thread;
use super::program::Program;
use super::registers::{LANES, Registers};
use super::sample::Sampled;
use super::{Fault, FaultKind, Limits};

const MAX_WRITTEN_BYTES: usize = 4 << 30;

pub struct Machine<'a> {
    program: &'a Program,
    pub memory: Memory,
    pub meter: Meter<'a>,
    /// The first thread of the block that is running.
    thread: Thread,
    barriers: Barriers,
    completion: CompletionCounter,
    /// Register files that can be used again, by routine.
    spare: Vec<Vec<Registers>>,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, memory: Memory, meter: Meter<'a>, thread: Thread) -> Self {
        let spare = vec![Vec::new(); program.routines.len()];
        Self {
            program,
            memory,
            meter,
            thread,
            barriers: Barriers::default(),
            completion: CompletionCounter::default(),
            spare,
        }
    }

    /// Warps take short turns, so that their accesses reach the caches in roughly the order that they would on the
    /// device.
    pub fn run_block(&mut self, block: Sampled, limits: &Limits) -> Result<(), Fault> {
        self.thread.block_index = block.index;
        self.meter.start_block(block);
        self.completion.start_block(block.position);
        self.barriers = Barriers::default();
        self.memory.shared.fill(0);
        let threads = self.thread.block.iter().product::<u32>() as usize;
        let mut warps = Vec::new();
        for index in 0..threads.div_ceil(LANES) {
            warps.push(Warp::new(self, index, threads - index * LANES)?);
        }
        let mut executed = 0;
        while warps.iter().any(|warp| !warp.has_ended()) {
            let mut busiest = None;
            for warp in warps.iter_mut().filter(|warp| warp.can_run()) {
                let turn = warp.take_turn(self)?;
                executed += turn;
                busiest = busiest.max(Some((turn, warp.line)));
            }
            let released = self.release_barriers(&mut warps);
            if let Some((_, line)) = busiest {
                self.check_limits(executed, line, limits)?;
            } else if !released {
                return Err(self.deadlock(&warps));
            }
        }
        Ok(())
    }

    fn check_limits(&self, executed: u64, line: u32, limits: &Limits) -> Result<(), Fault> {
        if executed > limits.max_block_instructions {
            return Err(endless(line, self.thread.block_index, limits));
        }
        if self.memory.buffers.iter().map(Buffer::written_bytes).sum::<usize>() > MAX_WRITTEN_BYTES {
            return Err(Fault::at(
                line,
                "the sampled blocks write to more than 4 GiB; give the kernel a smaller problem",
            ));
        }
        (limits.check)().map_err(|reason| Fault::new(FaultKind::Stopped, line, reason))
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

fn endless(line: u32, block: [u32; 3], limits: &Limits) -> Fault {
    Fault::new(
        FaultKind::InstructionLimit,
        line,
        format!(
            "block {} was still running here after {} warp instructions. The loop may be endless for these `args`, or \
             wait for another block, which the simulator runs before or after it, if at all",
            triple(block),
            limits.max_block_instructions
        ),
    )
}
