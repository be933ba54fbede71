//! Gathers the evidence for each check, launch configuration and limit of a row, and has it decided.

use std::collections::BTreeMap;

use super::allowance::{PartName, Tolerance, sub_floor_change};
use super::cards::CardMatch;
use super::decision::{Decision, Difference, Evidence, Reason, decide};
use super::options::Options;
use super::paired::PairedRow;
use super::row::{Finding, Row};
use super::verdict::{Test, Verdict};
use crate::metric::{self, Floor, Pair};
use crate::model::series::{ConfigTimes, MAX_CONFIGS, PerRun, Series};
use crate::policy::{AppliedRule, Check, Gating, Policy};

/// A launch configuration is a smaller sample than its kernel, and differs more between cards. It must worsen by this
/// many times the threshold and the floor.
const CONFIG_FACTOR: f64 = 5.0;
/// A kernel of a microsecond differs between cards by about the floor itself.
const OTHER_CARD_FLOOR_FACTOR: f64 = 2.0;

pub struct RowJudge<'a> {
    pub policy: &'a Policy,
    pub options: Options<'a>,
    pub cards: CardMatch<'a>,
    /// The confidence level of each interval.
    pub confidence: f64,
    pub floor_ns: f64,
    pub is_disturbed: bool,
    pub is_modelled: bool,
}

/// One check of a row that both sides have.
struct Comparison<'a> {
    row: &'a PairedRow<'a>,
    check: &'a Check<'a>,
    base: &'a Series,
    head: &'a Series,
}

