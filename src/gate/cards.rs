//! Which of the baseline's runs a measurement is compared with, and the margin where it ran on another card.

use std::collections::BTreeSet;

use crate::model::measurement::Measurement;
use crate::model::series::{PerRun, Series};
use crate::reduce::cards;

/// With fewer runs on a card, its noise is unknown.
const MIN_RUNS_ON_A_CARD: usize = 2;

pub struct CardMatch<'a> {
    base: Option<&'a Measurement>,
    head: &'a Measurement,
    /// These are head's cards if the baseline has enough runs on each of them, and else there are none.
    shared: BTreeSet<&'a str>,
    pub is_other_card: bool,
}

impl<'a> CardMatch<'a> {
    pub fn new(base: Option<&'a Measurement>, head: &'a Measurement) -> Self {
        let base_cards = base.map(Measurement::cards).unwrap_or_default();
        let head_cards = head.cards();
        let base_runs = base.map_or(&[][..], |base| &base.runs);
        let runs_on = |card: &str| base_runs.iter().filter(|run| run.card.as_deref() == Some(card)).count();
        if head_cards.iter().all(|card| runs_on(card) >= MIN_RUNS_ON_A_CARD) {
            return Self { base, head, shared: head_cards, is_other_card: false };
        }
        Self { base, head, shared: BTreeSet::new(), is_other_card: !base_cards.is_empty() && base_cards != head_cards }
    }

    pub fn base_values(&self, column: &PerRun) -> Vec<f64> {
        self.base.map(|base| cards::centred_on(&self.shared, base, column)).unwrap_or_default()
    }

    pub fn head_values(&self, column: &PerRun) -> Vec<f64> {
        cards::centred(self.head, column)
    }

    /// What to add to the threshold of the baseline's `series`, if head ran on a card that the baseline has not seen.
    ///
    /// It is the range of the baseline's cards, but no less than a share of `default`, since a few may agree by luck.
    pub fn margin(&self, series: &Series, default: f64) -> Option<f64> {
        if !self.is_other_card {
            return None;
        }
        match cards::spread(self.base?, series) {
            Some(spread) => Some(spread.range.max(default / spread.cards.max(1) as f64)),
            None => Some(default),
        }
    }
}
