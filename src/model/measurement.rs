//! A workload's runs, reduced to one value per run for each kernel. A baseline is a stored measurement.

use std::collections::{BTreeMap, BTreeSet};

use super::run::Health;
use super::selection::LaunchSelection;
use super::series::{PerRun, Series};
use super::target::Target;
use crate::kernel::KernelFilter;
use crate::stats;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    pub workload: String,
    pub target: Target,
    pub commit: Option<String>,
    /// Tracked files differed from the commit.
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    pub tools: BTreeMap<String, String>,
    /// The command includes its launcher, and keeps `{checkout}` and `{output}` unfilled.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub filter: KernelFilter,
    pub selection: LaunchSelection,
    pub warmup_runs: usize,
    /// What the collector said about the last run.
    pub notes: Vec<String>,
    pub runs: Vec<RunFacts>,
    /// The metrics whose scope is the whole workload.
    pub metrics: BTreeMap<String, PerRun>,
    /// There is a series for each kernel, transfer and reported time. Sums are made when they are judged.
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunFacts {
    pub card: Option<String>,
    pub health: Health,
    /// The time of the kernels that the filter left out. It is unknown where the collector never saw them.
    pub unselected_ns: Option<f64>,
    /// How many rare long launches were replaced by their usual time.
    pub outliers: usize,
    /// How many launches took so much too long that another process may have had the card.
    pub stalls: usize,
}

impl Measurement {
    pub fn kernels(&self) -> impl Iterator<Item = &Series> + Clone {
        self.series.iter().filter(|series| series.key.is_kernel())
    }

    pub fn cards(&self) -> BTreeSet<&str> {
        self.runs.iter().filter_map(|run| run.card.as_deref()).collect()
    }

    /// The median over the runs.
    pub fn sm_clock_mhz(&self) -> Option<u32> {
        let mut clocks: Vec<_> = self.runs.iter().filter_map(|run| run.health.sm_clock_mhz).map(f64::from).collect();
        stats::median(&mut clocks).map(|clock| clock as u32)
    }

    /// Whether the two are equal but for when, and at which commit, they were made.
    pub fn has_figures_of(&self, other: &Self) -> bool {
        *self == Self { commit: self.commit.clone(), dirty: self.dirty, measured_at: self.measured_at, ..other.clone() }
    }
}

/// The time to the second, as measurements and reports state it.
pub fn now() -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default()
}
