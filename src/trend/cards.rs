//! Takes out the steady difference between the cards of a pool, as the nights on which the card changed show it.

use super::steps::middle;

/// A real step falls on one change of card, so the median of this many is safe from it.
const MIN_SWITCHES: usize = 3;
const ITERATIONS: usize = 4;

/// `cards` numbers each night's card. Values are logarithms.
pub fn equalise(values: &mut [f64], cards: &[usize]) {
    let count = cards.iter().max().map_or(0, |last| last + 1);
    // Each card lists its switches, with the other card and by how much this one was slower.
    let mut switches = vec![Vec::new(); count];
    for (pair, [before, after]) in values.windows(2).zip(cards.array_windows()).filter(|(_, [a, b])| a != b) {
        switches[*after].push((*before, pair[1] - pair[0]));
        switches[*before].push((*after, pair[0] - pair[1]));
    }
    let mut offsets = vec![0.0; count];
    for card in (0..ITERATIONS).flat_map(|_| 0..count).filter(|card| switches[*card].len() >= MIN_SWITCHES) {
        offsets[card] = middle(&switches[card].iter().map(|(other, more)| offsets[*other] + more).collect::<Vec<_>>());
    }
    let usual = middle(&cards.iter().map(|card| offsets[*card]).collect::<Vec<_>>());
    values.iter_mut().zip(cards).for_each(|(value, card)| *value -= offsets[*card] - usual);
}