impl RowJudge<'_> {
    pub fn judge(&self, row: &PairedRow) -> Row {
        let metrics = self.metrics(row);
        let values = |name: &str| metrics.get(name).copied().unwrap_or_default();
        let mut findings = Vec::new();
        if let Some((base, head)) = row.both_sides() {
            for check in row.terms.checks() {
                findings.extend(self.changes(&Comparison { row, check, base, head }, values(metric::LAUNCHES)));
            }
        } else {
            findings.push(self.one_sided(row, values(metric::DURATION)));
        }
        for rule in &row.terms.rules {
            findings.extend(self.limit(row, rule, values(&rule.rule.metric)));
        }
        let (base, head) = (row.base.as_deref(), row.head.as_deref());
        Row {
            name: row.name.clone(),
            key: row.key.clone(),
            base_key: base.map(|base| base.key.clone()),
            share: row.terms.share,
            findings,
            hot_lines: head.and_then(|head| Some(head.profile.as_ref()?.hot_lines.clone())).unwrap_or_default(),
            base_runs: self.cards.base_values(&column(base, metric::DURATION)),
            head_runs: self.cards.head_values(&column(head, metric::DURATION)),
            metrics,
        }
    }

    fn metrics(&self, row: &PairedRow) -> BTreeMap<String, Pair> {
        let (base, head) = (row.base.as_deref(), row.head.as_deref());
        let mut metrics = BTreeMap::new();
        for name in base.into_iter().chain(head).flat_map(Series::metric_names) {
            if !metrics.contains_key(name) {
                let aggregate = metric::lookup(name).aggregate;
                let base = aggregate.apply(&self.cards.base_values(&column(base, name)));
                let head = aggregate.apply(&self.cards.head_values(&column(head, name)));
                metrics.insert(name.to_owned(), Pair { base, head });
            }
        }
        metrics
    }

    /// Under a focus only its row can fail, and its duration always can.
    fn gating(&self, row: &PairedRow, metric: &str, by_terms: Gating) -> Gating {
        match self.options.focus {
            Some(focus) if !focus.is_on(&row.name, &row.key) => Gating::Informational,
            Some(_) if metric == metric::DURATION => Gating::Gated,
            _ => by_terms,
        }
    }

    /// The finding for a row that is new, or missing.
    fn one_sided(&self, row: &PairedRow, values: Pair) -> Finding {
        let mut gating = row.terms.duration.gating;
        let mut decision = (Verdict::New, None);
        if let Some(base) = &row.base {
            decision = (Verdict::Missing, Some(Reason::NoLongerLaunched { successor: row.successor.clone() }));
            // A kernel that only some of the baseline's runs launched may well stay away.
            if !base.is_in_every_run() {
                gating = Gating::Informational;
            }
        }
        finding(metric::DURATION, Test::Change, decision, self.gating(row, metric::DURATION, gating), values)
    }

    fn limit(&self, row: &PairedRow, &AppliedRule { rule, gating }: &AppliedRule, values: Pair) -> Option<Finding> {
        if rule.min.is_none() && rule.max.is_none() {
            return None;
        }
        let value = values.head?;
        let change = values.base.map(|base| (value - base) / base.abs()).filter(|change| change.is_finite());
        let decision = self.decide(&rule.metric, Evidence::Limit { value, min: rule.min, max: rule.max });
        Some(Finding {
            change,
            ..finding(&rule.metric, Test::Limit, decision, self.gating(row, &rule.metric, gating), values)
        })
    }

    fn decide(&self, metric: &str, evidence: Evidence) -> Decision {
        decide(evidence, self.is_disturbed && !metric::lookup(metric).exact)
    }

    /// The check's own finding, then its expected improvements, then the launch configurations that regressed.
    fn changes(&self, comparison: &Comparison, launches: Pair) -> Vec<Finding> {
        let Comparison { check, base, head, .. } = comparison;
        let Some((before, now)) = base.complete_column(check.metric).zip(head.complete_column(check.metric)) else {
            return Vec::new();
        };
        let Some(difference) = self.difference(comparison, &before, &now) else { return Vec::new() };
        let tolerance = self.tolerance(comparison, &difference);
        let is_duration = check.metric == metric::DURATION;
        let is_only_the_mix = is_duration && self.is_only_the_mix(comparison, &tolerance);
        let mut own = self.change(comparison, difference, &tolerance, &now, is_only_the_mix);
        if is_duration && own.reason.is_none() {
            own.reason = launch_count_change(launches);
        }

        let looks_at_configs = is_duration && own.verdict != Verdict::Regressed;
        let mut findings = vec![own];
        findings.extend(self.expected_improvements(comparison, difference, &tolerance));
        if looks_at_configs {
            findings.extend(self.regressed_configs(comparison, &tolerance));
        }
        findings
    }

    fn difference(&self, comparison: &Comparison, base: &PerRun, head: &PerRun) -> Option<Difference> {
        let Check { metric, better, .. } = *comparison.check;
        let (base, head) = (self.cards.base_values(base), self.cards.head_values(head));
        let difference = Difference::new(metric::lookup(metric), &base, &head, self.confidence, better)?;
        Some(self.card_margin(comparison).map_or(difference, |margin| difference.widened(margin)))
    }

    /// An exact metric is the same on every card.
    fn card_margin(&self, comparison: &Comparison) -> Option<f64> {
        if metric::lookup(comparison.check.metric).exact {
            return None;
        }
        self.cards.margin(comparison.base, self.policy.card_margin)
    }

    fn tolerance(&self, comparison: &Comparison, difference: &Difference) -> Tolerance {
        let is_single_run = difference.interval.is_none() && !self.is_modelled;
        let mut tolerance = Tolerance::new(comparison.check.threshold, self.policy, is_single_run);
        let mut timer_floor_ns = self.floor_ns;
        if let Some(margin) = self.card_margin(comparison) {
            tolerance.relative.push((PartName::CardMargin, margin));
            timer_floor_ns *= OTHER_CARD_FLOOR_FACTOR;
        }
        match metric::lookup(comparison.check.metric).floor {
            Floor::None => {}
            Floor::Fixed(floor) => tolerance.floor = floor,
            Floor::Timer => {
                tolerance.floor = timer_floor_ns;
                tolerance.sub_floor_change = sub_floor_change(
                    &comparison.row.members,
                    difference.change(),
                    tolerance.threshold(),
                    timer_floor_ns,
                );
            }
        }
        tolerance
    }

    fn change(
        &self,
        comparison: &Comparison,
        difference: Difference,
        tolerance: &Tolerance,
        head: &PerRun,
        is_only_the_mix: bool,
    ) -> Finding {
        let Comparison { row, check, .. } = comparison;
        let allowance = tolerance.allowance(difference.base);
        let added_runs = self.value_in_added_runs(check.metric, head);
        let evidence = Evidence::Change { difference, allowance: allowance.total, added_runs, is_only_the_mix };
        let decision = self.decide(check.metric, evidence);
        Finding {
            threshold: Some(tolerance.threshold()),
            allowance: Some(allowance),
            ..compared(check.metric, Test::Change, decision, self.gating(row, check.metric, check.gating), difference)
        }
    }

    fn value_in_added_runs(&self, metric: &str, head: &PerRun) -> Option<f64> {
        let added: Vec<_> = head.iter().skip(self.options.round.first_added_run?).flatten().copied().collect();
        metric::lookup(metric).aggregate.apply(&added)
    }

    fn expected_improvements(
        &self,
        comparison: &Comparison,
        difference: Difference,
        tolerance: &Tolerance,
    ) -> Vec<Finding> {
        let Comparison { row, check, .. } = comparison;
        let mut findings = Vec::new();
        for AppliedRule { rule, gating } in row.terms.rules.iter().filter(|applied| applied.rule.metric == check.metric)
        {
            let Some(gain) = rule.expect_improvement else { continue };
            let allowance = tolerance.allowance(difference.base).total;
            let decision = self.decide(check.metric, Evidence::ExpectedImprovement { difference, allowance, gain });
            let gating = self.gating(row, check.metric, *gating);
            findings.push(compared(check.metric, Test::ExpectedImprovement, decision, gating, difference));
        }
        findings
    }

    /// A kernel's mean can hide that one of its launch configurations got much slower.
    fn regressed_configs(&self, comparison: &Comparison, of_kernel: &Tolerance) -> Vec<Finding> {
        let mut tolerance = Tolerance { floor: self.floor_ns, ..of_kernel.clone() };
        if !self.is_modelled {
            let threshold = comparison.check.threshold.given().unwrap_or(self.policy.threshold);
            tolerance.relative.push((PartName::ConfigMargin, (CONFIG_FACTOR - 1.0) * threshold));
            tolerance.floor *= CONFIG_FACTOR;
        }
        let mut findings = Vec::new();
        for config in &comparison.head.configs {
            // A side with one configuration has no times for it, and so no difference.
            let Some(before) = comparison.base.config_like(config) else { continue };
            let Some(difference) = self.difference(comparison, &before.duration_ns, &config.duration_ns) else {
                continue;
            };
            let finding = self.change(comparison, difference, &tolerance, &config.duration_ns, false);
            if finding.verdict == Verdict::Regressed {
                findings.push(Finding { config: Some(config.label()), ..finding });
            }
        }
        findings
    }

    /// Whether a kernel's mean can only have risen because it has fewer of its cheap launches.
    fn is_only_the_mix(&self, comparison: &Comparison, of_kernel: &Tolerance) -> bool {
        let Comparison { base, head, .. } = comparison;
        // At the limit, there may be further configurations that were not kept.
        let knows_every_config = (1..MAX_CONFIGS).contains(&head.configs.len());
        if base.mean_launches() == head.mean_launches() || !knows_every_config {
            return false;
        }
        let tolerance = Tolerance { floor: self.floor_ns, ..of_kernel.clone() };
        head.configs.iter().all(|config| self.is_no_slower(comparison, config, &tolerance))
    }

    fn is_no_slower(&self, comparison: &Comparison, config: &ConfigTimes, tolerance: &Tolerance) -> bool {
        let Some(before) = comparison.base.config_like(config) else { return false };
        let now = if config.duration_ns.is_empty() { &comparison.head.duration_ns } else { &config.duration_ns };
        match self.difference(comparison, &before.duration_ns, now) {
            Some(difference) => !difference.exceeds(tolerance.allowance(difference.base).total),
            None => false,
        }
    }
}

fn column(series: Option<&Series>, name: &str) -> PerRun {
    series.and_then(|series| series.column(name)).unwrap_or_default()
}

fn launch_count_change(launches: Pair) -> Option<Reason> {
    let (base, head) = (launches.base?, launches.head?);
    if (head - base).abs() >= 1.0 { Some(Reason::LaunchesChanged { base, head }) } else { None }
}

fn finding(metric: &str, test: Test, (verdict, reason): Decision, gating: Gating, values: Pair) -> Finding {
    Finding {
        metric: metric.to_owned(),
        config: None,
        test,
        verdict,
        reason,
        gating,
        values,
        change: None,
        interval: None,
        threshold: None,
        allowance: None,
    }
}

fn compared(metric: &str, test: Test, decision: Decision, gating: Gating, difference: Difference) -> Finding {
    let relative = |[low, high]: [f64; 2]| Some([difference.relative(low)?, difference.relative(high)?]);
    Finding {
        change: difference.relative(difference.change()),
        interval: difference.interval.and_then(relative),
        ..finding(metric, test, decision, gating, Pair { base: Some(difference.base), head: Some(difference.head) })
    }
}
