//! Finds what a benchmark harness or an autotuner launches for its own sake: cache flushes and trials.

use std::ops::Range;

use super::sequence::Sequence;

/// Filling a buffer larger than the L2 cache takes at least this long.
const MIN_FLUSH_NS: f64 = 10e3;
/// A harness flushes again and again. A fill with no other within this many kernels is the program's own.
const MAX_KERNELS_BETWEEN_FLUSHES: usize = 8;
/// A trial that XLA checks before and after has at most this many kernels.
const MAX_KERNELS_OF_A_TRIAL: usize = 4;
/// A configuration was benchmarked if this many of its launches came after a flush.
const MIN_FLUSHED_LAUNCHES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    Flush,
    /// An autotuner timed the configuration, in order to pick one.
    Trial,
}

/// Consecutive launches of one kernel in one configuration, with the flushes among them.
struct Batch {
    launched: (u32, u32),
    positions: Range<usize>,
    flushed_launches: usize,
    /// How often it turns to launching without a flush: for a first call, a warm-up or the program's own call.
    unflushed_stretches: usize,
    was_last_flushed: bool,
}

/// A role for each position of the sequence.
pub fn roles(sequence: &Sequence) -> Vec<Role> {
    let mut roles = vec![Role::Program; sequence.events.len()];
    let (mut previous, mut kernels_since) = (None, 0);
    for position in sequence.positions().filter(|&position| sequence.computes(position)) {
        if !sequence.facts(position).may_flush_cache || sequence.launch(position).duration_ns < MIN_FLUSH_NS {
            kernels_since += 1;
            continue;
        }
        if let Some(previous) = previous
            && kernels_since <= MAX_KERNELS_BETWEEN_FLUSHES
        {
            roles[previous] = Role::Flush;
            roles[position] = Role::Flush;
        }
        (previous, kernels_since) = (Some(position), 0);
    }
    if roles.contains(&Role::Flush) {
        mark_trials(&batches(sequence, &roles), &mut roles);
    }
    mark_checked_trials(sequence, &mut roles);
    roles
}

/// XLA's autotuner flushes no cache, but surrounds each trial with kernels of its own.
fn mark_checked_trials(sequence: &Sequence, roles: &mut [Role]) {
    let (mut previous, mut kernels_since) = (None, 0);
    for position in sequence.positions().filter(|&position| sequence.computes(position)) {
        if !sequence.facts(position).checks_trials {
            kernels_since += 1;
            continue;
        }
        let start = if kernels_since <= MAX_KERNELS_OF_A_TRIAL { previous.unwrap_or(position) } else { position };
        roles[start..=position].fill(Role::Trial);
        (previous, kernels_since) = (Some(position), 0);
    }
}

fn batches(sequence: &Sequence, roles: &[Role]) -> Vec<Batch> {
    let (mut batches, mut is_flushed) = (Vec::<Batch>::new(), false);
    for position in sequence.positions().filter(|&position| sequence.computes(position)) {
        if roles[position] == Role::Flush {
            is_flushed = true;
            continue;
        }
        let launched = sequence.launched(position);
        let mut batch = batches.pop_if(|batch| batch.launched == launched).unwrap_or(Batch {
            launched,
            positions: position..position,
            flushed_launches: 0,
            unflushed_stretches: 0,
            was_last_flushed: true,
        });
        batch.positions.end = position + 1;
        batch.flushed_launches += usize::from(is_flushed);
        batch.unflushed_stretches += usize::from(!is_flushed && batch.was_last_flushed);
        batch.was_last_flushed = std::mem::take(&mut is_flushed);
        batches.push(batch);
    }
    batches
}

/// An autotuner benchmarks configurations of one kernel in turn, and then launches one of them again. A sweep over
/// problem sizes looks the same but for that return.
fn mark_trials(batches: &[Batch], roles: &mut [Role]) {
    let mut first = 0;
    for (index, batch) in batches.iter().enumerate() {
        let tried = &batches[first..index];
        let is_benchmarked = batch.flushed_launches >= MIN_FLUSHED_LAUNCHES;
        if tried.first().is_some_and(|other| other.launched.0 != batch.launched.0) {
            first = index;
        } else if is_pick(batch, tried) {
            for role in &mut roles[tried[0].positions.start..batch.positions.start] {
                if *role == Role::Program {
                    *role = Role::Trial;
                }
            }
            first = index + 1;
        }
        if !is_benchmarked {
            first = index + 1;
        }
    }
}

/// If the last trial is picked, the program's own launches join its batch.
fn is_pick(batch: &Batch, tried: &[Batch]) -> bool {
    let Some(first) = tried.first() else { return false };
    let goes_on =
        batch.flushed_launches >= MIN_FLUSHED_LAUNCHES && batch.unflushed_stretches > first.unflushed_stretches;
    goes_on || tried.iter().any(|trial| trial.launched == batch.launched)
}
