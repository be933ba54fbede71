//! One warp: its calls, its branches, and the instructions between them.

use super::Machine;
use super::access::Access;
use super::paths::{Path, Paths, State};
use crate::Fault;
use crate::address::{self, Space};
use crate::ops::{Action, Call, Thread};
use crate::program::{Block, End, Instruction, Preset, Routine, Slot};
use crate::registers::{ALL_LANES, LANES, Lanes, Mask, Registers, lanes, mask_of, per_lane};

/// A warp runs about this many instructions before the next warp has its turn.
const TURN_INSTRUCTIONS: u64 = 128;
/// A loop that polls memory more often than this yields to the warp's other lanes. A compare-and-swap loop needs fewer
/// polls even when all 32 lanes contend.
const MAX_POLLS: u32 = 40;
const MAX_CALL_DEPTH: usize = 256;
/// The device's limit on a thread's local memory.
const MAX_STACK_BYTES: u64 = 512 << 10;

pub struct Frame {
    pub routine: usize,
    pub registers: Registers,
    pub paths: Paths,
    /// The frame's offset in each thread's stack.
    base: usize,
    callers: Mask,
    /// The slots in the caller's frame that take the results.
    results: Vec<Slot>,
}

pub struct Warp {
    pub index: usize,
    pub frames: Vec<Frame>,
    stacks: Lanes<Vec<u8>>,
    /// The barrier at which all its lanes wait.
    pub barrier: Option<usize>,
    /// The line of the latest branch or barrier.
    pub line: u32,
    exited: Mask,
    polls: u32,
}

/// What keeps a path from going straight on.
enum Break<'a> {
    /// The path waits in this state, after it has advanced by this many instructions.
    Wait(State, usize),
    Call(&'a Call, Mask),
}

impl Warp {
    pub fn new(machine: &mut Machine, index: usize, threads: usize) -> Result<Self, Fault> {
        let line = machine.program.routines[0].blocks.first().map_or(0, |block| block.line);
        let mut warp =
            Self { index, frames: Vec::new(), stacks: Default::default(), barrier: None, line, exited: 0, polls: 0 };
        warp.enter(machine, 0, ALL_LANES >> (LANES - threads.min(LANES)), Vec::new())?;
        Ok(warp)
    }

