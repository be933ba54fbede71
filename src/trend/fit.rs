//! A series as steps, a drift and noise.

use super::drift::{self, Ramp};
use super::steps::{self, Step};

pub struct Fit {
    pub steps: Vec<Step>,
    pub drift: Option<Ramp>,
    pub noise: f64,
    /// The corners of the line that the values scatter around.
    pub level: Vec<(usize, f64)>,
}

impl Fit {
    /// All three are logarithms. Steps of half of `min_step` are found too, unless they are part of a drift.
    pub fn new(values: &[f64], min_step: f64, min_drift: f64) -> Self {
        let mut steps = steps::find(values, min_step / 2.0);
        let is_large = |step: &Step| step.size.abs() >= min_step;
        let drift = drift::find(values, &steps.iter().copied().filter(is_large).collect::<Vec<_>>(), min_drift);
        steps.retain(|step| is_large(step) || drift.is_none_or(|ramp| !(ramp.start..=ramp.end).contains(&step.index)));

        let drifted = |index: usize| drift.map_or(0.0, |ramp| ramp.size * ramp.progress(index));
        let edges: Vec<_> = [0].into_iter().chain(steps.iter().map(|step| step.index)).chain([values.len()]).collect();
        let corners = |&[start, end]: &[usize; 2]| {
            let base = steps::middle(&(start..end).map(|index| values[index] - drifted(index)).collect::<Vec<_>>());
            let bends = drift.into_iter().flat_map(|ramp| [ramp.start, ramp.end]);
            let inner = bends.filter(move |bend| (start..end).contains(bend));
            [start].into_iter().chain(inner).chain([end.max(1) - 1]).map(move |index| (index, base + drifted(index)))
        };
        Self { level: edges.array_windows().flat_map(corners).collect(), noise: steps::noise(values), steps, drift }
    }

    /// The last night on a step's old level and the first on its new one. Those between lie part of the way.
    pub fn span_of(&self, step: &Step, values: &[f64]) -> [usize; 2] {
        let slack = (4.0 * self.noise / step.size.abs()).max(0.2);
        let part = |index: usize| (values[index] - step.before) / step.size;
        let from = (0..step.index).rev().take(steps::MIN_LEVEL_NIGHTS).find(|index| part(*index) <= slack);
        let to = (step.index..values.len()).take(steps::MIN_LEVEL_NIGHTS).find(|index| part(*index) >= 1.0 - slack);
        [from.unwrap_or(step.index - 1), to.unwrap_or(step.index)]
    }

    /// The line's value on a night.
    pub fn level_at(&self, index: usize) -> f64 {
        let between = |&[(start, low), (end, high)]: &[(usize, f64); 2]| {
            let part = index.checked_sub(start)? as f64 / (end - start).max(1) as f64;
            (index <= end).then_some(low + (high - low) * part)
        };
        self.level.array_windows().find_map(between).unwrap_or(0.0)
    }
}
