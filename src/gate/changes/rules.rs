//! How a change alters a workload's rules, and which rules bind it until that is approved.

use super::Change;
use crate::kernel::Pattern;
use crate::model::policy::{Better, GateLevel, Policy, Rule};
use crate::{metric, words};

pub fn between(old: &Policy, new: &Policy) -> Vec<Change> {
    let mut firsts: Vec<&Rule> = Vec::new();
    for rule in old.rules.iter().chain(&new.rules) {
        if firsts.iter().all(|first| !first.has_topic_of(rule)) {
            firsts.push(rule);
        }
    }
    let mut changes: Vec<_> = firsts.into_iter().filter_map(|first| Topic::of(first, old, new).change()).collect();
    // Of two rules that reach one kernel, the last wins.
    let kept = |policy: &Policy, other: &Policy| {
        policy.rules.iter().filter(|rule| other.rules.contains(rule)).cloned().collect::<Vec<_>>()
    };
    if kept(old, new) != kept(new, old) {
        changes.push(Change { description: "the rules changed their order".to_owned(), loosens: true });
    }
    changes
}

/// The rules on one metric of one choice of kernels.
struct Topic<'a> {
    kernel: Option<&'a Pattern>,
    metric: &'a str,
    before: Vec<Rule>,
    after: Vec<Rule>,
    old: &'a Policy,
}

impl<'a> Topic<'a> {
    fn of(like: &'a Rule, old: &'a Policy, new: &Policy) -> Self {
        let own = |policy: &Policy| policy.rules.iter().filter(|rule| rule.has_topic_of(like)).cloned().collect();
        Self { kernel: like.kernel.as_ref(), metric: &like.metric, before: own(old), after: own(new), old }
    }

    fn change(&self) -> Option<Change> {
        let Self { kernel, metric, before, after, .. } = self;
        let kernel = kernel.map_or("every kernel".to_owned(), |kernel| format!("`{kernel}`"));
        (before != after).then(|| Change {
            description: format!(
                "the rule on `{metric}` of {kernel} went from {} to {}",
                described(before),
                described(after)
            ),
            loosens: self.widens_a_limit()
                || self.raises_the_bar()
                || self.turns_round()
                || self.overrides_a_stricter_rule(),
        })
    }

    fn is_duration(&self) -> bool {
        self.metric == metric::DURATION
    }

    fn widens_a_limit(&self) -> bool {
        let widens = |limit: fn(&Rule) -> Option<f64>| {
            let tightest = |rules: &[Rule]| {
                rules.iter().filter(|rule| !rule.report_only).filter_map(limit).fold(f64::INFINITY, f64::min)
            };
            tightest(&self.after) > tightest(&self.before)
        };
        widens(|rule| rule.max) || widens(|rule| rule.min.map(|min| -min))
    }

    /// The worsening against the baseline that a rule lets through.
    fn bar(&self, rule: &Rule) -> f64 {
        if rule.report_only { f64::INFINITY } else { rule.threshold.unwrap_or(self.old.threshold) }
    }

    fn raises_the_bar(&self) -> bool {
        // An expectation is a pull request's own affair.
        let sets_bar = |rule: &&Rule| {
            rule.is_relative() && (rule.expect_improvement.is_none() || rule.threshold.is_some() || rule.report_only)
        };
        let bar = |rules: &[Rule]| rules.iter().rfind(sets_bar).map_or(self.bar_without_rule(), |rule| self.bar(rule));
        bar(&self.after) > bar(&self.before)
    }

    /// Where a kernel may be gated by itself or not, the worse case counts: a first rule must stay under the usual
    /// threshold, and a rule that goes may take the kernel out of the gate.
    fn bar_without_rule(&self) -> f64 {
        let gates_all = self.old.gate == GateLevel::Kernels && self.old.groups.is_empty() && self.old.min_share == 0.0;
        let had_no_lasting_rule = self.before.iter().all(|rule| rule.expect_improvement.is_some());
        if self.is_duration() && (gates_all || had_no_lasting_rule) { self.old.threshold } else { f64::INFINITY }
    }

    fn turns_round(&self) -> bool {
        let agreed = self.before.first().map(|rule| rule.better).or(self.is_duration().then_some(Better::Lower));
        agreed.is_some_and(|agreed| self.before.iter().chain(&self.after).any(|rule| rule.better != agreed))
    }

