//! Searches for the first regression, then for any that the commits found so far do not account for.

use std::collections::VecDeque;
use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::Result;

use super::cache::{Compared, RevisionCache};
use super::regression::{MIN_BAD_SHARE, Regression, Share};
use super::rows;
use super::search::{Mark, Search};
use crate::gate::{Focus, Outcome, Problem};
use crate::git::Commit;
use crate::kernel::RowKey;
use crate::manifest::Workload;
use crate::measure::Goal;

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

/// One regression's rows in one comparison.
struct Found {
    rows: Vec<usize>,
    share: Option<Share>,
}

impl Found {
    /// The comparison's base knows the regression's work by `base_keys`.
    fn new(regression: &Regression, compared: &Compared, base_keys: &[RowKey]) -> Self {
        let all = compared.rows();
        let rows = regression.rows_in(all, base_keys);
        Self { share: regression.share_in(&Vec::from_iter(rows.iter().map(|&row| &all[row]))), rows }
    }

    fn clear_share(&self) -> Option<f64> {
        let share = self.share?;
        if share.is_clear() { Some(share.estimate) } else { None }
    }
}

fn as_candidate<'a>(compared: &'a Compared, regression: &Regression) -> Candidate<'a> {
    match (compared.problem(), Found::new(regression, compared, &regression.good_keys).share) {
        (Some(problem), _) => Candidate::Unfit(problem),
        (None, None) => Candidate::LacksRow,
        (None, Some(share)) => Candidate::Judged { mark: share.mark(), share: share.estimate },
    }
}

struct Follower<'a, 'c> {
    cache: &'a mut RevisionCache<'c>,
    workload: &'a Workload,
    /// The user chose a row, so runs are added for the sake of its work alone.
    is_focused: bool,
    /// Each commit's comparison with the good end serves every search.
    candidates: BTreeMap<usize, Compared>,
    on_event: &'a dyn Fn(Event),
}

/// The outcome is a pass if every search ends on one confirmed commit.
pub fn follow(
    cache: &mut RevisionCache,
    workload: &Workload,
    regressions: Vec<Regression>,
    is_focused: bool,
    on_event: &dyn Fn(Event),
) -> Result<Outcome> {
    let commits = cache.commits;
    let mut follower = Follower { cache, workload, is_focused, candidates: BTreeMap::new(), on_event };
    // Each regression comes with the share of it that the steps so far account for.
    let mut open: VecDeque<_> = regressions.into_iter().map(|regression| (regression, 0.0)).collect();
    let mut steps = BTreeMap::new();
    let mut outcome = Outcome::Pass;
    while let Some((regression, _)) = open.pop_front() {
        let [good, bad] = follower.narrow(&regression)?;
        let keys = follower.keys_at(good, &regression);
        let mut accounted_for = Vec::new();
        let step = match steps.entry([good, bad]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let step = place.insert(follower.compare([good, bad], &keys, true)?);
                accounted_for = follower.close_accounted_for(&mut open, good, step);
                step
            }
        };
        let found = Found::new(&regression, step, &keys);
        accounted_for.retain(|row| !found.rows.contains(row));
        let narrowed = Narrowed {
            row: &regression.row.name,
            last_good: &commits[good],
            suspects: &commits[good + 1..=bad],
            step,
            share: found.clear_share(),
            rows: [found.rows, accounted_for].concat(),
        };
        if narrowed.culprit().is_none() {
            outcome = Outcome::Inconclusive;
        }
        on_event(Event::Narrowed(narrowed));
    }
    Ok(outcome)
}

impl Follower<'_, '_> {
    /// The first commit of the pair knows the followed work by `base_keys`.
    fn compare(&mut self, pair: [usize; 2], base_keys: &[RowKey], wants_causes: bool) -> Result<Compared> {
        let focus = if self.is_focused { Some(Focus::OfBase(base_keys.to_vec())) } else { None };
        self.cache.compare(self.workload, pair, Goal { focus: focus.as_ref(), wants_causes })
    }

    /// What a commit that was tested calls the regression's work.
    fn keys_at(&self, position: usize, regression: &Regression) -> Vec<RowKey> {
        match self.candidates.get(&position).map(Compared::rows) {
            Some(all) => rows::head_keys(all, &regression.rows_in(all, &regression.good_keys)),
            None => regression.good_keys.clone(),
        }
    }

    /// Removes the regressions that are accounted for once the step from `good` is known, and returns their rows in it.
    fn close_accounted_for(&self, open: &mut VecDeque<(Regression, f64)>, good: usize, step: &Compared) -> Vec<usize> {
        let mut rows = Vec::new();
        for (regression, share) in open.iter_mut() {
            let found = Found::new(regression, step, &self.keys_at(good, regression));
            *share += found.clear_share().unwrap_or(0.0);
            if *share > MIN_BAD_SHARE {
                rows.extend(found.rows);
            }
        }
        open.retain(|(_, share)| *share <= MIN_BAD_SHARE);
        rows
    }

    /// Returns the last good position and the first bad one.
    fn narrow(&mut self, regression: &Regression) -> Result<[usize; 2]> {
        let mut search = Search::up_to(self.cache.last());
        while let Some(position) = search.next() {
            let compared = match self.candidates.remove(&position) {
                Some(known) => known,
                None => self.compare([0, position], &regression.good_keys, false)?,
            };
            let result = as_candidate(&compared, regression);
            search.mark(position, if let Candidate::Judged { mark, .. } = result { mark } else { Mark::Skipped });
            (self.on_event)(Event::Tested { commit: &self.cache.commits[position], row: &regression.row.name, result });
            self.candidates.insert(position, compared);
            self.cache.keep([search.good, search.bad]);
        }
        Ok([search.good, search.bad])
    }
}
