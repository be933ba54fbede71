//! One block: its warps, and what they share.

use super::barriers::Barriers;
use super::warp::Warp;
use super::{Machine, Origin, Peers, Stop, triple, turn};
use crate::address::SHARED_START;
use crate::memory::Memory;
use crate::meter::Meter;
use crate::ops::Thread;
use crate::program::Preset;
use crate::registers::{LANES, Register};
use crate::{Fault, FaultKind, Limits};

const MAX_WRITTEN_BYTES: usize = 4 << 30;
/// A block that polls is given this long before another has a turn, in case it waits in a way that goes unrecognised.
const MAX_POLLING_INSTRUCTIONS: u64 = 1 << 20;
/// A sampled block that only waits for this many rounds is taken to wait for a block that was skipped.
const MAX_SAMPLED_WAITING_ROUNDS: u32 = 8192;
const INSTRUCTIONS_BETWEEN_CHECKS: u64 = 1 << 16;

pub struct Block<'a> {
    warps: Vec<Warp>,
    pub state: State<'a>,
    pub executed: u64,
    /// The special registers that follow from the block's index.
    specials: Vec<(Register, u32)>,
}

pub struct State<'a> {
    /// The block's first thread.
    pub(super) thread: Thread,
    pub(super) shared: Vec<u8>,
    pub(super) barriers: Barriers,
    pub meter: Option<Meter<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Ended,
    /// All its warps wait for a change in memory. It may have got further before that.
    Waits {
        has_advanced: bool,
    },
    /// It makes room for other blocks, and may well have more to do.
    Yields,
}

impl<'a> Block<'a> {
    /// A block is started again and again, since its registers are costly to set up.
    pub fn new(machine: &Machine) -> Self {
        let thread = machine.setup.thread;
        let threads = thread.block.iter().product::<u32>() as usize;
        let reserved = SHARED_START - u64::from(machine.shared_start);
        let shared_bytes =
            reserved + machine.program.layout.dynamic_shared_offset + u64::from(thread.dynamic_shared_bytes);
        Self {
            warps: (0..threads.div_ceil(LANES)).map(|index| Warp::new(index, threads - index * LANES)).collect(),
            state: State { thread, shared: vec![0; shared_bytes as usize], barriers: Barriers::default(), meter: None },
            executed: 0,
            specials: Vec::new(),
        }
    }

    pub fn start(&mut self, machine: &mut Machine, index: [u32; 3]) -> Result<(), Fault> {
        self.executed = 0;
        self.state.thread.block_index = index;
        self.state.shared.fill(0);
        self.state.barriers.reset();
        self.specials.clear();
        for (register, preset) in &machine.program.routines[0].presets {
            if let Preset::Special(special) = preset
                && special.is_of_block()
            {
                self.specials.push((*register, special.value(&self.state.thread)));
            }
        }
        self.warps.iter_mut().try_for_each(|warp| warp.start(machine, &self.state.thread, &self.specials))
    }

    /// Warps take short turns, so that their accesses reach the caches in roughly the order that they would on the
    /// device.
    pub fn run(&mut self, machine: &mut Machine<'a>, memory: &Memory, limits: &Limits) -> Result<Progress, Stop> {
        let (began, mut waiting_rounds, mut has_advanced) = (self.executed, 0, false);
        while self.warps.iter().any(|warp| !warp.has_ended()) {
            let (before, mut busiest, mut all_wait, mut has_polled) = (machine.output.instructions, None, true, false);
            for warp in self.warps.iter_mut().filter(|warp| warp.can_run()) {
                let turn = turn::take_turn(warp, machine, &mut self.state, memory)?;
                self.executed += turn;
                machine.output.instructions += turn;
                busiest = busiest.max(Some((turn, warp.line)));
                all_wait &= warp.polls.is_waiting();
                has_polled |= warp.polls.has_polled();
            }
            let released = self.state.release_barriers(machine.program, &mut self.warps);
            let Some((_, line)) = busiest else {
                if released {
                    continue;
                }
                return Err(self.state.deadlock(machine, &self.warps).into());
            };
            if self.executed > limits.max_block_instructions {
                return Err(self.endless(machine, limits.max_block_instructions).into());
            }
            if before / INSTRUCTIONS_BETWEEN_CHECKS != machine.output.instructions / INSTRUCTIONS_BETWEEN_CHECKS {
                check(machine, line, limits)?;
            }
            waiting_rounds = if all_wait && !released { waiting_rounds + 1 } else { 0 };
            has_advanced |= waiting_rounds == 0;
            match machine.peers {
                Peers::Sampled(_) if waiting_rounds > MAX_SAMPLED_WAITING_ROUNDS => {
                    return Ok(Progress::Waits { has_advanced });
                }
                Peers::InOrder if waiting_rounds > 0 => return Ok(Progress::Waits { has_advanced }),
                Peers::InOrder if has_polled && self.executed - began > MAX_POLLING_INSTRUCTIONS => {
                    return Ok(Progress::Yields);
                }
                _ => {}
            }
        }
        Ok(Progress::Ended)
    }

    pub fn endless(&self, machine: &Machine, instructions: u64) -> Fault {
        let line = self.warps.iter().find(|warp| warp.can_run()).map_or(0, |warp| warp.line);
        let cause = match machine.setup.origin {
            Origin::Described => "be endless for these `args`, or wait for a change that no block makes",
            Origin::Program => {
                "be endless, or wait for the host or for another kernel, neither of which runs meanwhile"
            }
        };
        let block = triple(self.state.thread.block_index);
        let message = format!(
            "block {block} was still running here after {instructions} warp instructions. The loop may {cause}"
        );
        Fault::new(FaultKind::InstructionLimit, line, message)
    }
}

fn check(machine: &Machine, line: u32, limits: &Limits) -> Result<(), Fault> {
    if machine.output.overlay.held_bytes() > MAX_WRITTEN_BYTES {
        return Err(Fault::at(line, "a few blocks write to more than 4 GiB; give the kernel a smaller problem"));
    }
    (limits.check)().map_err(|reason| Fault::new(FaultKind::Stopped, line, reason))
}
