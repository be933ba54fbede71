//! Finds the nights on which a series moved to another level. Values are logarithms, so differences are ratios.

use std::ops::Range;

use super::partition;
use crate::stats::{median, quantile};

/// The width of the running median. A level that lasts no more than half of this is a spike.
const SMOOTHING_NIGHTS: usize = 9;
/// The cost of one more level, in variances and per logarithm of the length.
const LEVEL_PENALTY: f64 = 10.0;
/// A step is tested against this many nights on each side.
const WINDOW_NIGHTS: usize = 60;
/// The nearest of them give its size.
pub const SIZE_NIGHTS: usize = WINDOW_NIGHTS / 4;
/// A step must exceed this many standard errors.
const MIN_STANDARD_ERRORS: f64 = 6.0;
/// However long both levels last, a step must exceed this many standard deviations of their nights.
const MIN_DEVIATIONS: f64 = 2.0;
/// A step in the newest nights must exceed this many standard deviations.
const MIN_DEVIATIONS_OF_NEW_STEP: f64 = 4.0;
/// A step is sudden beyond doubt if this share of it falls within a few nights.
const MIN_SUDDEN_SHARE: f64 = 0.6;
/// A new level counts after this many nights.
pub const MIN_NIGHTS_AFTER_STEP: usize = 3;
/// Every level but the newest lasts at least this many nights.
pub const MIN_LEVEL_NIGHTS: usize = 5;
/// A series that repeats exactly still has this much noise.
const MIN_NOISE: f64 = 2e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The index of the first value after the step.
    pub index: usize,
    pub before: f64,
    pub size: f64,
}

pub fn middle(values: &[f64]) -> f64 {
    median(&mut values.to_vec()).unwrap_or(0.0)
}

/// The deviation of one night, from differences, which steps and drift hardly touch. The wider quantile sees a second
/// card that the median does not.
pub fn noise(values: &[f64]) -> f64 {
    let mut differences: Vec<_> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    let mut at = |share, of_normal: f64| quantile(&mut differences, share).unwrap_or(0.0) / of_normal;
    at(0.5, 0.954).max(at(0.7, 1.466)).max(MIN_NOISE)
}

/// A running median. Near the ends its window stays whole, so the newest nights do not show.
pub fn smoothed(values: &[f64]) -> Vec<f64> {
    let width = SMOOTHING_NIGHTS.min(values.len());
    let mut window = Vec::with_capacity(width);
    let at = |index: usize| {
        let start = index.saturating_sub(width / 2).min(values.len() - width);
        values[start..start + width].clone_into(&mut window);
        median(&mut window).unwrap_or(0.0)
    };
    (0..values.len()).map(at).collect()
}

/// `min_step` is the smallest step that counts.
pub fn find(values: &[f64], min_step: f64) -> Vec<Step> {
    if values.len() < MIN_LEVEL_NIGHTS + MIN_NIGHTS_AFTER_STEP {
        return Vec::new();
    }
    let finder = StepFinder { values, noise: noise(values), min_step };
    // In a very quiet series, this keeps the partition from chasing what is too small to count.
    let spread = finder.noise.max(min_step / 3.0);
    let penalty = LEVEL_PENALTY * spread * spread * (values.len() as f64).ln();
    let mut edges =
        [vec![0], partition::optimal(&smoothed(values), penalty, MIN_LEVEL_NIGHTS), vec![values.len()]].concat();
    finder.sharpen(&mut edges);
    finder.prune(&mut edges);
    finder.sharpen(&mut edges);
    let last = edges.len() - 1;
    if let Some(index) = finder.newest_step(edges[last - 1]) {
        edges.insert(last, index);
    }
    edges.array_windows().map(|edges| finder.step(*edges)).collect()
}

struct StepFinder<'a> {
    values: &'a [f64],
    noise: f64,
    min_step: f64,
}

fn sides([start, index, end]: [usize; 3], nights: usize) -> [Range<usize>; 2] {
    [start.max(index.saturating_sub(nights))..index, index..end.min(index + nights)]
}

