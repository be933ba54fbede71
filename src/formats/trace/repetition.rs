//! Chooses which recorded launches of a shape stand for its missing ones.
//!
//! One grid can cover several problem sizes, which then come round in a fixed order. A plain median would give all of
//! them the time of the most common size.

/// A missing launch is like the launches at its place in this many of the latest rounds.
const ROUNDS: usize = 5;
const MAX_PERIOD: usize = 256;
const WINDOW: usize = 4 * MAX_PERIOD;
/// Times repeat if they differ from those a period earlier by less than this share of their sum. Noise is a few percent.
const TOLERANCE: f64 = 0.1;

pub struct Repetition {
    recorded: usize,
    period: usize,
    rounds: usize,
}

impl Repetition {
    /// Returns `None` if nothing was recorded.
    pub fn of(durations_ns: &[f64], missing: usize) -> Option<Self> {
        let recorded = durations_ns.len();
        if recorded == 0 {
            return None;
        }
        let latest = &durations_ns[recorded.saturating_sub(WINDOW)..];
        Some(match (1..=MAX_PERIOD.min(latest.len() / 2)).find(|period| repeats(latest, *period)) {
            Some(period) => Self { recorded, period, rounds: ROUNDS.min(recorded / period) },
            // Repeating as many launches as are missing keeps the mix of sizes, and their order if whole steps are.
            None => Self { recorded, period: missing.clamp(1, recorded), rounds: 1 },
        })
    }

    /// The indices of the recorded launches that are like the `nth` missing one. There is at least one.
    pub fn likes(&self, nth: usize) -> impl Iterator<Item = usize> {
        (1..=self.rounds).map(move |round| self.recorded - round * self.period + nth % self.period)
    }
}

fn repeats(durations: &[f64], period: usize) -> bool {
    let (mut difference, mut sum) = (0.0, 0.0);
    for (earlier, later) in durations.iter().zip(&durations[period..]) {
        difference += (later - earlier).abs();
        sum += later;
    }
    difference <= TOLERANCE * sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_launches_continue_the_pattern_of_sizes() {
        for (recorded, expected) in [
            (&[5.0][..], &[5.0, 5.0][..]),
            (&[10.0, 90.0, 10.0], &[10.0, 90.0, 10.0]),
            (&[10.0, 90.0, 10.0, 10.0, 90.0, 10.0, 10.0], &[90.0, 10.0, 10.0, 90.0]),
            (&[70.0, 5.0, 5.0, 5.0], &[5.0, 5.0]),
        ] {
            let repetition = Repetition::of(recorded, expected.len()).unwrap();
            for (nth, expected) in expected.iter().enumerate() {
                assert!(repetition.likes(nth).all(|like| recorded[like] == *expected), "{recorded:?}");
            }
        }
        assert!(Repetition::of(&[], 1).is_none());
    }
}
