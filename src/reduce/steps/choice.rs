//! Which of a context's loops are its work, and which belong to initialisation or to an autotuner.

use rustc_hash::FxHashSet;

use super::loops::Loop;

/// A loop before the last step is work of its own from this share of that step's time on,
const MIN_EARLIER_SHARE: f64 = 0.05;
/// or from this share, if it has more rounds in a row than initialising a model's layers would.
const MIN_BENCHMARK_SHARE: f64 = 0.01;
const MIN_BENCHMARK_ROUNDS: usize = 50;

/// From this share on it is work even if it is not steady, or launches nothing but the step's kernels.
const MIN_SIBLING_SHARE: f64 = 0.5;

/// What the other runs tell of a loop.
pub struct Peers {
    /// The rows that every run launches in a steady loop. An autotuner runs only while its cache is cold.
    steady_rows: FxHashSet<u32>,
    runs: usize,
}

impl Peers {
    /// Each run comes with the loops of all its contexts.
    pub fn new<'a>(runs: impl Iterator<Item = impl Iterator<Item = &'a Loop>>) -> Self {
        let rows: Vec<FxHashSet<_>> =
            runs.map(|loops| loops.filter(|own| own.is_steady()).flat_map(Loop::rows).collect()).collect();
        let count = rows.len();
        Self { steady_rows: rows.into_iter().reduce(|a, b| &a & &b).unwrap_or_default(), runs: count }
    }

    /// A library may pick other kernels for a part of the loop in each run.
    fn all_have(&self, own: &Loop) -> bool {
        let rows = own.rows();
        2 * rows.intersection(&self.steady_rows).count() >= rows.len()
    }
}

/// `loops` are sorted by their ends. `may_be_tuning` says that the context shows signs of an autotuner.
pub fn work(loops: &[Loop], may_be_tuning: bool, peers: &Peers) -> Vec<bool> {
    let last_long = loops.iter().rposition(|each| each.is_long);
    if last_long.is_none() && !may_be_tuning {
        return vec![true; loops.len()];
    }
    // A few like layers in a program's first pass are no step, if a steady loop comes after them.
    let last_step =
        last_long.filter(|&index| loops[index].is_steady() || !loops[index + 1..].iter().any(Loop::is_steady));

    let mut is_work = vec![false; loops.len()];
    let (mut later, mut later_unflushed_rows) = (FxHashSet::default(), FxHashSet::default());
    for (index, own) in loops.iter().enumerate().rev() {
        let tunes_later_work = own.is_flushed && own.launched.iter().any(|(row, _)| later_unflushed_rows.contains(row));
        is_work[index] = match last_step {
            Some(step) if index == step => true,
            _ if tunes_later_work => false,
            Some(step) if index < step && is_sibling(own, &loops[step]) => true,
            Some(step) if index < step => !own.launched.is_subset(&later) && is_earlier_work(own, &loops[step], peers),
            _ => own.is_steady(),
        };
        if is_work[index] {
            later.extend(&own.launched);
            if !own.is_flushed {
                later_unflushed_rows.extend(own.launched.iter().map(|(row, _)| *row));
            }
        }
    }
    is_work
}

/// Whether the loop runs the step's own model in another way, as an evaluation or an earlier request does.
fn is_sibling(own: &Loop, step: &Loop) -> bool {
    let (rows, of_step) = (own.rows(), step.rows());
    let is_same_model = 2 * rows.intersection(&of_step).count() >= rows.len();
    own.is_long && !own.is_flushed && is_same_model && own.time_ns >= MIN_SIBLING_SHARE * step.time_ns
}

fn is_earlier_work(own: &Loop, step: &Loop, peers: &Peers) -> bool {
    if !own.is_steady() || !peers.all_have(own) {
        return false;
    }
    if own.is_flushed {
        // A compiler times its candidates in the same way, and a single run cannot show that it does so only once.
        return step.is_flushed || peers.runs > 1;
    }
    let least = if own.longest_stretch >= MIN_BENCHMARK_ROUNDS { MIN_BENCHMARK_SHARE } else { MIN_EARLIER_SHARE };
    own.time_ns >= least * step.time_ns
}