    pub fn has_ended(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn can_run(&self) -> bool {
        !self.has_ended() && self.barrier.is_none()
    }

    /// Returns the number of instructions that it ran.
    pub fn take_turn(&mut self, machine: &mut Machine) -> Result<u64, Fault> {
        let program = machine.program;
        let mut executed = 0;
        while executed < TURN_INSTRUCTIONS && self.barrier.is_none() {
            let Some(frame) = self.frames.last_mut() else { break };
            let Some(path) = frame.paths.take_next() else {
                self.unblock(machine);
                continue;
            };
            let block = &program.routines[frame.routine].blocks[path.block];
            executed += (block.instructions.len() - path.instruction) as u64 + 1;
            self.run(machine, block, path)?;
        }
        Ok(executed)
    }

    fn run(&mut self, machine: &mut Machine, block: &Block, path: Path) -> Result<(), Fault> {
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        let mut access = Access { machine, warp: self.index, stacks: &mut self.stacks, has_polled: false };
        for (at, instruction) in block.instructions.iter().enumerate().skip(path.instruction) {
            let mask = instruction.guard.map_or(path.mask, |guard| path.mask & frame.registers.holds(guard));
            let stop = if mask == 0 { None } else { step(&mut access, frame, instruction, mask)? };
            if !matches!(stop, Some(Break::Wait(_, 0))) {
                access.machine.meter.retire(self.index, frame.routine, instruction, mask);
            }
            let Some(stop) = stop else { continue };
            self.line = instruction.line;
            let onward = |steps, mask, state| Path { instruction: at + steps, mask, state, ..path };
            return match stop {
                Break::Wait(state, steps) => {
                    frame.paths.add(onward(steps, mask, state));
                    frame.paths.add(onward(1, path.mask & !mask, State::Ready));
                    Ok(())
                }
                // Lanes that call another function come back to this instruction.
                Break::Call(call, callers) => {
                    frame.paths.add(onward(0, mask & !callers, State::Ready));
                    frame.paths.add(onward(1, path.mask & !mask | callers, State::Ready));
                    self.call(machine, call, callers)
                }
            };
        }
        if access.has_polled {
            self.polls += 1;
        }
        self.branch(machine, block, path)
    }

    fn branch(&mut self, machine: &mut Machine, block: &Block, path: Path) -> Result<(), Fault> {
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        machine.meter.branch(self.index, frame.routine, block, path.mask);
        self.line = block.line;
        let mut go = |target: usize, mask: Mask| {
            let mut state = State::Ready;
            if target <= path.block && mask != 0 && self.polls > MAX_POLLS {
                self.polls = 0;
                state = State::Yielded;
            }
            frame.paths.add(Path { state, ..Path::at_start(target, mask) });
        };
        match &block.end {
            End::Jump(target) => go(*target, path.mask),
            End::Branch { condition, taken, otherwise } => {
                let holds = frame.registers.holds(*condition);
                go(*taken, path.mask & holds);
                go(*otherwise, path.mask & !holds);
            }
            End::Indexed { index, targets } => {
                let indices = frame.registers.read::<u32>(*index);
                for lane in lanes(path.mask) {
                    let beyond = || Fault::at(block.line, format!("the branch's table has no entry {}", indices[lane]));
                    go(*targets.get(indices[lane] as usize).ok_or_else(beyond)?, 1 << lane);
                }
            }
            End::Return => {}
            End::Exit => self.exited |= path.mask,
        }
        Ok(())
    }

    /// Makes progress when no path of the current frame is ready.
    fn unblock(&mut self, machine: &mut Machine) {
        let Some(frame) = self.frames.last_mut() else { return };
        let Some(first) = frame.paths.all().first().map(|path| path.state) else { return self.leave(machine) };
        if frame.paths.wake(State::Yielded) {
            return;
        }
        // No other lane can arrive now, so the lanes that wait to reconverge go on with those that are present.
        let reconverged = frame.paths.take_all(State::Reconverging);
        let present = reconverged.iter().fold(0, |lanes, path| lanes | path.mask);
        for path in reconverged {
            let instruction =
                &machine.program.routines[frame.routine].blocks[path.block].instructions[path.instruction];
            if let Action::Collective(collective) = &instruction.action {
                (collective.take)(&mut frame.registers, path.mask, present);
            }
            machine.meter.retire(self.index, frame.routine, instruction, path.mask);
            frame.paths.add(Path { instruction: path.instruction + 1, state: State::Ready, ..path });
        }
        if present == 0
            && let State::AtBarrier(id) = first
        {
            self.barrier = Some(id);
            machine.arrive(self.index, id);
        }
    }

    fn call(&mut self, machine: &mut Machine, call: &Call, callers: Mask) -> Result<(), Fault> {
        let Some(caller) = self.frames.last() else { return Ok(()) };
        let (from, address) =
            (caller.base, caller.registers.read::<u64>(call.callee)[callers.trailing_zeros() as usize]);
        let (program, index) = (machine.program, address::routine_at(address));
        let sizes = |slots: &[Slot]| slots.iter().map(|slot| slot.bytes).collect::<Vec<_>>();
        let is_callable = |callee: &&Routine| {
            index > 0
                && sizes(&callee.parameters) == sizes(&call.arguments)
                && sizes(&callee.results) == sizes(&call.results)
        };
        let Some(callee) = program.routines.get(index).filter(is_callable) else {
            return Err(Fault::at(self.line, format!("{address:#x} is not a function that takes these arguments")));
        };
        if callee.blocks.is_empty() {
            return match callee.name.as_str() {
                "vprintf" => Ok(()),
                "__assertfail" => Err(Fault::at(self.line, "an assertion failed; check the `args`")),
                name => {
                    Err(Fault::unsupported(self.line, &format!("a call to `{name}`, whose code is not in the PTX")))
                }
            };
        }
        let to = self.stacks[0].len();
        self.enter(machine, index, callers, call.results.clone())?;
        self.copy_slots(callers, (from, &call.arguments), (to, &callee.parameters));
        Ok(())
    }

    fn enter(&mut self, machine: &mut Machine, index: usize, callers: Mask, results: Vec<Slot>) -> Result<(), Fault> {
        let (routine, base) = (&machine.program.routines[index], self.stacks[0].len());
        let end = routine.frame_bytes.saturating_add(base as u64);
        if self.frames.len() >= MAX_CALL_DEPTH || end > MAX_STACK_BYTES {
            return Err(Fault::at(
                self.line,
                "the stack overflows: calls nest too deep, or local arrays are too large",
            ));
        }
        self.stacks.iter_mut().for_each(|stack| stack.resize((end as usize).next_multiple_of(32), 0));
        let mut registers = machine.spare[index].pop().unwrap_or_else(|| Registers::new(routine.rows));
        let thread = |lane| Thread { number: (self.index * LANES + lane) as u32, ..machine.thread };
        for (register, preset) in &routine.presets {
            let values = match *preset {
                Preset::Constant(bits) => [bits; LANES],
                Preset::Special(special) => per_lane(|lane| special.value(&thread(lane)).into()),
                Preset::Frame(offset) => [Space::Local.generic(offset.wrapping_add(base as u64)); LANES],
            };
            registers.write(*register, ALL_LANES, &values);
        }
        let mut paths = Paths::default();
        paths.add(Path::at_start(0, callers));
        self.frames.push(Frame { routine: index, registers, paths, base, callers, results });
        Ok(())
    }

    fn leave(&mut self, machine: &mut Machine) {
        let Some(frame) = self.frames.pop() else { return };
        if let Some(caller) = self.frames.last_mut() {
            caller.paths.remove_lanes(self.exited);
            let (results, base) = (&machine.program.routines[frame.routine].results, caller.base);
            self.copy_slots(frame.callers, (frame.base, results), (base, &frame.results));
        }
        self.stacks.iter_mut().for_each(|stack| stack.truncate(frame.base));
        machine.spare[frame.routine].push(frame.registers);
    }

    /// Copies arguments or results between frames. Each side is a frame's offset and the slots in that frame.
    fn copy_slots(&mut self, mask: Mask, (from, sources): (usize, &[Slot]), (to, targets): (usize, &[Slot])) {
        for lane in lanes(mask) {
            for (source, target) in sources.iter().map(|slot| slot.range()).zip(targets) {
                self.stacks[lane].copy_within(from + source.start..from + source.end, to + target.offset as usize);
            }
        }
    }
}

#[inline(always)]
fn step<'a>(
    access: &mut Access,
    frame: &mut Frame,
    instruction: &'a Instruction,
    mask: Mask,
) -> Result<Option<Break<'a>>, Fault> {
    let registers = &mut frame.registers;
    match &instruction.action {
        Action::Compute(compute) => compute(registers, mask),
        Action::Collective(collective) => {
            (collective.offer)(registers, mask);
            let (elsewhere, members) = (frame.paths.lanes(), registers.read::<u32>(collective.members));
            if elsewhere != 0 && lanes(mask).any(|lane| members[lane] & elsewhere != 0) {
                return Ok(Some(Break::Wait(State::Reconverging, 0)));
            }
            (collective.take)(registers, mask, mask);
        }
        Action::Barrier(barrier) => {
            let id = access.machine.reach(access.warp, barrier, registers, mask, instruction.line)?;
            return Ok(barrier.waits.then_some(Break::Wait(State::AtBarrier(id), 1)));
        }
        Action::Call(call) => {
            let callees = registers.read::<u64>(call.callee);
            let first = callees[mask.trailing_zeros() as usize];
            return Ok(Some(Break::Call(call, mask & mask_of(|lane| callees[lane] == first))));
        }
        Action::Clock(target) => registers.write(*target, mask, &[access.machine.meter.clock(access.warp); LANES]),
        Action::Trap => return Err(Fault::at(instruction.line, "the kernel traps here; check the `args`")),
        Action::Unsupported(reason) => {
            let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
            return Err(Fault::unsupported(instruction.line, &format!("`{}`{reason}", instruction.opcode)));
        }
        action => access.perform(action, instruction, registers, mask)?,
    }
    Ok(None)
}
