//! What ptxas saves between instructions: pairs that fuse, branches that become predicates, and loops that it unrolls.

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::{Arithmetic, Cost};
use crate::number::Type;
use crate::program::{Block, End, Instruction, Routine};

/// ptxas predicates up to this many instructions instead of branching around them.
const MAX_PREDICATED_INSTRUCTIONS: f64 = 7.0;
/// ptxas unrolls a counted loop by a factor of up to four, while the body stays under this size.
const MAX_UNROLLED_INSTRUCTIONS: f64 = 128.0;

fn is_float(instruction: &Instruction) -> bool {
    instruction.opcode.split('.').filter_map(Type::named).any(|found| found.format().is_some())
}

/// Whether one machine instruction does the work of both.
fn fuses(first: &Instruction, second: &Instruction) -> bool {
    let is_logic = |name| ["and", "or", "xor", "not"].contains(&name);
    let is_rounded = |instruction: &Instruction| ["rn", "rz", "rm", "rp"].into_iter().any(|mode| instruction.has(mode));
    match (first.name(), second.name()) {
        ("mul", "add" | "sub") if is_float(first) => !is_rounded(first) && !is_rounded(second),
        _ if is_float(first) && first.name() != "setp" || is_float(second) => false,
        ("mul" | "shl" | "add" | "sub" | "neg", "add" | "sub") | ("cvt", "shl" | "add") | ("and", "setp") => true,
        (before, after) => (is_logic(before) || before == "setp") && is_logic(after),
    }
}

/// Fuses each instruction with at most one earlier instruction, whose result nothing else reads.
pub fn fuse(block: &Block, facts: &Facts, costs: &mut [Cost]) {
    let mut writers = FxHashMap::<_, &Instruction>::default();
    for second in &block.instructions {
        let mut sole_sources = second.reads.iter().filter(|source| facts.readers(**source) == 1);
        let first = sole_sources.find_map(|source| writers.get(source).copied().filter(|first| fuses(first, second)));
        for target in &second.writes {
            writers.remove(target);
        }
        if let Some(first) = first {
            let mut kept = std::mem::take(&mut costs[first.id]);
            for arithmetic in [&mut kept.fp32, &mut kept.fp64].into_iter().filter(|arithmetic| arithmetic.plain > 0.0) {
                *arithmetic = Arithmetic { plain: 0.0, fused: 1.0 };
            }
            if matches!(first.name(), "mul" | "setp") {
                costs[second.id] = kept;
            }
        }
        if first.is_none_or(|first| first.name() == "cvt") && second.guard.is_none() {
            writers.extend(second.writes.iter().map(|target| (*target, second)));
        }
    }
}

/// Sets the cost of each block's end to the share of its runs in which the SASS has a branch there.
pub fn branches(routine: &Routine, facts: &Facts, costs: &mut [Cost]) {
    let size =
        |block: &Block, costs: &[Cost]| block.instructions.iter().map(|each| costs[each.id].instructions).sum::<f64>();
    let is_last = |block: usize| {
        routine.blocks[block].instructions.is_empty() && matches!(routine.blocks[block].end, End::Return)
    };
    for (index, block) in routine.blocks.iter().enumerate() {
        // This skips an arm that is short enough to predicate. A guard before the kernel's end becomes an exit instead.
        let past = |arm: usize| match routine.blocks[arm].end {
            End::Jump(join)
                if join > arm && !is_last(join) && size(&routine.blocks[arm], costs) <= MAX_PREDICATED_INSTRUCTIONS =>
            {
                join
            }
            _ => arm,
        };
        costs[block.id].instructions = match block.end {
            End::Jump(target) if target > index => 0.0,
            End::Branch { taken, otherwise, .. } if taken == index || otherwise == index => {
                let times = (MAX_UNROLLED_INSTRUCTIONS / size(block, costs)).floor().clamp(1.0, 4.0);
                if block.may_unroll
                    && let Some(ids) = bookkeeping(block, facts)
                {
                    for id in ids {
                        costs[id] = costs[id].scaled(1.0 / times);
                    }
                    1.0 / times
                } else {
                    1.0
                }
            }
            End::Branch { taken, otherwise, .. }
                if past(taken) == past(otherwise) || past(taken) == otherwise || past(otherwise) == taken =>
            {
                let arms =
                    [(taken, past(otherwise)), (otherwise, past(taken))].into_iter().filter(|(arm, join)| arm != join);
                for arm in arms.map(|(arm, _)| &routine.blocks[arm]) {
                    costs[arm.id].idle_issues = -size(arm, costs);
                    costs[block.id].idle_issues += size(arm, costs);
                }
                0.0
            }
            _ => 1.0,
        };
    }
}

/// The test and the constant steps of a loop of one block, if its trip count is known when it starts.
fn bookkeeping(block: &Block, facts: &Facts) -> Option<Vec<usize>> {
    let writer = |register| block.instructions.iter().rfind(|instruction| instruction.writes.contains(&register));
    let is_step = |instruction: &Instruction| {
        let is_sum = matches!(instruction.name(), "add" | "sub") && !is_float(instruction);
        is_sum && matches!(instruction.reads[..], [_, step] if facts.constant(step).is_some())
    };
    let test = writer(block.end.reads()?)?;
    let changing: Vec<_> = test.reads.iter().filter_map(|source| writer(*source)).collect();
    let [counter] = changing[..] else { return None };
    let follows_step =
        counter.name() == "add" && counter.reads.iter().any(|source| writer(*source).is_some_and(is_step));
    if !is_step(counter) && !follows_step {
        return None;
    }
    let steps = block
        .instructions
        .iter()
        .filter(|instruction| is_step(instruction) && instruction.reads.first() == instruction.writes.first());
    let mut ids: Vec<_> = steps.chain([test, counter]).map(|instruction| instruction.id).collect();
    ids.sort_unstable();
    ids.dedup();
    Some(ids)
}
