//! What was measured night after night, as the trend reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::target::Target;
use crate::kernel::Kind;

/// One workload's run, apart from its kernels. A row of a history CSV has only a commit and a date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Night {
    /// Tells a run from another of the same second.
    pub id: String,
    pub workload: Option<String>,
    pub target: Option<Target>,
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    pub cards: Vec<String>,
    pub tools: BTreeMap<String, String>,
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sm_clock_mhz: Option<u32>,
    /// Such a night is kept, but takes no part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbed: Option<String>,
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Night {
    pub fn date(&self) -> Option<String> {
        self.measured_at.map(|time| time.strftime("%Y-%m-%d").to_string())
    }
}

/// A kernel, a transfer or the total on one night.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// What survives a rebuild, where that is not the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    pub kind: Kind,
    /// It has counters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub profiled: bool,
    /// Means over the night's runs: the duration, launch facts and any counters.
    #[serde(flatten)]
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub name: String,
    pub identity: String,
    pub kind: Kind,
    /// On its first night and on its last.
    pub launches: [f64; 2],
    /// In time order. Values are above zero.
    pub points: Vec<Point>,
    /// Each earlier identity, with the first point that no longer has it.
    pub renamed: Vec<(usize, String)>,
}

impl Series {
    /// Of all launches on its last night.
    pub fn latest_time(&self) -> f64 {
        self.points.last().map_or(0.0, |point| point.value * self.launches[1])
    }

    pub fn identity_at(&self, index: usize) -> &str {
        self.renamed.iter().find(|(until, _)| index < *until).map_or(&self.identity, |(_, identity)| identity)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Among its timeline's nights.
    pub night: u32,
    pub profiled: bool,
    pub value: f64,
}

/// The nights of one workload on one target in time order, or those of a CSV.
#[derive(Debug, Default)]
pub struct Timeline {
    pub nights: Vec<Night>,
    pub series: Vec<Series>,
}

#[derive(Debug, Default)]
pub struct History {
    pub timelines: Vec<Timeline>,
    /// Each file that was left out, with why.
    pub damaged: Vec<String>,
}
