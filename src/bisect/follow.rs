//! Searches for the first regression, then for any that the commits found so far do not account for.

use std::collections::VecDeque;
use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::Result;

use super::cache::{Compared, RevisionCache};
use super::regression::{MIN_BAD_SHARE, Regression, Share};
use super::search::{Mark, Search};
use crate::gate::{Judgement, Outcome, Problem};
use crate::git::Commit;
use crate::kernel::Pairing;
use crate::manifest::Workload;

/// A search reports as it goes, since each step takes a build and several runs.
pub enum Event<'a> {
    Tested { commit: &'a Commit, row: &'a str, result: Candidate<'a> },
    Narrowed(Narrowed<'a>),
}

/// What testing one commit against the good end showed.
pub enum Candidate<'a> {
    Unfit(&'a Problem),
    LacksRow,
    Judged { mark: Mark, share: f64 },
}

/// Where one search ended.
pub struct Narrowed<'a> {
    /// The name of the row that was followed.
    pub row: &'a str,
    pub last_good: &'a Commit,
    /// The commits after the last good one, up to the first that is known to be bad.
    pub suspects: &'a [Commit],
    /// The last suspect against the last good commit.
    pub step: &'a Compared,
    /// The indices of the step's rows to show. The followed row comes first.
    pub rows: Vec<usize>,
    /// How much of the change between the ends the step has, if it clearly has any.
    pub share: Option<f64>,
}

impl Narrowed<'_> {
    pub fn culprit(&self) -> Option<&Commit> {
        match (self.suspects, self.share) {
            ([culprit], Some(_)) => Some(culprit),
            _ => None,
        }
    }
}

/// A comparison whose rows are paired with those of the ends.
struct Paired {
    compared: Compared,
    /// This has an entry for each row of the ends.
    rows: Vec<Option<usize>>,
}

impl Paired {
    fn new(ends: &Judgement, compared: Compared) -> Self {
        let mut rows = vec![None; ends.rows.len()];
        if compared.problem().is_none() {
            let own = &compared.0.judgement.rows;
            let pairing = Pairing::by_name(ends.rows.iter().map(|row| &row.key), own.iter().map(|row| &row.key));
            rows = (0..rows.len()).map(|row| pairing.head_of(row)).collect();
        }
        Self { compared, rows }
    }

    fn row_of(&self, regression: &Regression) -> Option<usize> {
        self.rows[regression.index]
    }

    fn share_of(&self, regression: &Regression) -> Option<Share> {
        regression.share_in(&self.compared.0.judgement.rows[self.row_of(regression)?])
    }

    fn clear_share_of(&self, regression: &Regression) -> Option<f64> {
        let share = self.share_of(regression)?;
        if share.is_clear() { Some(share.estimate) } else { None }
    }

    fn as_candidate(&self, regression: &Regression) -> Candidate<'_> {
        match (self.compared.problem(), self.share_of(regression)) {
            (Some(problem), _) => Candidate::Unfit(problem),
            (None, None) => Candidate::LacksRow,
            (None, Some(share)) => Candidate::Judged { mark: share.mark(), share: share.estimate },
        }
    }
}

struct Follower<'a, 'c> {
    cache: &'a mut RevisionCache<'c>,
    workload: &'a Workload,
    ends: &'a Judgement,
    /// Each commit's comparison with the good end serves every search.
    candidates: BTreeMap<usize, Paired>,
    on_event: &'a dyn Fn(Event),
}

/// The outcome is a pass if every search ends on one confirmed commit.
pub fn follow(
    cache: &mut RevisionCache,
    workload: &Workload,
    ends: &Judgement,
    on_event: &dyn Fn(Event),
) -> Result<Outcome> {
    let commits = cache.commits;
    let mut follower = Follower { cache, workload, ends, candidates: BTreeMap::new(), on_event };
    // Each regression comes with the share of it that the steps so far account for.
    let mut open: VecDeque<_> = Regression::all(ends).into_iter().map(|regression| (regression, 0.0)).collect();
    let mut steps = BTreeMap::new();
    let mut outcome = Outcome::Pass;
    while let Some((regression, _)) = open.pop_front() {
        let [good, bad] = follower.narrow(&regression)?;
        let mut accounted_for = Vec::new();
        let step = match steps.entry([good, bad]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let step = place.insert(Paired::new(ends, follower.cache.compare_with_causes(workload, [good, bad])?));
                accounted_for = close_accounted_for(&mut open, step);
                step
            }
        };
        let narrowed = Narrowed {
            row: &regression.row.name,
            last_good: &commits[good],
            suspects: &commits[good + 1..=bad],
            step: &step.compared,
            rows: step.row_of(&regression).into_iter().chain(accounted_for).collect(),
            share: step.clear_share_of(&regression),
        };
        if narrowed.culprit().is_none() {
            outcome = Outcome::Inconclusive;
        }
        on_event(Event::Narrowed(narrowed));
    }
    Ok(outcome)
}

/// Removes the regressions that are accounted for once `step` is known, and returns their rows in it.
fn close_accounted_for(open: &mut VecDeque<(Regression, f64)>, step: &Paired) -> Vec<usize> {
    let mut rows = Vec::new();
    for (regression, share) in open.iter_mut() {
        *share += step.clear_share_of(regression).unwrap_or(0.0);
        if *share > MIN_BAD_SHARE {
            rows.extend(step.row_of(regression));
        }
    }
    open.retain(|(_, share)| *share <= MIN_BAD_SHARE);
    rows
}

impl Follower<'_, '_> {
    /// Returns the last good position and the first bad one.
    fn narrow(&mut self, regression: &Regression) -> Result<[usize; 2]> {
        let mut search = Search::up_to(self.cache.last());
        while let Some(position) = search.next() {
            let paired = match self.candidates.entry(position) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(Paired::new(self.ends, self.cache.compare_times(self.workload, position)?))
                }
            };
            let result = paired.as_candidate(regression);
            search.mark(position, if let Candidate::Judged { mark, .. } = result { mark } else { Mark::Skipped });
            (self.on_event)(Event::Tested { commit: &self.cache.commits[position], row: &regression.row.name, result });
            self.cache.keep([search.good, search.bad]);
        }
        Ok([search.good, search.bad])
    }
}
