//! What a workload is held to.

use serde::Deserialize;

use crate::kernel::{KernelFilter, Pattern};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub filter: KernelFilter,
    pub threshold: f64,
    /// For a side with one noisy run. The same as `threshold` where the user gave that.
    pub single_run_threshold: f64,
    pub confidence: f64,
    pub card_margin: f64,
    pub floors: Floors,
    pub gate: GateLevel,
    pub min_share: f64,
    pub on_inconclusive: OnInconclusive,
    pub groups: Vec<Group>,
    /// Where several set one kernel's threshold, the last wins.
    pub rules: Vec<Rule>,
}

/// The smallest change of one launch that counts, in nanoseconds, by collector.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Floors {
    pub given: Option<f64>,
    pub by_collector: std::collections::BTreeMap<String, f64>,
}

impl Floors {
    pub fn of(&self, target: &super::target::Target) -> f64 {
        let collector = if target.is_wall_time() { "wall_time" } else { &target.backend };
        self.given.or(self.by_collector.get(collector).copied()).unwrap_or(0.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum GateLevel {
    #[default]
    Kernels,
    Total,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnInconclusive {
    #[default]
    Fail,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Better {
    #[default]
    Lower,
    Higher,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub kernels: Vec<Pattern>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// Absent: every kernel, or the workload for a timeline metric.
    pub kernel: Option<Pattern>,
    pub metric: String,
    pub max: Option<f64>,
    pub min: Option<f64>,
    pub threshold: Option<f64>,
    pub better: Better,
    /// The least gain that satisfies the rule; 0 asks for any clear one.
    pub expect_improvement: Option<f64>,
    pub report_only: bool,
}

impl Rule {
    pub fn has_topic_of(&self, other: &Self) -> bool {
        self.kernel == other.kernel && self.metric == other.metric
    }

    /// Whether the metric is compared with the baseline. A rule of limits alone is not.
    pub fn is_relative(&self) -> bool {
        self.threshold.is_some() || self.expect_improvement.is_some() || (self.max.is_none() && self.min.is_none())
    }
}

/// What the rules on one subject's duration come to.
#[derive(Clone, Copy, Default)]
pub struct DurationTerms {
    pub gated: bool,
    pub report_only: bool,
    pub threshold: Option<f64>,
}

impl DurationTerms {
    /// `rules` are those that the subject is under, of any metric.
    pub fn under<'a>(self, rules: impl Iterator<Item = &'a Rule>) -> Self {
        rules.filter(|rule| rule.metric == crate::metric::DURATION).fold(self, |terms, rule| {
            let report_only = rule.report_only && (rule.is_relative() || terms.report_only);
            let is_named = rule.kernel.is_some() && rule.is_relative() && !rule.report_only;
            Self {
                gated: !report_only && (terms.gated || is_named),
                report_only,
                threshold: rule.threshold.or(terms.threshold),
            }
        })
    }
}

/// Whether `wanted` names a workload, or is empty. The name of a matrix stands for all its combinations.
pub fn is_chosen(workload: &str, wanted: &[String]) -> bool {
    let names = |wanted: &String| {
        workload.strip_prefix(wanted.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
    };
    wanted.is_empty() || wanted.iter().any(names)
}
