//! Finds the nights on which a series moved to another level. Values are logarithms, so differences are ratios.

use std::ops::Range;

use super::partition;
use crate::stats::{median, quantile};

/// A level that lasts no more than half of this is a spike.
const SMOOTHING: usize = 9;
/// The cost of one more level, in variances and per logarithm of the length.
const PENALTY: f64 = 10.0;
/// Nights on each side by which a step is tested. The nearest quarter give its size.
const REACH: usize = 60;
/// Standard errors that a step must exceed.
const CLEAR: f64 = 6.0;
/// However long both levels last, a step must exceed this many deviations of their nights.
const APART: f64 = 2.0;
/// Deviations that a step in the newest nights must exceed.
const FRESH_CLEAR: f64 = 4.0;
/// Of a step, the part that must fall within a few nights for it to be sudden beyond doubt.
const SUDDEN: f64 = 0.6;
/// Nights after which a new level counts, and the least that must come before it.
pub const FRESH: usize = 3;
pub const SETTLED: usize = 5;
/// For series that repeat exactly.
const MIN_NOISE: f64 = 2e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// Of the first value after it.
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
    let width = SMOOTHING.min(values.len());
    let mut window = Vec::with_capacity(width);
    let at = |index: usize| {
        let start = index.saturating_sub(width / 2).min(values.len() - width);
        values[start..start + width].clone_into(&mut window);
        median(&mut window).unwrap_or(0.0)
    };
    (0..values.len()).map(at).collect()
}

/// `least` is the smallest step that counts.
pub fn find(values: &[f64], least: f64) -> Vec<Step> {
    if values.len() < SETTLED + FRESH {
        return Vec::new();
    }
    let series = Series { values, noise: noise(values), least };
    // In a very quiet series, this keeps the partition from chasing what is too small to count.
    let spread = series.noise.max(least / 3.0);
    let penalty = PENALTY * spread * spread * (values.len() as f64).ln();
    let mut edges = [vec![0], partition::optimal(&smoothed(values), penalty, SETTLED), vec![values.len()]].concat();
    series.sharpen(&mut edges);
    series.prune(&mut edges);
    series.sharpen(&mut edges);
    let last = edges.len() - 1;
    if let Some(index) = series.fresh_step(edges[last - 1]) {
        edges.insert(last, index);
    }
    edges.array_windows().map(|edges| series.step(*edges)).collect()
}

struct Series<'a> {
    values: &'a [f64],
    noise: f64,
    least: f64,
}

fn sides([start, index, end]: [usize; 3], reach: usize) -> [Range<usize>; 2] {
    [start.max(index.saturating_sub(reach))..index, index..end.min(index + reach)]
}

impl Series<'_> {
    fn step(&self, edges: [usize; 3]) -> Step {
        let [before, after] = sides(edges, REACH / 4).map(|side| middle(&self.values[side]));
        Step { index: edges[1], before, size: after - before }
    }

    /// Moves each edge to where the nights themselves, and not their running median, change sides.
    fn sharpen(&self, edges: &mut [usize]) {
        for at in 1..edges.len() - 1 {
            let Step { index, before, size } = self.step([edges[at - 1], edges[at], edges[at + 1]]);
            let nearby = (edges[at - 1] + FRESH).max(index.saturating_sub(SETTLED))
                ..=(edges[at + 1] - FRESH).min(index + SETTLED);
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

    /// At least 1 for a step that is large, clear and sudden.
    fn strength(&self, edges: [usize; 3]) -> f64 {
        let [before, after] = sides(edges, REACH).map(|side| &self.values[side]);
        let size = (middle(after) - middle(before)).abs();
        let spread = self.noise.max(noise(before).min(noise(after)));
        let error = spread * (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt();
        let strength = size / self.least.max(CLEAR * error).max(APART * spread);
        if strength >= 1.0 && self.is_gradual(edges) { 1.0 - 1.0 / strength.max(1.01) } else { strength }
    }

    /// Whether a slope between the two levels fits the nights around an edge better than a jump does.
    fn is_gradual(&self, edges: [usize; 3]) -> bool {
        let [before, after] = sides(edges, REACH);
        let (low, high) = (middle(&self.values[before.clone()]), middle(&self.values[after.clone()]));
        let miss = |centre: f64, nights: f64| {
            let expected = |index: usize| low + (high - low) * ((index as f64 - centre) / nights + 0.5).clamp(0.0, 1.0);
            (before.start..after.end).map(|index| (self.values[index] - expected(index)).abs()).sum::<f64>()
        };
        let [just_before, just_after] = sides(edges, FRESH).map(|side| middle(&self.values[side]));
        let overnight = (self.values[edges[1]] - self.values[edges[1] - 1]) / (high - low);
        if (just_after - just_before) / (high - low) >= SUDDEN && overnight >= SUDDEN / 2.0 {
            return false;
        }
        let edge = edges[1] as f64 - 0.5;
        let jump = (-2..=2).map(|shift| miss(edge + f64::from(shift), 1.0)).fold(f64::MAX, f64::min);
        let mut slopes =
            [5.0, 10.0, 20.0, 40.0].into_iter().flat_map(|nights| [-0.2, 0.0, 0.2].map(|shift| (nights, shift)));
        slopes.any(|(nights, shift)| miss(edge + shift * nights, nights) < jump)
    }

    /// The newest nights, but for one at most, are beyond what the level before them usually reaches, even on its slowest card.
    fn fresh_step(&self, level_start: usize) -> Option<usize> {
        let is_step = |index: &usize| {
            let (mut earlier, later) =
                (self.values[level_start.max(index.saturating_sub(REACH))..*index].to_vec(), &self.values[*index..]);
            let Step { before, size, .. } = self.step([level_start, *index, self.values.len()]);
            let side = size.signum();
            earlier.iter_mut().for_each(|value| *value = (*value - before) * side);
            let usual = quantile(&mut earlier, 0.9).unwrap_or(0.0);
            let bar = (usual + self.noise).max(size.abs() / 2.0);
            let is_beyond = |value: &f64| (value - before) * side > bar;
            let beyond = later.iter().filter(|value| is_beyond(value)).count();
            let jump = (later[0] - middle(&self.values[index - FRESH..*index])) * side;
            size.abs() >= (2.0 * self.least).max(FRESH_CLEAR * self.noise)
                && jump >= self.least.max(size.abs() / 2.0)
                && is_beyond(&later[later.len() - 1])
                && beyond >= FRESH.max(later.len() - 1)
        };
        let first = (level_start + FRESH).max(self.values.len().saturating_sub(SMOOTHING));
        (first..=self.values.len() - FRESH).find(is_step)
    }
}
