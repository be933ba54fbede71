//! The interpreter's loop: one warp's instructions and branches, until another warp has its turn.

use multiversion::multiversion;

use super::access::Access;
use super::paths::{Path, State};
use super::polls::Polls;
use super::warp::{Frame, Warp};
use super::{Machine, Peers, Stop, atomic, block, transfer};
use crate::Fault;
use crate::memory::Memory;
use crate::ops::{Action, Call};
use crate::program::{Block, End, Instruction};
use crate::registers::{LANES, Mask, Registers, lanes, mask_of};

/// Under the meter, a warp runs about this many instructions before the next warp has its turn.
const TURN_INSTRUCTIONS: u64 = 128;
/// Otherwise its turn is longer, since its registers are then in the host's cache.
const UNMETERED_TURN_INSTRUCTIONS: u64 = 1024;
/// Without the meter, the clock runs about as it does for a warp that shares its scheduler.
const UNMETERED_CYCLES_PER_INSTRUCTION: u64 = 8;

/// What keeps a path from going straight on.
enum Break<'a> {
    /// The path waits in this state, after it has advanced by this many instructions.
    Wait(State, usize),
    Call(&'a Call, Mask),
}

/// Returns the number of instructions that the warp ran.
#[multiversion(targets("x86_64+avx2+fma+bmi2+popcnt"))]
pub fn take_turn<'a>(
    warp: &mut Warp,
    machine: &mut Machine<'a>,
    state: &mut block::State<'a>,
    memory: &Memory,
) -> Result<u64, Stop> {
    let began = warp.executed;
    let end = began + if state.meter.is_some() { TURN_INSTRUCTIONS } else { UNMETERED_TURN_INSTRUCTIONS };
    warp.polls.start_turn();
    while warp.executed < end && warp.barrier.is_none() {
        let Some(frame) = warp.frames.last_mut() else { break };
        let Some(path) = frame.paths.take_next() else {
            warp.unblock(machine, state);
            continue;
        };
        let mut access =
            Access { machine, block: state, memory, warp: warp.index, stack: &mut warp.stack, polled: None };
        let mut position = Position { executed: warp.executed, line: warp.line, exited: warp.exited };
        let call = run(&mut access, frame, path, &mut position, &mut warp.polls, end)?;
        Position { executed: warp.executed, line: warp.line, exited: warp.exited } = position;
        if let Some((call, callers)) = call {
            warp.call(machine, state, memory, call, callers)?;
        }
        if warp.polls.has_repeated() && matches!(machine.peers, Peers::InOrder) {
            break;
        }
    }
    Ok(warp.executed - began)
}

struct Position {
    executed: u64,
    line: u32,
    exited: Mask,
}

/// Follows a path for as long as it leads the warp. Returns the call that it has come to, if any.
#[inline(always)]
fn run<'a>(
    access: &mut Access<'_, 'a>,
    frame: &mut Frame,
    mut path: Path,
    position: &mut Position,
    polls: &mut Polls,
    end: u64,
) -> Result<Option<(&'a Call, Mask)>, Stop> {
    let blocks = &access.machine.program.routines[frame.routine].blocks;
    loop {
        let block = &blocks[path.block];
        let rest = &block.instructions[path.instruction..];
        for (done, instruction) in rest.iter().enumerate() {
            let mask = match instruction.guard {
                Some(guard) => path.mask & frame.registers.holds(guard),
                None => path.mask,
            };
            let stop = match &instruction.action {
                _ if mask == 0 => None,
                Action::Compute(compute) => {
                    compute(&mut frame.registers, mask);
                    None
                }
                _ => step(access, frame, instruction, mask, position.executed)?,
            };
            if let Some(meter) = &mut access.block.meter
                && !matches!(stop, Some(Break::Wait(_, 0)))
            {
                meter.retire(access.warp, frame.routine, instruction, mask);
            }
            let Some(stop) = stop else { continue };
            // The meter's turns count to the end of the basic block.
            position.executed += if access.block.meter.is_some() { rest.len() } else { done } as u64 + 1;
            position.line = instruction.line;
            let at = path.instruction + done;
            let onward = |steps, mask, state| Path { instruction: at + steps, mask, state, ..path };
            return Ok(match stop {
                Break::Wait(state, steps) => {
                    frame.paths.add(onward(steps, mask, state));
                    frame.paths.add(onward(1, path.mask & !mask, State::Ready));
                    None
                }
                // Lanes that call another function come back to this instruction.
                Break::Call(call, callers) => {
                    frame.paths.add(onward(0, mask & !callers, State::Ready));
                    frame.paths.add(onward(1, path.mask & !mask | callers, State::Ready));
                    Some((call, callers))
                }
            });
        }
        position.executed += rest.len() as u64 + 1;
        position.line = block.line;
        if let Some(digest) = access.polled.take() {
            polls.add(block.id, digest);
        }
        if let Some(meter) = &mut access.block.meter {
            meter.branch(access.warp, frame.routine, block, path.mask);
        }
        let Some(next) = branch(frame, block, path, position, polls)? else { return Ok(None) };
        if position.executed >= end || polls.has_repeated() || !frame.paths.would_lead(next.block) {
            frame.paths.add(next);
            return Ok(None);
        }
        path = next;
    }
}

