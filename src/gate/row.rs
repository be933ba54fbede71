//! A judged row and its findings.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::allowance::Allowance;
use super::decision::Reason;
use super::verdict::{Test, Verdict};
use crate::kernel::RowKey;
use crate::metric::{self, Pair};
use crate::model::series::SourceLine;
use crate::policy::Gating;

/// A kernel, a transfer, a time that the program reported, a group or the total.
#[derive(Clone, Debug)]
pub struct Row {
    pub name: String,
    /// The key is head's, unless only the base has the row.
    pub key: RowKey,
    /// A rebuild or a new parameter may have given the base another symbol.
    pub base_key: Option<RowKey>,
    /// The row's share of the workload's kernel time.
    pub share: Option<f64>,
    /// The duration comes first.
    pub findings: Vec<Finding>,
    pub metrics: BTreeMap<String, Pair>,
    pub hot_lines: Vec<SourceLine>,
    /// The durations that were compared, with one value per run.
    pub base_runs: Vec<f64>,
    pub head_runs: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub metric: String,
    /// A finding about one launch configuration has its label.
    pub config: Option<String>,
    pub test: Test,
    pub verdict: Verdict,
    pub reason: Option<Reason>,
    pub gating: Gating,
    pub values: Pair,
    /// The change and its interval are fractions of the base.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// The sum of those parts of the allowance that are fractions of the base.
    pub threshold: Option<f64>,
    pub allowance: Option<Allowance>,
}

impl Row {
    pub fn gated_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.gating.is_gated())
    }

    pub fn is_gated(&self) -> bool {
        self.gated_findings().next().is_some()
    }

    /// The most urgent verdict of the gated findings, or else that on the duration.
    pub fn verdict(&self) -> Verdict {
        let worst = self.gated_findings().map(|finding| finding.verdict).min();
        worst.or(self.findings.first().map(|finding| finding.verdict)).unwrap_or(Verdict::Inconclusive)
    }

    /// The change of the duration, as a fraction of the base.
    pub fn change(&self) -> Option<f64> {
        self.findings.first()?.change
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        self.findings.first()?.interval
    }

    /// The most urgent verdict on the duration, of the whole row or of one launch configuration.
    pub fn time_verdict(&self) -> Option<Verdict> {
        let is_of_time = |finding: &&Finding| finding.metric == metric::DURATION && finding.test == Test::Change;
        self.findings.iter().filter(is_of_time).map(|finding| finding.verdict).min()
    }

    /// Whether it got slower or faster.
    pub fn time_changed(&self) -> bool {
        matches!(self.time_verdict(), Some(Verdict::Regressed | Verdict::Improved))
    }

    /// Orders rows by their share of the time, with the largest first.
    pub fn hottest_first(&self, other: &Self) -> Ordering {
        other.share.unwrap_or(0.0).total_cmp(&self.share.unwrap_or(0.0))
    }
}
