//! One row of a measurement: a kernel's metrics, with one value per run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kernel::{Kind, RowKey, Timing};
use crate::metric;

/// This keeps a baseline small when every launch has a grid of its own.
pub const MAX_CONFIGS: usize = 8;

/// A value for each of a measurement's runs, in their order. It is `None` where a run had none.
pub type PerRun = Vec<Option<f64>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub key: RowKey,
    /// The counted launches include those of the warm-up.
    pub launches: Vec<u64>,
    /// This is the mean launch after warm-up, or for a group or the total the sum over all launches.
    pub duration_ns: PerRun,
    pub metrics: BTreeMap<String, PerRun>,
    /// The launch configurations that took the most time come first.
    pub configs: Vec<ConfigTimes>,
    /// What an earlier baseline of several cards showed.
    pub card_spread: Option<CardSpread>,
    pub profile: Option<Profile>,
}

/// One launch configuration of a kernel, with the mean time of its launches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigTimes {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// The shapes of its inputs, where the profiler tells them.
    pub inputs: Option<String>,
    /// This is empty for a kernel with one configuration, whose own times say it all.
    pub duration_ns: PerRun,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CardSpread {
    pub cards: usize,
    /// The distance from the fastest card's mean to the slowest's, as a fraction of the fastest.
    pub range: f64,
}

/// One representative launch, from a separate pass under a profiler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub counters: BTreeMap<String, f64>,
    pub hot_lines: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    /// The line's share of the kernel's samples.
    pub share: f64,
    pub text: String,
}

/// These metrics are derived from a series' own fields, so no column or counter replaces them.
pub const DERIVED_METRICS: [&str; 4] = [metric::DURATION, metric::LAUNCHES, metric::BLOCKS, metric::BLOCK_THREADS];

impl Series {
    /// Adds up the time of `members`. A sum of no members is `None`.
    pub fn sum(key: RowKey, members: &[&Self]) -> Option<Self> {
        let mut sum = Self { key, card_spread: weighted_spread(members), ..Self::default() };
        for run in 0..members.first()?.launches.len() {
            let launches = members.iter().fold(0_u64, |sum, member| sum.saturating_add(member.launches[run]));
            let time_ns = members.iter().map(|member| member.time_ns(run)).sum();
            sum.launches.push(launches);
            sum.duration_ns.push(if launches > 0 { Some(time_ns) } else { None });
        }
        Some(sum)
    }

    /// All the time that this row took in a run, with warm-up launches counted at the mean.
    pub fn time_ns(&self, run: usize) -> f64 {
        let duration = self.duration_ns[run].unwrap_or(0.0);
        if self.key.kind.is_sum() { duration } else { duration * self.launches[run] as f64 }
    }

    pub fn mean_duration_ns(&self) -> f64 {
        let durations = || self.duration_ns.iter().flatten();
        durations().sum::<f64>() / durations().count().max(1) as f64
    }

    pub fn mean_launches(&self) -> f64 {
        self.launches.iter().map(|&launches| launches as f64).sum::<f64>() / self.launches.len().max(1) as f64
    }

    pub fn mean_time_ns(&self) -> f64 {
        (0..self.launches.len()).map(|run| self.time_ns(run)).sum::<f64>() / self.launches.len().max(1) as f64
    }

    pub fn timing(&self) -> Timing {
        Timing { launches: self.mean_launches(), duration_ns: self.mean_duration_ns() }
    }

    pub fn is_in_every_run(&self) -> bool {
        !self.launches.contains(&0)
    }

    /// A metric's value in each run. A launch count of zero is a value, and the duration of no launch is none.
    pub fn column(&self, name: &str) -> Option<PerRun> {
        let runs = self.launches.len();
        match name {
            // Copies of all sizes share one name, so their mean says little.
            metric::DURATION if self.key.kind == Kind::Transfer => {
                Some((0..runs).map(|run| Some(self.time_ns(run))).collect())
            }
            metric::DURATION => Some(self.duration_ns.clone()),
            metric::LAUNCHES => Some(self.launches.iter().map(|&launches| Some(launches as f64)).collect()),
            metric::BLOCKS => Some(vec![Some(self.over_configs(name, ConfigTimes::blocks)?); runs]),
            metric::BLOCK_THREADS => Some(vec![Some(self.over_configs(name, ConfigTimes::block_threads)?); runs]),
            _ if self.metrics.contains_key(name) => self.metrics.get(name).cloned(),
            // A pass for counters is one run, however many were timed.
            _ => Some(vec![Some(*self.profile.as_ref()?.counters.get(name)?)]),
        }
    }

    fn over_configs(&self, name: &str, value: fn(&ConfigTimes) -> Option<f64>) -> Option<f64> {
        let values: Vec<_> = self.configs.iter().filter_map(value).collect();
        metric::lookup(name).aggregate.apply(&values)
    }

    /// As [`Self::column`], but only if every run that launched the kernel has a value.
    pub fn complete_column(&self, name: &str) -> Option<PerRun> {
        let column = self.column(name)?;
        let is_complete = column.iter().zip(&self.launches).all(|(value, &launches)| value.is_some() || launches == 0);
        if is_complete { Some(column) } else { None }
    }

    pub fn has_metric(&self, name: &str) -> bool {
        self.complete_column(name).is_some()
    }

    /// The metrics that have a value in at least one run.
    pub fn metric_names(&self) -> impl Iterator<Item = &str> {
        let derived = DERIVED_METRICS.into_iter().filter(|name| self.has_metric(name));
        let counters = self.profile.iter().flat_map(|profile| profile.counters.keys());
        derived.chain(self.metrics.keys().chain(counters).map(String::as_str))
    }

    pub fn config_like(&self, other: &ConfigTimes) -> Option<&ConfigTimes> {
        self.configs.iter().find(|own| (own.grid, own.block, &own.inputs) == (other.grid, other.block, &other.inputs))
    }
}

/// Each member's spread counts by its time.
fn weighted_spread(members: &[&Series]) -> Option<CardSpread> {
    let spreads: Vec<_> =
        members.iter().filter_map(|member| Some((member.card_spread?, member.mean_time_ns()))).collect();
    let cards = spreads.iter().map(|(spread, _)| spread.cards).min()?;
    let weight: f64 = spreads.iter().map(|(_, time)| time).sum();
    if weight <= 0.0 {
        return None;
    }
    Some(CardSpread { cards, range: spreads.iter().map(|(spread, time)| spread.range * time).sum::<f64>() / weight })
}

impl ConfigTimes {
    pub fn blocks(&self) -> Option<f64> {
        Some(self.grid?.into_iter().map(f64::from).product())
    }

    pub fn block_threads(&self) -> Option<f64> {
        Some(self.block?.into_iter().map(f64::from).product())
    }

    pub fn label(&self) -> String {
        let mut parts = Vec::new();
        if let Some([x, y, z]) = self.grid {
            parts.push(format!("grid {x}x{y}x{z}"));
        }
        if let Some([x, y, z]) = self.block {
            parts.push(format!("block {x}x{y}x{z}"));
        }
        if let Some(inputs) = &self.inputs {
            parts.push(format!("inputs {inputs}"));
        }
        parts.join(", ")
    }
}

/// Seven significant digits are far finer than any noise, and short in a diff.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}
