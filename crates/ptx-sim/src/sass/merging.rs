//! ptxas joins adjacent accesses to shared memory into wider ones, where it can prove their alignment.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::{Access, Cost};
use crate::address::Space;
use crate::ops::{Action, Transfer};
use crate::program::Block;
use crate::registers::Register;

/// Accesses that may be merged. A base register and an offset map to the instruction's id and the access's size.
type Run = BTreeMap<(Register, i64), (usize, usize)>;

pub fn merge(block: &Block, facts: &Facts, costs: &mut [Cost]) {
    let (mut run, mut are_stores) = (Run::new(), false);
    for instruction in &block.instructions {
        let is_shared = |transfer: &Transfer| transfer.place.space == Some(Space::Shared);
        let (access, ends_run) = match &instruction.action {
            Action::Load(load) if is_shared(load) => (Some((load, false)), are_stores),
            Action::Store(store) if is_shared(store) => (Some((store, true)), !are_stores),
            Action::Load(other) | Action::Store(other) => (None, other.place.space.is_none() && !other.is_parameter),
            Action::Compute(_) => (None, false),
            _ => (None, instruction.name() != "mov"),
        };
        if ends_run {
            widen(std::mem::take(&mut run), facts, costs);
        }
        if let Some((transfer, stores)) = access
            && !transfer.is_volatile
            && instruction.guard.is_none()
        {
            are_stores = stores;
            run.entry((transfer.place.base, transfer.place.offset as i64))
                .or_insert((instruction.id, transfer.bytes()));
        }
        for base in &instruction.writes {
            widen(run.extract_if((*base, i64::MIN)..=(*base, i64::MAX), |_, _| true).collect(), facts, costs);
        }
    }
    widen(run, facts, costs);
}

fn widen(mut run: Run, facts: &Facts, costs: &mut [Cost]) {
    while let Some((&(base, start), _)) = run.first_key_value() {
        let adjacent = |bytes: usize| {
            let (mut offsets, mut covered) = (Vec::new(), 0);
            while covered < bytes {
                offsets.push(start.checked_add(covered as i64)?);
                covered += run.get(&(base, *offsets.last()?))?.1;
            }
            (covered == bytes && facts.is_aligned(base, start as u64, bytes)).then_some((bytes, offsets))
        };
        let (bytes, offsets) = [16, 8, 4].into_iter().find_map(adjacent).unwrap_or((0, vec![start]));
        let mut members: Vec<_> =
            offsets.into_iter().filter_map(|offset| Some((run.remove(&(base, offset))?.0, offset))).collect();
        members.sort_unstable();
        if let [(first, offset), rest @ ..] = &members[..]
            && !rest.is_empty()
        {
            costs[*first].access = Access::Widened { shift: start - offset, bytes };
            rest.iter().for_each(|(id, _)| costs[*id] = Cost { access: Access::Absorbed, ..Cost::default() });
        }
    }
}
