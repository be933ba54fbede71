//! The verdict, decided once. `report.json` is this, and every other output shows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::diagnosis::{Cause, Tuning};
use super::measurement::SourceLine;
use super::shard::ShardOf;
use super::target::Target;
use crate::failure::LogTail;
use crate::kernel::Kind;
use crate::metric::Pair;

pub const REPORT_FORMAT: u32 = 1;
pub const DEFAULT_OUT: &str = "perf-reports/regression/";

/// How a command ends. Where several apply, the greatest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Pass,
    Inconclusive,
    Error,
    Regression,
}

impl Outcome {
    pub const BAD_INPUT: u8 = 2;

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Error => "error",
            Self::Regression => "regression",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Regression => 1,
            Self::Error => 3,
            Self::Inconclusive => 4,
        }
    }
}

/// In the order in which a report lists them, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regressed,
    Missing,
    Inconclusive,
    New,
    Improved,
    Unchanged,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Missing => "missing",
            Self::Inconclusive => "inconclusive",
            Self::New => "new",
            Self::Improved => "improved",
            Self::Unchanged => "unchanged",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Report {
    pub format: u32,
    pub verdict: Outcome,
    pub exit_code: u8,
    pub headline: String,
    #[cfg_attr(test, schemars(with = "String"))]
    pub created_at: jiff::Timestamp,
    pub perfgate_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardOf>,
    pub gate_changes: Vec<GateChange>,
    pub workloads: Vec<WorkloadReport>,
    pub checklist: Vec<ChecklistItem>,
    pub next_steps: Vec<NextStep>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WorkloadReport {
    pub name: String,
    /// Where the manifest has it.
    pub declared: Option<Place>,
    pub verdict: Outcome,
    /// What the workload adds to the exit code: less than `verdict` under `on_inconclusive = "warn"`.
    pub binding: Outcome,
    pub inconclusive_blocks: bool,
    /// Why the manifest leaves this workload out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub base: Option<Side>,
    pub head: Option<Side>,
    /// The level of each interval, after control for their number.
    pub confidence: Option<f64>,
    /// The share of the kernels' time that is gated.
    pub coverage: Option<f64>,
    /// How the command or its inputs differ from the baseline's.
    pub differences: Vec<String>,
    pub commands_known: bool,
    pub seconds: f64,
    pub total: Option<Row>,
    pub kernels: Vec<Row>,
}

impl WorkloadReport {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.kernels.iter().chain(&self.total)
    }

    pub fn is_modelled(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.target.is_modelled())
    }

    pub fn has_problem(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }

    /// Whether a row is a reason for a non-zero exit code.
    pub fn blocks(&self, row: &Row) -> bool {
        row.gated
            && match row.verdict {
                Verdict::Regressed | Verdict::Missing => true,
                Verdict::Inconclusive => self.inconclusive_blocks,
                _ => false,
            }
    }

    pub fn problem_blocks(&self, problem: &Problem) -> bool {
        problem.kind != ProblemKind::Disturbed || self.inconclusive_blocks
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogTail>,
}

impl From<crate::failure::Failure> for Problem {
    fn from(failure: crate::failure::Failure) -> Self {
        Self { kind: ProblemKind::NotMeasured, message: failure.message, log: failure.log }
    }
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), log: None }
    }

    pub fn not_measured(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::NotMeasured, message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    NotMeasured,
    NoBaseline,
    OutdatedBaseline,
    Disturbed,
}

impl ProblemKind {
    pub fn outcome(self) -> Outcome {
        if self == Self::NotMeasured { Outcome::Error } else { Outcome::Inconclusive }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::NotMeasured => "not measured",
            Self::NoBaseline => "no baseline",
            Self::OutdatedBaseline => "baseline out of date",
            Self::Disturbed => "device disturbed",
        }
    }
}