    /// A new rule wins over a broader one that may have reached the same kernel.
    fn overrides_a_stricter_rule(&self) -> bool {
        let is_named = |kernel: Option<&Pattern>| matches!(kernel, Some(Pattern::Exact(_)));
        let may_overlap = |other: &&Rule| {
            other.metric == self.metric
                && other.is_relative()
                && !(is_named(other.kernel.as_ref()) && is_named(self.kernel))
        };
        let overrides =
            |rule: &&Rule| rule.is_relative() && (!self.is_duration() || rule.threshold.is_some() || rule.report_only);
        let is_looser = |rule: &Rule| {
            let mut others = self.old.rules.iter().filter(may_overlap);
            others.any(|other| self.bar(rule) > self.bar(other) || rule.better != other.better)
        };
        self.before.is_empty() && self.after.iter().filter(overrides).any(is_looser)
    }
}

fn described(rules: &[Rule]) -> String {
    let terms = |rule: &Rule| {
        let limit =
            |key: &str, limit: Option<f64>| limit.map(|limit| format!("{key} {}", metric::format(&rule.metric, limit)));
        [
            limit("max", rule.max),
            limit("min", rule.min),
            rule.threshold.map(|threshold| format!("threshold {}", words::percent(threshold))),
            (rule.better == Better::Higher).then(|| "higher is better".to_owned()),
            rule.expect_improvement.map(|gain| format!("an expected improvement of {}", words::percent(gain))),
            rule.report_only.then(|| "report only".to_owned()),
        ]
    };
    match rules.iter().flat_map(terms).flatten().collect::<Vec<_>>() {
        _ if rules.is_empty() => "no rule".to_owned(),
        terms if terms.is_empty() => "the usual threshold".to_owned(),
        terms => terms.join(", "),
    }
}

/// The old rules, with those of the new ones that can only add to them.
pub fn binding_rules(old: &Policy, new: &Policy) -> Vec<Rule> {
    // An expectation that has been merged was met then, and the baseline has moved since.
    let standing = old.rules.iter().map(|rule| Rule { expect_improvement: None, ..rule.clone() });
    let added = new.rules.iter().filter(|rule| !rule.report_only && !old.rules.contains(rule));
    // Put first, they give way wherever an old rule sets the same threshold.
    let added = added.map(|rule| Rule {
        threshold: None,
        better: if rule.metric == metric::DURATION { Better::Lower } else { rule.better },
        ..rule.clone()
    });
    added.filter(|rule| !rule.is_relative() || rule.expect_improvement.is_some()).chain(standing).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_lets_more_through_loosens() {
        let every = Rule { metric: metric::DURATION.to_owned(), ..Rule::default() };
        let plain = Rule { kernel: "a".parse().ok(), ..every.clone() };
        let max = |max| Rule { max: Some(max), ..plain.clone() };
        let min = |min| Rule { min: Some(min), ..plain.clone() };
        let threshold = |threshold| Rule { threshold: Some(threshold), ..plain.clone() };
        let higher = Rule { better: Better::Higher, ..plain.clone() };
        let strict = Rule { threshold: Some(0.01), ..every };
        for (gate, before, after, loosens) in [
            (GateLevel::Kernels, vec![], vec![max(9.0)], false),
            (GateLevel::Kernels, vec![max(9.0)], vec![max(10.0)], true),
            (GateLevel::Kernels, vec![min(9.0)], vec![min(10.0)], false),
            (GateLevel::Kernels, vec![min(9.0)], vec![], true),
            (GateLevel::Kernels, vec![threshold(0.05)], vec![], false),
            (GateLevel::Total, vec![threshold(0.05)], vec![], true),
            (GateLevel::Total, vec![], vec![threshold(0.05)], true),
            (GateLevel::Total, vec![], vec![threshold(0.01)], false),
            (GateLevel::Total, vec![Rule { expect_improvement: Some(0.1), ..plain.clone() }], vec![], false),
            (GateLevel::Kernels, vec![], vec![higher.clone()], true),
            (GateLevel::Kernels, vec![], vec![max(9.0), higher], true),
            (GateLevel::Kernels, vec![strict.clone()], vec![strict, threshold(0.02)], true),
        ] {
            let [old, new] = [before, after].map(|rules| Policy { threshold: 0.02, gate, rules, ..Policy::default() });
            let changes = between(&old, &new);
            assert_eq!((changes.len(), changes[0].loosens), (1, loosens), "{:?} to {:?}", old.rules, new.rules);
        }
    }
}
