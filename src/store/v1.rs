//! Format 1 of baselines, `measurement.json` and the history.
//!
//! Users keep these files in git for years, so these types never change. A new field makes a new format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type PerRun = Vec<Option<f64>>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `measurement.json`.
#[derive(Serialize, Deserialize)]
pub struct Measurements {
    pub workloads: Vec<Measurement>,
    #[serde(default)]
    pub unmeasured: Vec<Fault>,
    #[serde(default)]
    pub disturbed: Vec<Fault>,
}

#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub workload: String,
    pub reason: String,
}

/// A baseline, or one workload of `measurement.json`.
#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub workload: String,
    pub target: Target,
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    #[serde(default)]
    pub tools: BTreeMap<String, String>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub filter: Filter,
    pub selection: Selection,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warmup_runs: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub runs: Vec<RunFacts>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub timeline: BTreeMap<String, PerRun>,
    pub kernels: Vec<Series>,
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    pub backend: String,
    pub device: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modes: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Filter {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub warmup_launches: usize,
    #[serde(default)]
    pub launch_skip: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_count: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_last: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbance: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub power_capped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sm_clock_mhz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unselected_ns: Option<f64>,
    #[serde(rename = "strays", skip_serializing_if = "is_default")]
    pub outliers: usize,
    #[serde(rename = "stretched", skip_serializing_if = "is_default")]
    pub stalls: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Series {
    pub symbol: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    pub launches: Vec<u64>,
    pub duration_ns: PerRun,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, PerRun>,
    #[serde(rename = "sizes", default, skip_serializing_if = "Vec::is_empty")]
    pub configs: Vec<ConfigTimes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card_spread: Option<CardSpread>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Kernel,
    Transfer,
    Reported,
    Group,
    Total,
}

#[derive(Serialize, Deserialize)]
pub struct ConfigTimes {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub duration_ns: PerRun,
}

#[derive(Serialize, Deserialize)]
pub struct CardSpread {
    pub cards: usize,
    pub range: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub counters: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hot_lines: Vec<SourceLine>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub share: f64,
    pub text: String,
}

/// A file of the history. Its rows are read in full as [`NightRow`], or quickly as [`BriefRow`].
#[derive(Serialize, Deserialize)]
pub struct NightFile<Row> {
    pub night: Night,
    pub kernels: Vec<Row>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Night {
    pub id: String,
    pub workload: Option<String>,
    pub target: Option<Target>,
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dirty: bool,
    pub measured_at: Option<jiff::Timestamp>,
    pub cards: Vec<String>,
    pub tools: BTreeMap<String, String>,
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sm_clock_mhz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbed: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct NightRow {
    pub name: String,
    /// This is absent where it equals the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profiled: bool,
    #[serde(flatten)]
    pub metrics: BTreeMap<String, f64>,
}

impl NightRow {
    /// Metrics stand among these fields, so none can have such a name.
    pub const FIELDS: [&str; 4] = ["name", "identity", "kind", "profiled"];
}

/// What a time series needs of a [`NightRow`]. A long history has millions.
#[derive(Deserialize)]
pub struct BriefRow<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub identity: Option<String>,
    pub kind: Kind,
    #[serde(default)]
    pub profiled: bool,
    pub duration_ns: f64,
    #[serde(default)]
    pub launches: f64,
}