/// Where one side's numbers came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Side {
    pub target: Target,
    pub commit: Option<String>,
    pub dirty: bool,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub measured_at: Option<jiff::Timestamp>,
    pub runs: usize,
    pub cards: Vec<String>,
    pub tools: BTreeMap<String, String>,
    pub sm_clock_mhz: Option<u32>,
    pub temperature_c: Option<u32>,
    /// Warm-up launches were dropped, or a warm-up run came first.
    pub warmed_up: bool,
    pub disturbed: bool,
}

/// A kernel, a group, the total, a transfer or a time that the program reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Row {
    pub name: String,
    pub symbol: String,
    pub kind: Kind,
    pub verdict: Verdict,
    /// False for a row that is shown for information and cannot fail the job.
    pub gated: bool,
    /// Of the duration; 0.05 is +5%.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Of the workload's kernel time.
    pub share: Option<f64>,
    pub metrics: BTreeMap<String, Pair>,
    /// Each thing that was judged, the duration first.
    pub findings: Vec<Finding>,
    /// The likeliest first.
    pub causes: Vec<Cause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hot_lines: Vec<SourceLine>,
    /// Among the few kernels that make up most of the time.
    #[serde(default)]
    pub hot: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// The durations that were compared, a value a run.
    #[serde(default)]
    pub base_runs: Vec<f64>,
    #[serde(default)]
    pub head_runs: Vec<f64>,
}

impl Row {
    /// Orders rows by their share of the time, the largest first.
    pub fn hottest_first(&self, other: &Self) -> std::cmp::Ordering {
        other.share.unwrap_or(0.0).total_cmp(&self.share.unwrap_or(0.0))
    }

    /// Whether it got slower or faster.
    pub fn time_changed(&self) -> bool {
        matches!(self.time_verdict(), Some(Verdict::Regressed | Verdict::Improved))
    }

    /// The verdict on the duration alone, of the whole or of any size.
    pub fn time_verdict(&self) -> Option<Verdict> {
        let of_time = self
            .findings
            .iter()
            .filter(|finding| finding.metric == crate::metric::DURATION && finding.test == Test::Change);
        of_time.map(|finding| finding.verdict).min()
    }

    /// The findings that explain the verdict; the duration where nothing else does.
    pub fn deciding(&self) -> Vec<&Finding> {
        let decides = |finding: &&Finding| finding.verdict == self.verdict && finding.gated == self.gated;
        let mut deciding: Vec<_> = self.findings.iter().filter(decides).collect();
        if self.verdict == Verdict::Unchanged {
            deciding.truncate(1);
        }
        deciding
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding {
    pub metric: String,
    /// The grid and block, where only the launches of one size are meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    pub test: Test,
    pub verdict: Verdict,
    pub gated: bool,
    pub base: Option<f64>,
    pub head: Option<f64>,
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// With any margin for another card.
    pub threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Change,
    Limit,
    ExpectedImprovement,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ChecklistItem {
    pub item: String,
    pub status: Status,
    pub evidence: String,
    /// The item is a reason for a non-zero exit code.
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Met,
    NotMet,
    NotMeasured,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::NotMet => "not met",
            Self::NotMeasured => "not measured",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NextStep {
    pub purpose: String,
    /// A line a command; may be empty.
    pub command: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Place {
    /// Relative to the root of the repository.
    pub file: String,
    pub line: usize,
}

/// A difference between this change's manifest or baseline and those of the baseline's revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GateChange {
    pub workload: String,
    pub description: String,
    /// It could let a regression through.
    pub loosens: bool,
    /// It loosens the gate, and that has not been allowed.
    pub blocks: bool,
}

/// What the commands that act on a job's baseline need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Commands {
    /// The job's `-C`.
    pub directory: Option<String>,
    /// Flags for each of the two subcommands.
    pub accept: Vec<String>,
    pub record: Vec<String>,
    pub has_baseline: bool,
    /// A new baseline merges only with `--allow-gate-changes`.
    pub needs_approval: bool,
}
