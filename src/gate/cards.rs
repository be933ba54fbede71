//! Cards of one model differ by far more than runs on one card do. This is how the gate allows for it.

use std::collections::{BTreeMap, BTreeSet};

use crate::kernel::Kind;
use crate::model::measurement::{CardSpread, Measurement, PerRun, Series, rounded};
use crate::stats;

pub fn of(measurement: &Measurement) -> BTreeSet<&str> {
    measurement.runs.iter().filter_map(|run| run.card.as_deref()).collect()
}

/// Which of the baseline's runs a measurement is compared with.
pub struct Pairing<'a> {
    base: Option<&'a Measurement>,
    head: &'a Measurement,
    /// The baseline has enough runs on each of these cards, which are all that head used.
    shared: Option<BTreeSet<&'a str>>,
    pub other_card: bool,
}

impl<'a> Pairing<'a> {
    pub fn new(base: Option<&'a Measurement>, head: &'a Measurement) -> Self {
        let (base_cards, head_cards) = (base.map(of).unwrap_or_default(), of(head));
        let runs_on = |card: &str| {
            base.map_or(0, |base| base.runs.iter().filter(|run| run.card.as_deref() == Some(card)).count())
        };
        let shared = !head_cards.is_empty() && head_cards.iter().all(|card| runs_on(card) >= 2);
        let other_card = !shared && !base_cards.is_empty() && !head_cards.is_empty() && base_cards != head_cards;
        Self { base, head, shared: shared.then_some(head_cards), other_card }
    }

    pub fn base_values(&self, column: &PerRun) -> Vec<f64> {
        let Some(base) = self.base else { return Vec::new() };
        let mut by_card = by_card(base, column);
        let is_shared =
            |card: &Option<&str>| self.shared.as_ref().zip(*card).is_some_and(|(shared, card)| shared.contains(card));
        if by_card.keys().any(is_shared) {
            by_card.retain(|card, _| is_shared(card));
        }
        centred(by_card)
    }

    pub fn head_values(&self, column: &PerRun) -> Vec<f64> {
        centred(by_card(self.head, column))
    }

    /// What to add to a threshold, where head ran on a card that the baseline has not seen.
    ///
    /// The cards' own range, but no less than a share of the default: a few cards may agree by luck.
    pub fn margin(&self, series: &Series, default: f64) -> Option<f64> {
        let base = self.base.filter(|_| self.other_card)?;
        Some(spread(base, series).map_or(default, |spread| spread.range.max(default / spread.cards.max(1) as f64)))
    }
}

fn by_card<'a>(measurement: &'a Measurement, column: &PerRun) -> BTreeMap<Option<&'a str>, Vec<f64>> {
    let mut by_card = BTreeMap::<_, Vec<f64>>::new();
    for (run, value) in measurement.runs.iter().zip(column).filter_map(|(run, value)| Some((run, (*value)?))) {
        by_card.entry(run.card.as_deref()).or_default().push(value);
    }
    by_card
}

/// Moves each card's runs onto the mean of the cards, so that the interval shows run-to-run noise alone.
fn centred(by_card: BTreeMap<Option<&str>, Vec<f64>>) -> Vec<f64> {
    let means: Vec<_> = by_card.values().filter_map(|values| stats::mean(values)).collect();
    match stats::mean(&means) {
        Some(centre) if means.len() > 1 && by_card.values().all(|values| values.len() > 1) => by_card
            .values()
            .zip(means)
            .flat_map(|(values, mean)| values.iter().map(move |value| value - mean + centre))
            .collect(),
        _ => by_card.into_values().flatten().collect(),
    }
}

/// The wider of what the measurement's own cards show and what it has kept from earlier ones.
pub fn spread(measurement: &Measurement, series: &Series) -> Option<CardSpread> {
    let by_card = by_card(measurement, &series.duration_ns);
    let means: Vec<_> =
        by_card.iter().filter(|(card, _)| card.is_some()).filter_map(|(_, values)| stats::mean(values)).collect();
    let (fastest, slowest) =
        means.iter().fold((f64::INFINITY, 0.0_f64), |(low, high), &mean| (low.min(mean), high.max(mean)));
    let seen = (means.len() > 1 && fastest > 0.0)
        .then(|| CardSpread { cards: means.len(), range: rounded(slowest / fastest - 1.0) });
    seen.into_iter()
        .chain(series.card_spread)
        .reduce(|a, b| CardSpread { cards: a.cards.max(b.cards), range: a.range.max(b.range) })
}

/// The kernel that differs most between cards, and by how much.
pub fn widest_spread(measurement: &Measurement) -> Option<(&Series, f64)> {
    let kernels = measurement.kernels.iter().filter(|series| series.kind == Kind::Kernel);
    kernels.filter_map(|series| Some((series, spread(measurement, series)?.range))).max_by(|a, b| a.1.total_cmp(&b.1))
}
