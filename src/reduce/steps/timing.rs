//! What start times tell of a sequence: how long a round lasts, how often the host waits, and which launches overlap.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::loops::{Loop, positions};
use super::sequence::{Event, Sequence};
use crate::kernel::Activity;
use crate::stats;

/// The slowest rounds stay out of the mean, since they may hold a recompilation or a hiccup of the host.
const SLOWEST_SHARE: f64 = 0.15;

/// A usual round of a loop. A wait in every fourth round lengthens it too, which a median would hide.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub elapsed_ns: f64,
    pub syncs: f64,
}

#[derive(Default)]
pub struct Overlap {
    /// How long each of these kernels waited for the one before it in its stream, having been started early.
    pub waits: Vec<(Event, f64)>,
    /// For this long, a kernel ran beside one of another stream.
    pub concurrent_ns: f64,
    pub kernel_ns: f64,
    /// The launches that ran beside another.
    pub concurrent: FxHashSet<Event>,
}

/// A round lasts from the end of the round before it, so the first has no time.
pub fn of_loop(sequence: &Sequence, of: &Loop) -> Option<Pace> {
    let (mut elapsed, mut syncs) = (Vec::new(), Vec::new());
    let mut before: Option<(u32, usize, u64)> = None;
    // The start of an estimated launch is made up.
    for round in of.rounds.iter().filter(|round| positions(round).all(|at| !sequence.launch(at).is_estimated)) {
        let kernels = positions(round).filter(|&position| sequence.computes(position));
        let (last, end_ns) = (kernels.clone().next_back()?, kernels.map(|position| end_ns(sequence, position)).max()?);
        if let Some((_, earlier, earlier_end_ns)) = before.filter(|(end, ..)| *end == round.start) {
            elapsed.push(end_ns.saturating_sub(earlier_end_ns) as f64);
            syncs.push(syncs_between(sequence, earlier..last) as f64);
        }
        before = Some((round.end, last, end_ns));
    }
    Some(Pace { elapsed_ns: trimmed_mean(elapsed)?, syncs: stats::median(&mut syncs)? })
}

/// A marked part without a loop is a step itself. The sequence holds only marked launches.
pub fn of_marks(sequence: &Sequence) -> Option<Pace> {
    let (mut elapsed, mut syncs, mut first) = (Vec::new(), Vec::new(), 0);
    for calls in &sequence.context_facts()?.marked {
        let part = first
            ..(first..sequence.events.len())
                .find(|&at| sequence.launch(at).order >= calls.end)
                .unwrap_or(sequence.events.len());
        if let Some(end_ns) = part.clone().map(|position| end_ns(sequence, position)).max() {
            elapsed.push(end_ns.saturating_sub(sequence.launch(first).start_ns) as f64);
            syncs.push(syncs_between(sequence, first..part.end - 1) as f64);
        }
        first = part.end;
    }
    Some(Pace { elapsed_ns: trimmed_mean(elapsed)?, syncs: stats::median(&mut syncs)? })
}

fn trimmed_mean(mut elapsed: Vec<f64>) -> Option<f64> {
    elapsed.sort_unstable_by(f64::total_cmp);
    let kept = (elapsed.len() as f64 * (1.0 - SLOWEST_SHARE)) as usize;
    stats::mean(elapsed.get(..kept.max(1))?)
}

fn end_ns(sequence: &Sequence, position: usize) -> u64 {
    let launch = sequence.launch(position);
    launch.start_ns.saturating_add(launch.duration_ns as u64)
}

/// Where the collector does not see the host's calls, each copy to the host stands for a sync.
fn syncs_between(sequence: &Sequence, launches: Range<usize>) -> usize {
    let Some(syncs) = sequence.context_facts().and_then(|facts| facts.syncs.as_ref()) else {
        return launches.filter(|&position| sequence.facts(position).activity == Activity::CopyToHost).count();
    };
    let until = |position: usize| syncs.partition_point(|&call| call < sequence.launch(position).order);
    until(launches.end).saturating_sub(until(launches.start))
}

pub fn overlap(sequence: &Sequence) -> Overlap {
    let is_timed = |&position: &usize| sequence.computes(position) && !sequence.launch(position).is_estimated;
    let mut kernels: Vec<_> = sequence.positions().filter(is_timed).map(|position| position as u32).collect();
    kernels.sort_by_key(|&position| sequence.launch(position as usize).start_ns);
    // Rounded times overlap by up to a tick.
    let tick_ns = sequence.run.tick_ns.unwrap_or(0.0);
    let (mut overlap, mut stream_ends, mut latest_end) = (Overlap::default(), FxHashMap::default(), 0_u64);
    let mut ends_latest = 0;
    for position in kernels.into_iter().map(|position| position as usize) {
        let (launch, end) = (sequence.launch(position), end_ns(sequence, position));
        let before = |time: u64| (time.min(end).saturating_sub(launch.start_ns) as f64 - tick_ns).max(0.0);
        let stream_end = stream_ends.entry(launch.stream).or_insert(0);
        // A stream runs its kernels in order, so one that also ends early is a branch of a graph.
        let waited_ns = if launch.stream > 0 && *stream_end < end { before(*stream_end) } else { 0.0 };
        if waited_ns > 0.0 {
            overlap.waits.push((sequence.events[position], waited_ns));
        }
        if before(latest_end) > waited_ns {
            overlap.concurrent_ns += before(latest_end) - waited_ns;
            overlap.concurrent.extend([sequence.events[position], sequence.events[ends_latest]]);
        }
        if end > latest_end {
            ends_latest = position;
        }
        overlap.kernel_ns += launch.duration_ns;
        (*stream_end, latest_end) = (end.max(*stream_end), end.max(latest_end));
    }
    overlap
}
