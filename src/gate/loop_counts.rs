//! Brings the loops of both sides to one count of rounds, unless the program itself chose another.
//!
//! A count that is the same in every run of a side belongs to the program, so more rounds are more work. One that
//! varies is driven by a clock, so that loop is compared by the round.

use std::borrow::Cow;
use std::collections::HashMap;

use super::view::Rows;
use crate::kernel::{Count, RowKey};
use crate::model::measurement::Measurement;
use crate::model::series::Series;

/// Runs whose rounds differ by this ratio, and whose launches do not, found different levels of one loop nest.
const MIN_LEVEL_RATIO: f64 = 1.9;
/// No clock takes a count that was fixed further than this ratio.
const MAX_CLOCK_RATIO: f64 = 1.25;

/// The rounds of a loop in each run of one side, as bits. Rows of one loop have the same.
type Rounds = Vec<Option<u64>>;

/// A row of the base and one of head that do the same work, by their indices.
pub type Link = (usize, usize);

/// How many rounds each row is compared at. A row that has `None` counts as it is.
pub struct LoopCounts {
    pub base: Vec<Option<f64>>,
    pub head: Vec<Option<f64>>,
}

/// One loop, as both sides ran it.
struct Loop {
    base: Count,
    head: Count,
    base_runs: usize,
    /// One of its kernels has as many launches in every whole run of a side, so only the search can have varied.
    is_fixed: bool,
    /// One of its kernels has as many launches on both sides, in a round and in a whole run.
    is_equal: bool,
    links: Vec<Link>,
}

impl LoopCounts {
    /// `sides` are the measurements that the rows are of.
    pub fn new(base: &Rows, head: &Rows, links: &[Link], sides: [&Measurement; 2]) -> Self {
        let mut counts = Self { base: vec![None; base.len()], head: vec![None; head.len()] };
        let (mut of_base, mut of_head) = (HashMap::new(), HashMap::new());
        for ((base_rounds, head_rounds), own) in loops(base, head, links, sides) {
            let Some((base_count, head_count)) = own.counts() else { continue };
            for (base, head) in own.links {
                (counts.base[base], counts.head[head]) = (Some(base_count), Some(head_count));
            }
            of_base.entry(base_rounds).or_insert(base_count);
            of_head.entry(head_rounds).or_insert(head_count);
        }
        let (linked_base, linked_head): (Vec<_>, Vec<_>) = links.iter().copied().unzip();
        follow_their_loops(&mut counts.base, base, &linked_base, &of_base);
        follow_their_loops(&mut counts.head, head, &linked_head, &of_head);
        counts
    }
}

pub fn scaled<'a>(rows: &Rows<'a>, counts: &[Option<f64>]) -> Rows<'a> {
    let scale = |(row, count): (&Cow<'a, Series>, &Option<f64>)| match count {
        Some(rounds) => Cow::Owned(row.at_rounds(*rounds)),
        None => row.clone(),
    };
    rows.iter().zip(counts).map(scale).collect()
}

pub fn has_timed_loop(series: &Series) -> bool {
    rounds_of(series).is_some_and(|(_, count)| count.least != count.most)
}

fn rounds_of(series: &Series) -> Option<(Rounds, Count)> {
    let rounds = series.rounds()?;
    let count = Count::of_runs(&Vec::from_iter(rounds.iter().flatten().copied()));
    let launches =
        Count::of_runs(&Vec::from_iter(series.launches.iter().filter(|&&own| own > 0).map(|&own| own as f64)));
    if count.most / count.least > MIN_LEVEL_RATIO * launches.most / launches.least {
        return None;
    }
    Some((rounds.into_iter().map(|rounds| rounds.map(f64::to_bits)).collect(), count))
}

/// The loops come in the order of their first links, so that the result never depends on a hash.
fn loops(base: &Rows, head: &Rows, links: &[Link], sides: [&Measurement; 2]) -> Vec<((Rounds, Rounds), Loop)> {
    let [whole_base, whole_head]: [HashMap<&RowKey, &Series>; 2] =
        sides.map(|side| side.whole_run().iter().map(|series| (&series.key, series)).collect());
    let (mut loops, mut indices) = (Vec::new(), HashMap::new());
    for &link in links {
        let (before, now) = (&base[link.0], &head[link.1]);
        let Some(((base_rounds, base), (head_rounds, head))) = rounds_of(before).zip(rounds_of(now)) else { continue };
        let index = *indices.entry((base_rounds, head_rounds)).or_insert_with_key(|rounds| {
            loops.push((
                rounds.clone(),
                Loop {
                    base,
                    head,
                    base_runs: before.launches.len(),
                    is_fixed: false,
                    is_equal: false,
                    links: Vec::new(),
                },
            ));
            loops.len() - 1
        });
        let own = &mut loops[index].1;
        own.links.push(link);
        if let Some((a, b)) = whole_base.get(&before.key).zip(whole_head.get(&now.key)) {
            own.is_fixed |= a.has_constant_launches() && b.has_constant_launches();
            own.is_equal |= a.has_usual_launches_of(b) && before.has_round_of(now) == Some(true);
        }
    }
    loops
}

impl Loop {
    /// The rounds of the base and of head. This is `None` where both count as they are.
    fn counts(&self) -> Option<(f64, f64)> {
        let Self { base, head, .. } = self;
        let varies = base.least != base.most || head.least != head.most;
        let has_grown = base.least == base.most && self.base_runs > 2 && head.least > MAX_CLOCK_RATIO * base.most;
        if has_grown && !self.is_equal {
            None
        } else if varies && !self.is_fixed {
            Some((base.mean, base.mean))
        } else if self.is_equal && (varies || base.most != head.most) {
            Some((base.most, base.most))
        } else if varies {
            Some((base.most, head.most))
        } else {
            None
        }
    }
}

/// A row that only one side has is scaled like the others of its loop.
fn follow_their_loops(counts: &mut [Option<f64>], rows: &Rows, linked: &[usize], by_rounds: &HashMap<Rounds, f64>) {
    let mut is_linked = vec![false; rows.len()];
    for &row in linked {
        is_linked[row] = true;
    }
    for row in (0..rows.len()).filter(|&row| !is_linked[row]) {
        counts[row] = rounds_of(&rows[row]).and_then(|(rounds, _)| by_rounds.get(&rounds).copied());
    }
}