impl StepFinder<'_> {
    fn step(&self, edges: [usize; 3]) -> Step {
        let [before, after] = sides(edges, SIZE_NIGHTS).map(|side| middle(&self.values[side]));
        Step { index: edges[1], before, size: after - before }
    }

    /// Moves each edge to where the nights themselves, and not their running median, change sides.
    fn sharpen(&self, edges: &mut [usize]) {
        for at in 1..edges.len() - 1 {
            let Step { index, before, size } = self.step([edges[at - 1], edges[at], edges[at + 1]]);
            let nearby = (edges[at - 1] + MIN_NIGHTS_AFTER_STEP).max(index.saturating_sub(MIN_LEVEL_NIGHTS))
                ..=(edges[at + 1] - MIN_NIGHTS_AFTER_STEP).min(index + MIN_LEVEL_NIGHTS);
            let (mut cost, mut best) = (0.0, (f64::INFINITY, index));
            for candidate in nearby {
                if cost < best.0 {
                    best = (cost, candidate);
                }
                let value = self.values[candidate];
                cost += (value - before).abs() - (value - before - size).abs();
            }
            edges[at] = best.1;
        }
    }

    /// Removes the weakest edge until all that are left are steps.
    fn prune(&self, edges: &mut Vec<usize>) {
        let mut strengths: Vec<_> = edges.array_windows().map(|edges| self.strength(*edges)).collect();
        while let Some(weakest) = (0..strengths.len()).min_by(|a, b| strengths[*a].total_cmp(&strengths[*b])) {
            if strengths[weakest] >= 1.0 {
                break;
            }
            edges.remove(weakest + 1);
            strengths.remove(weakest);
            for at in weakest.saturating_sub(1)..strengths.len().min(weakest + 1) {
                strengths[at] = self.strength([edges[at], edges[at + 1], edges[at + 2]]);
            }
        }
    }

    /// This is at least 1 for a step that is large, clear and sudden.
    fn strength(&self, edges: [usize; 3]) -> f64 {
        let [before, after] = sides(edges, WINDOW_NIGHTS).map(|side| &self.values[side]);
        let size = (middle(after) - middle(before)).abs();
        let spread = self.noise.max(noise(before).min(noise(after)));
        let error = spread * (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt();
        let strength = size / self.min_step.max(MIN_STANDARD_ERRORS * error).max(MIN_DEVIATIONS * spread);
        if strength >= 1.0 && self.is_gradual(edges) { 1.0 - 1.0 / strength.max(1.01) } else { strength }
    }

    /// Whether a slope between the two levels fits the nights around an edge better than a jump does.
    fn is_gradual(&self, edges: [usize; 3]) -> bool {
        let [before, after] = sides(edges, WINDOW_NIGHTS);
        let (low, high) = (middle(&self.values[before.clone()]), middle(&self.values[after.clone()]));
        let miss = |centre: f64, nights: f64| {
            let expected = |index: usize| low + (high - low) * ((index as f64 - centre) / nights + 0.5).clamp(0.0, 1.0);
            (before.start..after.end).map(|index| (self.values[index] - expected(index)).abs()).sum::<f64>()
        };
        let [just_before, just_after] = sides(edges, MIN_NIGHTS_AFTER_STEP).map(|side| middle(&self.values[side]));
        let overnight = (self.values[edges[1]] - self.values[edges[1] - 1]) / (high - low);
        if (just_after - just_before) / (high - low) >= MIN_SUDDEN_SHARE && overnight >= MIN_SUDDEN_SHARE / 2.0 {
            return false;
        }
        let edge = edges[1] as f64 - 0.5;
        let jump = (-2..=2).map(|shift| miss(edge + f64::from(shift), 1.0)).fold(f64::MAX, f64::min);
        let mut slopes =
            [5.0, 10.0, 20.0, 40.0].into_iter().flat_map(|nights| [-0.2, 0.0, 0.2].map(|shift| (nights, shift)));
        slopes.any(|(nights, shift)| miss(edge + shift * nights, nights) < jump)
    }

    /// Finds a step after which all nights but one at most lie beyond what the old level reaches, even on its slowest card.
    fn newest_step(&self, level_start: usize) -> Option<usize> {
        let is_step = |index: &usize| {
            let (mut earlier, later) = (
                self.values[level_start.max(index.saturating_sub(WINDOW_NIGHTS))..*index].to_vec(),
                &self.values[*index..],
            );
            let Step { before, size, .. } = self.step([level_start, *index, self.values.len()]);
            let side = size.signum();
            earlier.iter_mut().for_each(|value| *value = (*value - before) * side);
            let usual = quantile(&mut earlier, 0.9).unwrap_or(0.0);
            let limit = (usual + self.noise).max(size.abs() / 2.0);
            let is_beyond = |value: &f64| (value - before) * side > limit;
            let beyond = later.iter().filter(|value| is_beyond(value)).count();
            let jump = (later[0] - middle(&self.values[index - MIN_NIGHTS_AFTER_STEP..*index])) * side;
            size.abs() >= (2.0 * self.min_step).max(MIN_DEVIATIONS_OF_NEW_STEP * self.noise)
                && jump >= self.min_step.max(size.abs() / 2.0)
                && is_beyond(&later[later.len() - 1])
                && beyond >= MIN_NIGHTS_AFTER_STEP.max(later.len() - 1)
        };
        let first = (level_start + MIN_NIGHTS_AFTER_STEP).max(self.values.len().saturating_sub(SMOOTHING_NIGHTS));
        (first..=self.values.len() - MIN_NIGHTS_AFTER_STEP).find(is_step)
    }
}
