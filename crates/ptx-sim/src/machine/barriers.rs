//! A block's barriers. As on the device, they count whole warps, and do not wait for warps that have ended.

use super::paths::State;
use super::warp::Warp;
use super::{Machine, triple};
use crate::Fault;
use crate::ops::{Action, Barrier};
use crate::registers::{LANES, Mask, Registers};

pub type Barriers = [BarrierState; 16];

#[derive(Clone, Default)]
pub struct BarrierState {
    /// This is `None` if the barrier is for the whole block.
    expected_warps: Option<usize>,
    arrived: Vec<usize>,
    /// For `bar.red`, `voters` counts the threads that have arrived, and `holding` those whose predicate is true.
    holding: u32,
    voters: u32,
}

impl Machine<'_> {
    /// Records that some of a warp's lanes have reached a barrier, and returns the barrier's number.
    pub(super) fn reach(
        &mut self,
        warp: usize,
        barrier: &Barrier,
        registers: &Registers,
        mask: Mask,
        line: u32,
    ) -> Result<usize, Fault> {
        let first = |register| registers.read::<u32>(register)[mask.trailing_zeros() as usize] as usize;
        let id = first(barrier.id);
        let state = self.barriers.get_mut(id).ok_or_else(|| Fault::at(line, format!("there is no barrier {id}")))?;
        state.expected_warps = barrier.threads.map(|threads| first(threads).div_ceil(LANES));
        if let Some(tally) = barrier.tally {
            state.holding += (registers.holds(tally.condition) & mask).count_ones();
            state.voters += mask.count_ones();
        }
        if !barrier.waits {
            self.arrive(warp, id);
        }
        Ok(id)
    }

    pub(super) fn arrive(&mut self, warp: usize, id: usize) {
        self.barriers[id].arrived.push(warp);
    }

    /// Wakes the warps at each complete barrier, and returns whether there was one.
    pub(super) fn release_barriers(&mut self, warps: &mut [Warp]) -> bool {
        let alive = warps.iter().filter(|warp| !warp.has_ended()).count();
        let mut released = false;
        for (id, state) in self.barriers.iter_mut().enumerate() {
            let expected = state.expected_warps.unwrap_or(alive).max(1);
            if state.arrived.len() < expected {
                continue;
            }
            released = true;
            let mut met: Vec<_> = state.arrived.drain(..expected).collect();
            let time = self.meter.barrier_release_time(&met);
            met.retain(|warp| warps[*warp].barrier == Some(id) && !state.arrived.contains(warp));
            let (holding, voters) = (std::mem::take(&mut state.holding), std::mem::take(&mut state.voters));
            for index in met {
                self.meter.wait_until(index, time);
                warps[index].barrier = None;
                let Some(frame) = warps[index].frames.last_mut() else { continue };
                for path in frame.paths.all().iter().filter(|path| path.state == State::AtBarrier(id)) {
                    let block = &self.program.routines[frame.routine].blocks[path.block];
                    if let Action::Barrier(Barrier { tally: Some(tally), .. }) =
                        block.instructions[path.instruction - 1].action
                    {
                        frame.registers.write(tally.target, path.mask, &[(tally.result)(holding, voters); LANES]);
                    }
                }
                frame.paths.wake(State::AtBarrier(id));
            }
        }
        released
    }

    pub(super) fn deadlock(&self, warps: &[Warp]) -> Fault {
        let (id, line) = warps.iter().find_map(|warp| Some((warp.barrier?, warp.line))).unwrap_or_default();
        let (state, alive) = (&self.barriers[id], warps.iter().filter(|warp| !warp.has_ended()).count());
        let (expected, arrived) = (state.expected_warps.unwrap_or(alive) * LANES, state.arrived.len() * LANES);
        Fault::at(
            line,
            format!(
                "barrier {id} cannot complete in block {}: it waits for {expected} threads, {arrived} have arrived, \
                 and any others have ended or wait at another barrier; check `block`",
                triple(self.thread.block_index)
            ),
        )
    }
}