/// Returns the path if all its lanes go on together. Otherwise its parts are added to the frame's paths.
#[inline(always)]
fn branch(
    frame: &mut Frame,
    block: &Block,
    path: Path,
    position: &mut Position,
    polls: &mut Polls,
) -> Result<Option<Path>, Fault> {
    let mut go = |target: usize, mask: Mask| {
        let yields = target <= path.block && polls.take_yield();
        Path { state: if yields { State::Yielded } else { State::Ready }, ..Path::at_start(target, mask) }
    };
    let last = match &block.end {
        End::Jump(target) => go(*target, path.mask),
        End::Branch { condition, taken, otherwise } => match path.mask & frame.registers.holds(*condition) {
            0 => go(*otherwise, path.mask),
            holds if holds == path.mask => go(*taken, holds),
            holds => {
                frame.paths.add(go(*taken, holds));
                go(*otherwise, path.mask & !holds)
            }
        },
        End::Indexed { index, targets } => {
            let indices = frame.registers.read::<u32>(*index);
            for lane in lanes(path.mask) {
                let beyond = || Fault::at(block.line, format!("the branch's table has no entry {}", indices[lane]));
                frame.paths.add(go(*targets.get(indices[lane] as usize).ok_or_else(beyond)?, 1 << lane));
            }
            return Ok(None);
        }
        End::Return => return Ok(None),
        End::Exit => {
            position.exited |= path.mask;
            return Ok(None);
        }
    };
    if last.state == State::Ready {
        return Ok(Some(last));
    }
    frame.paths.add(last);
    Ok(None)
}

#[inline(always)]
fn step<'a>(
    access: &mut Access,
    frame: &mut Frame,
    instruction: &'a Instruction,
    mask: Mask,
    executed: u64,
) -> Result<Option<Break<'a>>, Stop> {
    let registers = &mut frame.registers;
    match &instruction.action {
        Action::Load(load) => transfer::load(access, load, instruction, registers, mask)?,
        Action::Store(store) => transfer::store(access, store, instruction, registers, mask)?,
        Action::Collective(collective) => {
            (collective.offer)(registers, mask);
            let (elsewhere, (members, _)) = (frame.paths.lanes(), registers.rows(collective.members));
            if elsewhere != 0 && lanes(mask).any(|lane| members[lane] & elsewhere != 0) {
                return Ok(Some(Break::Wait(State::Reconverging, 0)));
            }
            (collective.take)(registers, mask, mask);
        }
        Action::Barrier(barrier) => {
            let id = access.block.barriers.reach(access.warp, barrier, registers, mask, instruction.line)?;
            return Ok(barrier.waits.then_some(Break::Wait(State::AtBarrier(id), 1)));
        }
        Action::Call(call) => {
            let callees = registers.read::<u64>(call.callee);
            let first = callees[mask.trailing_zeros() as usize];
            return Ok(Some(Break::Call(call, mask & mask_of(|lane| callees[lane] == first))));
        }
        Action::Clock(target) => {
            let metered = access.block.meter.as_ref().map(|meter| meter.clock(access.warp));
            registers.write(*target, mask, &[metered.unwrap_or(executed * UNMETERED_CYCLES_PER_INSTRUCTION); LANES]);
        }
        action => perform(access, action, instruction, registers, mask)?,
    }
    Ok(None)
}

/// Carries out an action that cannot divert the path.
fn perform(
    access: &mut Access,
    action: &Action,
    instruction: &Instruction,
    registers: &mut Registers,
    mask: Mask,
) -> Result<(), Stop> {
    let timer = access.block.meter.as_mut().map(|meter| meter.timer(access.warp));
    match (action, timer) {
        (Action::Compute(compute), _) => compute(registers, mask),
        (Action::Load(load), _) => transfer::load(access, load, instruction, registers, mask)?,
        (Action::Store(store), _) => transfer::store(access, store, instruction, registers, mask)?,
        (Action::Copy(copy), _) => transfer::copy(access, copy, instruction, registers, mask)?,
        (Action::Atomic(own), _) => atomic::update(access, own, instruction, registers, mask)?,
        (Action::Sequence(steps), _) => {
            for step in steps {
                perform(access, step, instruction, registers, mask)?;
            }
        }
        (Action::CommitCopies, Some(timer)) => timer.commit_copies(),
        (Action::AwaitCopies(pending), Some(timer)) => timer.await_copies(*pending),
        (Action::Fence, _) => {
            if let Peers::Sampled(skipped) = &mut access.machine.peers {
                skipped.fence();
            }
        }
        (Action::Trap, _) => {
            let advice = access.machine.advice("the `args`");
            return Err(Fault::at(instruction.line, format!("the kernel traps here{advice}")).into());
        }
        (Action::Unsupported(reason), _) => {
            let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
            return Err(Fault::unsupported(instruction.line, &format!("`{}`{reason}", instruction.opcode)).into());
        }
        _ => {}
    }
    Ok(())
}
