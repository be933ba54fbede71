//! Drops the work that would leave memory as it already is. Most benchmark loops are such work.
//!
//! An operation that has run before, on buffers of the same versions, is known to give the same versions again. So a
//! run of known operations can be followed on versions alone, and wherever it comes back to an earlier state, all that
//! lies between is left out.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::buffers::{Buffers, digest};
use super::operation::{Done, Operation};
use crate::Fault;

const MAX_RESULTS: usize = 1 << 20;
/// Hashing is worth it while it takes a small part of the time that the work did.
const MAX_HASHED_BYTES_PER_INSTRUCTION: u64 = 64;
const ALWAYS_HASHED_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Memo {
    /// The buffers that each operation's latest result depended on, by its key.
    inputs: FxHashMap<u64, Vec<usize>>,
    /// The new versions of the altered buffers, by the digest of an operation and its inputs' versions.
    results: FxHashMap<u64, Vec<(usize, u64)>>,
}

/// Known operations that have been followed, and not yet run.
#[derive(Default)]
struct Trail<'a> {
    operations: Vec<&'a Operation>,
    /// A digest of how memory differs from the real one after each operation. No difference is zero.
    states: IndexSet<u64, FxBuildHasher>,
    versions: FxHashMap<usize, u64>,
}

impl<'a> Trail<'a> {
    fn version(&self, buffers: &Buffers, buffer: usize) -> u64 {
        self.versions.get(&buffer).copied().unwrap_or(buffers.states[buffer].version)
    }

    fn follow(&mut self, operation: &'a Operation, result: &[(usize, u64)], buffers: &Buffers) {
        let mut state = self.states.last().copied().unwrap_or(0);
        for &(buffer, version) in result {
            state ^= digest((buffer, self.version(buffers, buffer))) ^ digest((buffer, version));
            self.versions.insert(buffer, version);
        }
        self.operations.push(operation);
        let steps = if state == 0 { 0 } else { self.states.insert_full(state).0 + 1 };
        self.operations.truncate(steps);
        self.states.truncate(steps);
    }
}

fn situation(operation: &Operation, inputs: &[usize], version: impl Fn(usize) -> u64) -> u64 {
    digest((operation.key, inputs.iter().map(|&buffer| (buffer, version(buffer))).collect::<Vec<_>>()))
}

impl Memo {
    /// `execute` gives `None` for work that it left undone.
    pub fn run(
        &mut self,
        operations: &[Operation],
        buffers: &mut Buffers,
        mut execute: impl FnMut(&Operation, &mut Buffers) -> Result<Option<Done>, Fault>,
    ) -> Result<(), Fault> {
        let mut trail = Trail::default();
        let mut run_all = |memo: &mut Self, trail: Trail, buffers: &mut Buffers| {
            trail.operations.into_iter().try_for_each(|operation| {
                let done = execute(operation, buffers)?;
                memo.learn(operation, done, buffers);
                Ok(())
            })
        };
        for operation in operations {
            let inputs = self.inputs.get(&operation.key);
            let situation = inputs.map(|inputs| situation(operation, inputs, |buffer| trail.version(buffers, buffer)));
            if let Some(result) = situation.and_then(|situation| self.results.get(&situation)) {
                trail.follow(operation, result, buffers);
            } else {
                trail.operations.push(operation);
                run_all(self, std::mem::take(&mut trail), buffers)?;
            }
        }
        run_all(self, trail, buffers)
    }

    fn learn(&mut self, operation: &Operation, done: Option<Done>, buffers: &mut Buffers) {
        let Some(Done { read, written, altered, instructions, is_repeatable }) = done else {
            for &buffer in operation.writes.iter() {
                buffers.states[buffer].version = buffers.fresh_version();
                buffers.states[buffer].is_unreal = true;
            }
            return;
        };
        let mut inputs: Vec<_> =
            read.iter().chain(&written).copied().filter(|own| Some(*own) != operation.replaces).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let before = situation(operation, &inputs, |buffer| buffers.states[buffer].version);
        let is_unreal = inputs.iter().any(|buffer| buffers.states[*buffer].is_unreal);
        for &buffer in read.iter().chain(&written) {
            let affordable = ALWAYS_HASHED_BYTES + instructions * MAX_HASHED_BYTES_PER_INSTRUCTION;
            buffers.states[buffer].is_worth_hashing = buffers.memory.buffers[buffer].bytes <= affordable;
        }
        let mut result = Vec::new();
        for buffer in altered {
            let version = buffers.content_version(buffer).unwrap_or_else(|| digest((before, buffer)));
            (buffers.states[buffer].version, buffers.states[buffer].is_unreal) = (version, is_unreal);
            result.push((buffer, version));
        }
        if self.results.len() > MAX_RESULTS {
            *self = Self::default();
        }
        if !is_repeatable {
            return;
        }
        // Work that does not read what it writes would only write the same again.
        if !written.iter().any(|buffer| read.contains(buffer)) {
            self.results.insert(situation(operation, &inputs, |buffer| buffers.states[buffer].version), result.clone());
        }
        self.results.insert(before, result);
        self.inputs.insert(operation.key, inputs);
    }
}
