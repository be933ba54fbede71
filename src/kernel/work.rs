//! What the pairing knows of a row.

use super::key::RowKey;

/// Counts that differ by less than this share are the same count, after rounding and averaging.
const COUNT_TOLERANCE: f64 = 0.002;
/// A count is unsettled if one run has less than this share of another's.
const MIN_SETTLED_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    pub key: &'a RowKey,
    pub launches: Count,
    /// The mean launch.
    pub duration_ns: f64,
    /// A hash of its launch configurations and its registers.
    pub config: u32,
    /// The kernels that come just before it. This is `None` where the order of launches is unknown.
    pub follows: Option<&'a [RowKey]>,
    /// It is launched in a loop with other kernels, so it can take over a part of their work.
    pub shares_loop: bool,
}

/// How often the runs of one side launch a kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub least: f64,
    pub mean: f64,
    pub most: f64,
}

impl Count {
    pub fn of_runs(counts: &[f64]) -> Self {
        Self {
            least: counts.iter().copied().reduce(f64::min).unwrap_or(0.0),
            mean: counts.iter().sum::<f64>() / counts.len().max(1) as f64,
            most: counts.iter().copied().fold(0.0, f64::max),
        }
    }

    /// Whether every run of one side has more launches than any run of the other.
    pub fn differs_from(self, other: Self) -> bool {
        let margin = 1.0 + COUNT_TOLERANCE;
        self.least > other.most * margin || other.least > self.most * margin
    }

    /// Whether the runs disagree, as they do where a library picks among kernels in each process.
    pub fn is_unsettled(self) -> bool {
        self.least < MIN_SETTLED_SHARE * self.most
    }
}

impl<'a> Work<'a> {
    /// A row of which only the name is known.
    pub fn named(key: &'a RowKey) -> Self {
        Self { key, launches: Count::default(), duration_ns: 0.0, config: 0, follows: None, shares_loop: false }
    }

    pub(super) fn time_ns(&self) -> f64 {
        self.launches.mean * self.duration_ns
    }

    pub(super) fn has_count_of(&self, other: &Self) -> bool {
        !self.launches.differs_from(other.launches) && !self.launches.is_unsettled() && !other.launches.is_unsettled()
    }

    pub(super) fn is_launched_like(&self, other: &Self) -> bool {
        self.config == other.config && self.has_count_of(other)
    }

    pub(super) fn is_timed_within(&self, ratio: f64, other: &Self) -> bool {
        self.duration_ns <= other.duration_ns * ratio && other.duration_ns <= self.duration_ns * ratio
    }
}
