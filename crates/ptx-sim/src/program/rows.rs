//! Register allocation by linear scan. PTX has a new register for nearly every value, and a row for each would not fit
//! the host's caches.

use rustc_hash::FxHashSet;

use super::Routine;
use crate::registers::Register;

#[derive(Default)]
pub struct Assignment {
    /// This is indexed by id.
    pub registers: Vec<Register>,
    pub rows: u32,
    pub undefined: Vec<Register>,
}

/// The first and the last position at which a register is live, with the blocks in their order.
#[derive(Clone, Copy)]
struct Interval {
    register: Register,
    first: usize,
    last: usize,
}

struct Liveness {
    /// This is indexed by id.
    intervals: Vec<Option<Interval>>,
    undefined: Vec<Register>,
}

impl Liveness {
    fn cover(&mut self, register: Register, position: usize) {
        let unseen = Interval { register, first: position, last: position };
        let interval = self.intervals[register.id as usize].get_or_insert(unseen);
        interval.first = interval.first.min(position);
        interval.last = interval.last.max(position);
    }

    fn analyse(routine: &Routine) -> Self {
        let mut liveness = Self { intervals: vec![None; routine.ids as usize], undefined: Vec::new() };
        let presets: FxHashSet<_> = routine.presets.iter().map(|(register, _)| *register).collect();
        let mut predecessors = vec![Vec::new(); routine.blocks.len()];
        let (mut defined, mut live_in, mut extents) = (FxHashSet::default(), Vec::new(), Vec::new());
        let mut position = 0;
        for (index, block) in routine.blocks.iter().enumerate() {
            let start = position;
            let mut mention = |register: Register, is_defined: bool, position: usize| {
                if presets.contains(&register) {
                    return;
                }
                liveness.cover(register, position);
                if is_defined {
                    defined.insert((index, register));
                } else if !defined.contains(&(index, register)) {
                    live_in.push((index, register));
                }
            };
            for instruction in &block.instructions {
                instruction.reads.iter().for_each(|read| mention(*read, false, position));
                instruction.scratches.iter().for_each(|scratch| mention(*scratch, true, position));
                // Lanes whose guard is false keep the old value.
                instruction.writes.iter().for_each(|written| mention(*written, instruction.guard.is_none(), position));
                position += 1;
            }
            if let Some(read) = block.end.reads() {
                mention(read, false, position);
            }
            block.end.successors().into_iter().for_each(|next| predecessors[next].push(index));
            extents.push((start, position));
            position += 1;
        }

        live_in.sort_unstable_by_key(|(_, register)| *register);
        let mut reached_by = vec![None; routine.blocks.len()];
        while let Some((index, register)) = live_in.pop() {
            if reached_by[index].replace(register) == Some(register) {
                continue;
            }
            liveness.cover(register, extents[index].0);
            if index == 0 {
                liveness.undefined.push(register);
            }
            for &before in &predecessors[index] {
                liveness.cover(register, extents[before].1);
                if !defined.contains(&(before, register)) {
                    live_in.push((before, register));
                }
            }
        }
        liveness
    }
}

/// `draft` has rows of its own for each register.
pub fn assign(draft: &Routine) -> Assignment {
    let Liveness { intervals, undefined } = Liveness::analyse(draft);
    // Only an instruction that cannot run names a register that is never live.
    let mut registers = vec![Register::SINK; draft.ids as usize];
    let mut intervals: Vec<_> = intervals.into_iter().flatten().collect();
    intervals.extend(draft.presets.iter().map(|&(register, _)| Interval { register, first: 0, last: usize::MAX }));
    intervals.retain(|interval| interval.register.id >= Register::FIXED_ROWS);
    intervals.sort_by_key(|interval| interval.first);
    let mut by_end = intervals.clone();
    by_end.sort_by_key(|interval| interval.last);
    let mut ended = by_end.into_iter().peekable();

    let (mut rows, mut free) = (Register::FIXED_ROWS, Vec::new());
    for Interval { register, first, .. } in intervals {
        // An instruction of several steps may write a result before it reads an operand, so the two never share a row.
        while let Some(over) = ended.next_if(|interval| interval.last < first) {
            let Register { low, high, .. } = registers[over.register.id as usize];
            free.extend([high, low].into_iter().filter(|row| *row != 0));
        }
        let mut take = || {
            free.pop().unwrap_or_else(|| {
                rows += 1;
                rows - 1
            })
        };
        let (low, high) = (take(), if register.is_wide() { take() } else { 0 });
        registers[register.id as usize] = Register { id: register.id, low, high };
    }
    let undefined = undefined.into_iter().map(|register| registers[register.id as usize]).collect();
    Assignment { registers, rows, undefined }
}
