//! Joins nights that found their repeated work in different ways, such as those of format 1 and those of format 2.
//!
//! Only whole runs can be compared across such a change. So the earlier nights are multiplied by one factor, which
//! leaves as much of a step as the whole runs show.

use crate::model::history::{Night, Point};
use crate::trend::steps::{MIN_LEVEL_NIGHTS, SIZE_NIGHTS, middle, noise};

/// Whole runs that moved by less than this many standard deviations of a night have not moved.
const MIN_DEVIATIONS: f64 = 3.0;

/// A point, and its value in a whole run. Both are above zero.
#[derive(Clone, Copy)]
pub struct Sample {
    pub point: Point,
    pub whole_run: f64,
}

/// The nights that found their work as the latest one did keep their values.
pub fn joined(samples: &[Sample], nights: &[Night]) -> Vec<Point> {
    let basis = |sample: &Sample| nights[sample.point.night as usize].basis();
    let mut points: Vec<_> = samples.iter().map(|sample| sample.point).collect();
    let (mut end, mut shift, mut later) = (samples.len(), 0.0, None);
    for own in samples.chunk_by(|a, b| basis(a) == basis(b)).rev() {
        match later {
            Some(later) if own.last().map(basis) != samples.last().map(basis) => shift += shift_between(own, later),
            _ => shift = 0.0,
        }
        let range = end - own.len()..end;
        (end, later) = (range.start, Some(own));
        for point in &mut points[range] {
            point.value *= f64::exp(shift);
        }
    }
    points
}

/// The logarithm of the factor that brings `before` to the scale of `after`.
fn shift_between(before: &[Sample], after: &[Sample]) -> f64 {
    let before = &before[before.len().saturating_sub(SIZE_NIGHTS)..];
    let first = &after[..after.len().min(MIN_LEVEL_NIGHTS)];
    let logs =
        |samples: &[Sample], value: fn(&Sample) -> f64| Vec::from_iter(samples.iter().map(|own| value(own).ln()));
    let change = |value: fn(&Sample) -> f64| middle(&logs(first, value)) - middle(&logs(before, value));
    // Set-up makes whole runs far noisier than the work, against which their noise would look like a step.
    let whole_noise = noise(&logs(before, |sample| sample.whole_run));
    if change(|sample| sample.whole_run).abs() <= MIN_DEVIATIONS * whole_noise {
        change(|sample| sample.point.value)
    } else {
        change(|sample| sample.point.value / sample.whole_run)
    }
}
