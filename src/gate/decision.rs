//! The rule that turns two samples into a verdict.

use crate::model::policy::Better;
use crate::model::report::Verdict;
use crate::stats::{self, welch};

/// An interval must rule out this many times the threshold for a kernel to count as unchanged.
pub const SEVERAL: f64 = 5.0;

/// What a worsening must exceed: both of these.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub threshold: f64,
    pub floor: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub base: f64,
    pub head: f64,
    /// Of `head - base`. Unknown with one run on a side.
    pub interval: Option<[f64; 2]>,
    pub better: Better,
}

impl Difference {
    pub fn new(base: &[f64], head: &[f64], confidence: f64, better: Better) -> Option<Self> {
        Some(Self {
            base: stats::mean(base)?,
            head: stats::mean(head)?,
            interval: welch::interval(base, head, confidence),
            better,
        })
    }

    /// With a second, independent source of error: `margin` of the base, either way.
    pub fn widened(self, margin: f64) -> Self {
        let widen = |[low, high]: [f64; 2]| {
            let half_width = ((high - low) / 2.0).hypot(margin * self.base);
            [self.head - self.base - half_width, self.head - self.base + half_width]
        };
        Self { interval: self.interval.map(widen), ..self }
    }

    pub fn relative(&self, amount: f64) -> Option<f64> {
        if amount == 0.0 { Some(0.0) } else { Some(amount / self.base.abs()).filter(|change| change.is_finite()) }
    }

    /// The estimate and its bounds, with worse as positive.
    pub fn worsening(&self) -> [f64; 3] {
        let estimate = self.head - self.base;
        let [low, high] = self.interval.unwrap_or([estimate; 2]);
        if self.better == Better::Lower { [low, estimate, high] } else { [-high, -estimate, -low] }
    }

    pub fn allowance(&self, bar: Bar) -> f64 {
        // Rounding must not tip a change of exactly the threshold over it.
        (bar.threshold * self.base.abs()).max(bar.floor) * (1.0 + 1e-9)
    }

    pub fn verdict(&self, bar: Bar) -> (Verdict, Option<&'static str>) {
        let ([low, estimate, high], allowance) = (self.worsening(), self.allowance(bar));
        if estimate > allowance && low > 0.0 {
            (Verdict::Regressed, None)
        } else if estimate > allowance {
            (Verdict::Inconclusive, Some("above the threshold, but not clear of the noise"))
        } else if estimate < -allowance && high < 0.0 {
            (Verdict::Improved, None)
        } else if high > SEVERAL * allowance {
            (Verdict::Inconclusive, Some("too noisy to rule out a regression"))
        } else {
            (Verdict::Unchanged, None)
        }
    }
}
