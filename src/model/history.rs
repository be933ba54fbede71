//! What was measured night after night, as the trend reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::target::Target;
use crate::kernel::{Kind, RowKey};

/// One workload's run, apart from its kernels. A row of a history CSV has only a commit and a date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Night {
    /// This tells a run from another of the same second.
    pub id: String,
    pub workload: Option<String>,
    pub target: Option<Target>,
    pub commit: Option<String>,
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    pub cards: Vec<String>,
    pub tools: BTreeMap<String, String>,
    pub command: Vec<String>,
    pub sm_clock_mhz: Option<u32>,
    /// A disturbed night is kept with its reason, but is not judged.
    pub disturbed: Option<String>,
    pub file: Option<PathBuf>,
}

impl Night {
    pub fn date(&self) -> Option<String> {
        self.measured_at.map(|time| time.strftime("%Y-%m-%d").to_string())
    }
}

/// A kernel, a transfer or the total on one night.
#[derive(Clone, Debug)]
pub struct NightRow {
    pub name: String,
    pub identity: String,
    pub kind: Kind,
    /// Each metric is aggregated over the night's runs.
    pub metrics: BTreeMap<String, f64>,
}

/// One row's duration, night after night.
#[derive(Clone, Debug, Default)]
pub struct TimeSeries {
    /// The name as reports show it.
    pub name: String,
    pub key: RowKey,
    /// The points are in time order, and their values are above zero.
    pub points: Vec<Point>,
    /// Each earlier key comes with the index of the first point that no longer has it.
    pub renamed: Vec<(usize, RowKey)>,
}

impl TimeSeries {
    pub fn new(name: &str, key: RowKey) -> Self {
        Self { name: name.to_owned(), key, points: Vec::new(), renamed: Vec::new() }
    }

    /// Whether the series has no point on `night`, which is the last one of its timeline.
    pub fn ends_before(&self, night: Option<usize>) -> bool {
        night.is_some_and(|night| self.points.last().is_none_or(|point| (point.night as usize) < night))
    }

    pub fn key_at(&self, index: usize) -> &RowKey {
        self.renamed.iter().find(|(until, _)| index < *until).map_or(&self.key, |(_, key)| key)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// An index into [`Timeline::nights`].
    pub night: u32,
    /// The night has counters for this row.
    pub profiled: bool,
    pub value: f64,
    pub launches: f64,
}

impl Point {
    /// The time of all of a kernel's launches.
    pub fn time_ns(&self) -> f64 {
        self.value * self.launches
    }
}

/// The nights of one workload on one target in time order, or those of a CSV.
#[derive(Debug, Default)]
pub struct Timeline {
    pub nights: Vec<Night>,
    pub series: Vec<TimeSeries>,
}

impl Timeline {
    /// A CSV names no workload, and its series need not share their nights.
    pub fn is_of_workload(&self) -> bool {
        self.nights.iter().any(|night| night.workload.is_some())
    }

    /// The last night that every live series must have. A CSV has none.
    pub fn last_judged_night(&self) -> Option<usize> {
        self.nights.iter().rposition(|night| night.workload.is_some() && night.disturbed.is_none())
    }
}

#[derive(Debug, Default)]
pub struct History {
    pub timelines: Vec<Timeline>,
    pub damaged: Vec<DamagedFile>,
}

impl History {
    pub fn nights(&self) -> impl Iterator<Item = &Night> {
        self.timelines.iter().flat_map(|timeline| &timeline.nights)
    }
}

/// A file that was left out of the history.
#[derive(Debug)]
pub struct DamagedFile {
    pub path: PathBuf,
    pub error: anyhow::Error,
}
