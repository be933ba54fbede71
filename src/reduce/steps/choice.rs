//! Which of a context's loops are its work, and which belong to initialisation or to an autotuner.

use rustc_hash::FxHashSet;

use super::loops::Loop;

/// A loop before the last step is work of its own from this share of that step's time on.
const MIN_EARLIER_SHARE: f64 = 0.05;

/// `loops` are sorted by their ends. `may_be_tuning` says that the context shows signs of an autotuner.
pub fn work(loops: &[Loop], may_be_tuning: bool) -> Vec<bool> {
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
            Some(step) if index < step => {
                own.is_steady()
                    && (!own.is_flushed || loops[step].is_flushed)
                    && !own.launched.is_subset(&later)
                    && own.time_ns >= MIN_EARLIER_SHARE * loops[step].time_ns
            }
            _ => own.is_steady() && !tunes_later_work,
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
