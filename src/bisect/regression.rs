//! What regressed between the two ends, and how much of that another comparison shows.

use super::search::Mark;
use crate::gate::{Finding, Judgement, Row, Test, Verdict};

/// A commit is bad when it has more than this share of the change between the ends.
pub const MIN_BAD_SHARE: f64 = 0.5;

/// One row that is slower at the bad end than at the good one.
pub struct Regression<'a> {
    /// The index of the row in the comparison of the ends.
    pub(super) index: usize,
    pub(super) row: &'a Row,
    finding: &'a Finding,
}

/// A comparison's change, as a share of the change between the ends.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub estimate: f64,
    low: f64,
    high: f64,
    is_inconclusive: bool,
}

impl Share {
    pub fn is_clear(self) -> bool {
        self.low > 0.0
    }

    /// A commit is skipped where the noise hides the answer.
    pub fn mark(self) -> Mark {
        if self.estimate > MIN_BAD_SHARE {
            if self.is_clear() { Mark::Bad } else { Mark::Skipped }
        } else if self.is_inconclusive && self.high > MIN_BAD_SHARE {
            Mark::Skipped
        } else {
            Mark::Good
        }
    }
}

impl<'a> Regression<'a> {
    /// The hottest row comes first and the total last. A limit says nothing about a change, as both ends may break it.
    pub fn all(ends: &'a Judgement) -> Vec<Self> {
        let is_slowdown = |finding: &&Finding| finding.test == Test::Change && finding.verdict == Verdict::Regressed;
        let mut all = Vec::new();
        for (index, row) in ends.rows.iter().enumerate() {
            if let Some(finding) = row.gated_findings().find(is_slowdown) {
                all.push(Self { index, row, finding });
            }
        }
        all
    }

    /// `row` is this regression's row in another comparison. The share is `None` if that did not measure it.
    pub(super) fn share_in(&self, row: &Row) -> Option<Share> {
        let of_config = |config: &Option<String>| {
            let mut changes = row.findings.iter().filter(|finding| finding.test == Test::Change);
            changes.find(|finding| finding.metric == self.finding.metric && finding.config == *config)
        };
        let Some(finding) = of_config(&self.finding.config) else {
            // A launch configuration has a finding only if it regressed, and only if its kernel as a whole did not.
            return match of_config(&None)?.verdict {
                Verdict::Unchanged | Verdict::Improved => Some(Share::default()),
                _ => None,
            };
        };
        let whole = self.finding.values.head? - self.finding.values.base?;
        let base = finding.values.base?;
        let estimate = (finding.values.head? - base) / whole;
        let [a, b] = finding.interval.map_or([estimate; 2], |bounds| bounds.map(|bound| bound * base.abs() / whole));
        let is_inconclusive = finding.verdict == Verdict::Inconclusive;
        Some(Share { estimate, low: a.min(b), high: a.max(b), is_inconclusive })
    }
}
