//! A workload's runs, reduced to one value a run for each kernel. A baseline is a stored one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::run::Health;
use super::selection::LaunchSelection;
use super::target::Target;
use crate::kernel::KernelFilter;
use crate::kernel::Kind;

/// Keeps a baseline small when every launch has a grid of its own.
pub const MAX_SIZES: usize = 8;

/// A value for each run, in the order of [`Measurement::runs`]; `None` where a run had none.
pub type PerRun = Vec<Option<f64>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub workload: String,
    pub target: Target,
    pub commit: Option<String>,
    /// Tracked files differed from the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    #[serde(default)]
    pub tools: BTreeMap<String, String>,
    /// With its launcher, and with `{checkout}` and `{output}` left as they are.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub filter: KernelFilter,
    pub selection: LaunchSelection,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub warmup_runs: usize,
    /// What the collector said of the last run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub runs: Vec<RunFacts>,
    /// Metrics of the whole workload.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub timeline: BTreeMap<String, PerRun>,
    pub kernels: Vec<Series>,
}

impl Measurement {
    /// Equal but for when, and at which commit, it was made.
    pub fn has_figures_of(&self, other: &Self) -> bool {
        *self == Self { commit: self.commit.clone(), dirty: self.dirty, measured_at: self.measured_at, ..other.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<String>,
    #[serde(flatten)]
    pub health: Health,
    /// Time of the kernels that the filter left out; unknown where the collector never saw them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unselected_ns: Option<f64>,
    /// Rare long launches that were replaced by their usual time.
    #[serde(skip_serializing_if = "is_zero")]
    pub strays: usize,
    /// Launches so much too long that another process may have had the card.
    #[serde(skip_serializing_if = "is_zero")]
    pub stretched: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub symbol: String,
    #[serde(default, skip_serializing_if = "is_kernel")]
    pub kind: Kind,
    /// Counted launches, warm-up included.
    pub launches: Vec<u64>,
    /// The mean launch after warm-up. For a group or the total, the sum over all launches.
    pub duration_ns: PerRun,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, PerRun>,
    /// The grids and blocks that took the most time, the largest share first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Size>,
    /// What an earlier baseline of several cards showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card_spread: Option<CardSpread>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

/// One representative launch, from a separate pass under a profiler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub counters: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hot_lines: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    /// Of the kernel's samples.
    pub share: f64,
    pub text: String,
}

fn is_kernel(kind: &Kind) -> bool {
    *kind == Kind::Kernel
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// The shapes of its inputs, where the profiler tells them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
    /// Empty for a kernel with one size, whose own times say it all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub duration_ns: PerRun,
}

impl Size {
    pub fn label(&self) -> String {
        let part = |name, size: Option<[u32; 3]>| size.map(|[x, y, z]| format!("{name} {x}x{y}x{z}"));
        [
            part("grid", self.grid),
            part("block", self.block),
            self.inputs.as_ref().map(|inputs| format!("inputs {inputs}")),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
    }

    pub fn same_launch(&self, other: &Self) -> bool {
        (self.grid, self.block, &self.inputs) == (other.grid, other.block, &other.inputs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardSpread {
    pub cards: usize,
    /// From the fastest card's mean to the slowest's, as a fraction of the fastest.
    pub range: f64,
}

impl Series {
    /// All the time that this row took in a run, with warm-up launches counted at the mean.
    pub fn time_ns(&self, run: usize) -> f64 {
        let duration = self.duration_ns[run].unwrap_or(0.0);
        match self.kind {
            Kind::Group | Kind::Total => duration,
            _ => duration * self.launches[run] as f64,
        }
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

    /// Every list that holds a value a run, but for the launch counts.
    pub fn columns(&self) -> impl Iterator<Item = &PerRun> {
        let sizes = self.sizes.iter().map(|size| &size.duration_ns).filter(|column| !column.is_empty());
        [&self.duration_ns].into_iter().chain(self.metrics.values()).chain(sizes)
    }
}

/// Seven significant digits: far below any noise, and short in a diff.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}
