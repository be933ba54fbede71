//! Orders blocks so that a warp which always runs its earliest lanes reconverges as soon as it can:
//! each join comes after its branches, and each loop is whole before what follows it.

use super::{Block, End};

/// Drops the blocks that nothing leads to.
pub fn ordered(blocks: Vec<Block>) -> Vec<Block> {
    let successors: Vec<_> = blocks.iter().map(|block| block.end.successors()).collect();
    let forward = reverse_postorder(&successors);
    let mut rank = vec![usize::MAX; blocks.len()];
    for (position, &block) in forward.iter().enumerate() {
        rank[block] = position;
    }
    // A block sorts by the heads of the loops around it, the outermost first, and then by itself.
    let mut keys = loop_heads(&forward, &rank, &successors);
    keys.iter_mut().zip(&rank).for_each(|(key, rank)| key.push(*rank));
    let mut order = forward;
    order.sort_by(|a, b| keys[*a].cmp(&keys[*b]));

    let mut place = vec![0; blocks.len()];
    for (position, &block) in order.iter().enumerate() {
        place[block] = position;
    }
    let mut blocks: Vec<_> = blocks.into_iter().map(Some).collect();
    let moved = |index: &usize| {
        let mut block = blocks[*index].take()?;
        block.end.retarget(&place);
        Some(block)
    };
    joined(order.iter().filter_map(moved).collect())
}

fn reverse_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; successors.len()]);
    let mut open = vec![(0, successors[0].iter().rev())];
    seen[0] = true;
    while let Some((block, rest)) = open.last_mut() {
        match rest.next() {
            Some(&next) if !std::mem::replace(&mut seen[next], true) => {
                open.push((next, successors[next].iter().rev()))
            }
            Some(_) => {}
            None => {
                order.push(*block);
                open.pop();
            }
        }
    }
    order.reverse();
    order
}

/// For each block, the ranks of the heads of the loops that hold it.
fn loop_heads(forward: &[usize], rank: &[usize], successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); rank.len()];
    for &block in forward {
        successors[block].iter().for_each(|&next| predecessors[next].push(block));
    }
    let mut heads = vec![Vec::new(); rank.len()];
    for &head in forward {
        let mut open = predecessors[head].clone();
        while let Some(block) = open.pop() {
            if rank[block] >= rank[head] && heads[block].last() != Some(&rank[head]) {
                heads[block].push(rank[head]);
                open.extend(&predecessors[block]);
            }
        }
    }
    heads
}

/// Merges a block into the one before if nothing else leads to it, since labels for debuggers split many blocks.
fn joined(blocks: Vec<Block>) -> Vec<Block> {
    let mut entries = vec![0; blocks.len()];
    blocks.iter().flat_map(|block| block.end.successors()).for_each(|target| entries[target] += 1);
    let (mut kept, mut place): (Vec<Block>, _) = (Vec::new(), Vec::new());
    for (index, block) in blocks.into_iter().enumerate() {
        match kept.last_mut() {
            Some(last) if entries[index] == 1 && matches!(last.end, End::Jump(target) if target == index) => {
                last.instructions.extend(block.instructions);
                last.end = block.end;
                last.line = block.line;
                last.may_unroll &= block.may_unroll;
            }
            _ => kept.push(block),
        }
        place.push(kept.len() - 1);
    }
    kept.iter_mut().for_each(|block| block.end.retarget(&place));
    kept
}
