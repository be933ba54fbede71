//! The trend's rules, and its verdict. `trend.json` is the verdict, and the other outputs show it.

use serde::Serialize;

use super::diagnosis::Cause;
use super::report::Outcome;
use crate::kernel::Kind;
use crate::kernel::Pattern;

#[derive(Clone, Debug)]
pub struct TrendRules {
    pub step: f64,
    pub drift: f64,
    pub recent_nights: usize,
    pub acknowledged: Vec<Acknowledgement>,
}

/// Accepts what some series did up to a night.
#[derive(Clone, Debug)]
pub struct Acknowledgement {
    pub until: Until,
    pub workload: Option<String>,
    pub kernel: Option<Pattern>,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Until {
    /// Its first night.
    Commit(String),
    Date(String),
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrendReport {
    pub format: u32,
    pub verdict: Outcome,
    pub exit_code: u8,
    pub headline: String,
    /// Why the verdict may lack something: damaged files, and what the added run did not measure.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    /// The worst first.
    pub series: Vec<SeriesReport>,
}

impl TrendReport {
    pub fn alarms(&self) -> usize {
        self.series.iter().filter(|series| series.status == Status::Worsened).count()
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SeriesReport {
    pub name: String,
    pub workload: Option<String>,
    pub target: Option<String>,
    pub kernel: String,
    pub kind: Kind,
    /// The most urgent of its findings'.
    pub status: Status,
    pub nights: usize,
    pub latest: f64,
    /// One night's standard deviation, as a fraction.
    pub noise: f64,
    pub renamed_from: Vec<String>,
    pub change_points: Vec<Finding>,
    pub drift: Option<Finding>,
    /// The indices of its timeline, and of itself in that.
    #[serde(skip)]
    pub place: [usize; 2],
    /// The corners of the line that the nights scatter around: an index and a value.
    #[serde(skip)]
    pub level: Vec<(usize, f64)>,
}

impl SeriesReport {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.change_points.iter().chain(&self.drift)
    }

    pub fn findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.change_points.iter_mut().chain(&mut self.drift)
    }

    /// The one that gives it its status; of several, the largest.
    pub fn leading(&self) -> Option<&Finding> {
        self.findings().min_by(|a, b| a.status.cmp(&b.status).then(b.change.abs().total_cmp(&a.change.abs())))
    }
}

/// A step, or a drift.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding {
    /// Of the first night after a step, or of a drift's last night.
    pub index: usize,
    pub commit: Option<String>,
    pub date: Option<String>,
    /// Of the last night on the old level.
    pub from_index: usize,
    pub from_commit: Option<String>,
    /// Of the first night on the new level, which is later than `commit` where two steps came close together.
    pub to_commit: Option<String>,
    #[serde(skip)]
    pub is_drift: bool,
    /// 0.05 is +5%.
    pub change: f64,
    pub before: f64,
    pub after: f64,
    pub status: Status,
    /// An acknowledgement's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What else changed then: a driver, the command, the card or the kernel's name.
    pub context: Vec<String>,
    pub causes: Vec<Cause>,
    pub bisect: Option<String>,
    /// The manifest's line that would acknowledge it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledge: Option<String>,
}

/// The most urgent first. Only the first fails the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Worsened,
    /// A total that worsened with one of its kernels.
    Explained,
    /// The card changed on that night, and could account for it.
    OtherCard,
    NotGated,
    Acknowledged,
    Old,
    Recovered,
    Improved,
    Small,
    TooShort,
    /// Its kernel, or its workload, is no longer measured.
    Ended,
    Steady,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Worsened => "worsened",
            Self::Explained => "with its kernels",
            Self::OtherCard => "another card",
            Self::NotGated => "not gated",
            Self::Acknowledged => "acknowledged",
            Self::Old => "not recent",
            Self::Recovered => "recovered",
            Self::Improved => "improved",
            Self::Small => "small",
            Self::TooShort => "too little history",
            Self::Ended => "no longer measured",
            Self::Steady => "steady",
        }
    }
}
