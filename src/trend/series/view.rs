//! What the pairing is shown of two nights.

use crate::gate::level_factor;
use crate::kernel::{Count, RowKey, Work};
use crate::model::history::{KeyedReading, WorkloadHistory};
use crate::model::reading::Reading;

/// What the rows of two nights are compared by.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Work,
    /// The nights' loops had other rounds, which is no evidence about any kernel.
    OneRound,
    /// The nights found their repeated work in different ways.
    WholeRuns,
    /// Neither night had a sequence of launches, or told its work from set-up.
    Unordered,
}

impl View {
    pub fn of(history: &WorkloadHistory, nights: [usize; 2]) -> Self {
        let [before, now] = nights.map(|night| &history.nights[night]);
        let is_timed = |row: &KeyedReading| row.reading.in_loop().is_some_and(|part| part.is_timed);
        let has_other_rounds = match (before.main_loop(), now.main_loop()) {
            (Some(before), Some(now)) => before.rounds != now.rounds && level_factor(&before, &now).is_none(),
            _ => false,
        };
        if before.basis() != now.basis() {
            Self::WholeRuns
        } else if now.division.is_none() {
            Self::Unordered
        } else if has_other_rounds || nights.iter().any(|&night| history.rows[night].rows.iter().any(is_timed)) {
            Self::OneRound
        } else {
            Self::Work
        }
    }

    /// This is `None` for a row that the view leaves out.
    pub fn launches(self, reading: &Reading) -> Option<Count> {
        match self {
            Self::Work | Self::Unordered => Some(reading.work?.launches),
            Self::OneRound => reading.launches_a_round().or(Self::Work.launches(reading)),
            Self::WholeRuns => Some(Count::of_runs(&[reading.whole_run.launches])),
        }
    }

    pub fn config(self, reading: &Reading) -> u32 {
        match (self, reading.config()) {
            (Self::Work | Self::OneRound, Some(config)) => config,
            _ => reading.whole_run.config,
        }
    }
}

/// One night, as the pairing sees it.
pub struct Side<'a> {
    history: &'a WorkloadHistory,
    night: usize,
    view: View,
    /// The indices of the rows that the view has.
    pub rows: Vec<usize>,
    /// The predecessors of each of the night's rows. This is empty where the order of launches is unknown.
    follows: Vec<Vec<RowKey>>,
}

impl<'a> Side<'a> {
    pub fn new(history: &'a WorkloadHistory, night: usize, view: View) -> Self {
        let all = &history.rows[night];
        let rows = (0..all.rows.len()).filter(|&row| view.launches(&all.rows[row].reading).is_some()).collect();
        let mut follows = Vec::new();
        if matches!(view, View::Work | View::OneRound) {
            follows.resize(all.rows.len(), Vec::new());
            for &(before, row) in &all.successions {
                follows[row as usize].push(history.keys[all.rows[before as usize].key].key.clone());
            }
        }
        Self { history, night, view, rows, follows }
    }

    pub fn works(&self) -> Vec<Work<'_>> {
        let mut works = Vec::new();
        for &row in &self.rows {
            let KeyedReading { key, reading } = &self.history.rows[self.night].rows[row];
            let work = reading.work.filter(|_| self.view != View::WholeRuns);
            works.push(Work {
                key: &self.history.keys[*key].key,
                launches: self.view.launches(reading).unwrap_or_default(),
                duration_ns: work.map_or(reading.whole_run.duration_ns, |work| work.duration_ns),
                config: self.view.config(reading),
                follows: self.follows.get(row).map(Vec::as_slice),
                shares_loop: reading.in_loop().is_some_and(|part| part.share < 1.0),
            });
        }
        works
    }
}
