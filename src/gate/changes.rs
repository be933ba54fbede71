//! How a change alters the gate itself, and whether that would let more through.

use super::{Look, cards, judge};
use crate::model::filter::{KernelFilter, Pattern};
use crate::model::measurement::Measurement;
use crate::model::policy::{Better, OnInconclusive, Policy, Rule, Scope};
use crate::model::report::{ProblemKind, Row, Verdict};
use crate::model::{metric, words};

pub struct Change {
    pub description: String,
    pub loosens: bool,
}

impl Change {
    /// `None` where the setting is as it was.
    pub fn of_key(key: &str, old: String, new: String, loosens: bool) -> Option<Self> {
        (old != new).then(|| Self { description: format!("`{key}` went from {old} to {new}"), loosens })
    }
}

pub fn of_policy(old: &Policy, new: &Policy) -> Vec<Change> {
    let share = |key, value: fn(&Policy) -> f64| {
        Change::of_key(key, words::percent(value(old)), words::percent(value(new)), value(new) > value(old))
    };
    let floor = |policy: &Policy| policy.floors.given.map_or("the default".to_owned(), words::duration);
    let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
    let groups = |policy: &Policy| {
        words::list(
            policy.groups.iter().map(|group| format!("{} = {}", group.name, joined(&group.kernels))),
            usize::MAX,
        )
    };
    let keys = [
        share("threshold", |policy| policy.threshold),
        share("single_run_threshold", |policy| policy.single_run_threshold)
            .filter(|_| new.single_run_threshold != new.threshold || new.threshold == old.threshold),
        share("confidence", |policy| policy.confidence),
        share("card_margin", |policy| policy.card_margin),
        share("min_share", |policy| policy.min_share),
        Change::of_key(
            "floor",
            floor(old),
            floor(new),
            old.floors.given.zip(new.floors.given).is_none_or(|(old, new)| new > old),
        ),
        Change::of_key("gate", word(&old.gate), word(&new.gate), new.gate == Scope::Total),
        Change::of_key(
            "on_inconclusive",
            word(&old.on_inconclusive),
            word(&new.on_inconclusive),
            new.on_inconclusive == OnInconclusive::Warn,
        ),
        // A group takes its members out of the gate.
        Change::of_key("group", groups(old), groups(new), true),
    ];
    keys.into_iter().chain(of_filter(&old.filter, &new.filter)).flatten().chain(of_rules(old, new)).collect()
}

fn joined(patterns: &[Pattern]) -> String {
    patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(" ")
}

fn of_filter(old: &KernelFilter, new: &KernelFilter) -> [Option<Change>; 2] {
    let shown = |patterns: &[Pattern], empty: &str| {
        if patterns.is_empty() {
            empty.to_owned()
        } else {
            words::list(patterns.iter().map(Pattern::to_string), usize::MAX)
        }
    };
    let within = |some: &[Pattern], all: &[Pattern]| some.iter().all(|pattern| all.contains(pattern));
    let narrower = !new.kernels.is_empty() && (old.kernels.is_empty() || !within(&old.kernels, &new.kernels));
    [
        Change::of_key("kernels", shown(&old.kernels, "all"), shown(&new.kernels, "all"), narrower),
        Change::of_key(
            "exclude",
            shown(&old.exclude, "none"),
            shown(&new.exclude, "none"),
            !within(&new.exclude, &old.exclude),
        ),
    ]
}

fn of_rules(old: &Policy, new: &Policy) -> Vec<Change> {
    let mut topics: Vec<&Rule> = Vec::new();
    for rule in old.rules.iter().chain(&new.rules) {
        if topics.iter().all(|topic| !topic.has_topic_of(rule)) {
            topics.push(rule);
        }
    }
    let change = |topic: &Rule| {
        let about =
            |policy: &Policy| policy.rules.iter().filter(|rule| rule.has_topic_of(topic)).cloned().collect::<Vec<_>>();
        let (before, after) = (about(old), about(new));
        let turned = before
            .iter()
            .chain(&after)
            .any(|rule| rule.better != before.first().map_or(rule.better, |first| first.better))
            || (before.is_empty() && topic.metric == metric::DURATION && topic.better == Better::Higher);
        let looser = leeway(&after, topic, old)
            .into_iter()
            .zip(leeway(&before, topic, old))
            .any(|(after, before)| after > before);
        // A new rule wins over a broader one that may have reached the same kernel.
        let bar = |rule: &Rule| if rule.report_only { f64::INFINITY } else { rule.threshold.unwrap_or(old.threshold) };
        let broader = || {
            old.rules.iter().filter(|rule| {
                rule.metric == topic.metric && rule.is_relative() && !(is_named(rule) && is_named(topic))
            })
        };
        let overriding = |rule: &&Rule| {
            rule.is_relative() && (rule.metric != metric::DURATION || rule.threshold.is_some() || rule.report_only)
        };
        let overrides = before.is_empty()
            && after
                .iter()
                .filter(overriding)
                .any(|rule| broader().any(|other| bar(rule) > bar(other) || rule.better != other.better));
        let kernel = topic.kernel.as_ref().map_or("every kernel".to_owned(), |kernel| format!("`{kernel}`"));
        let description = format!(
            "the rule on `{}` of {kernel} went from {} to {}",
            topic.metric,
            described(&before),
            described(&after)
        );
        (before != after).then_some(Change { description, loosens: looser || turned || overrides })
    };
    let mut changes: Vec<_> = topics.into_iter().filter_map(change).collect();
    // Of two rules that reach one kernel, the last wins.
    let kept = |policy: &Policy, other: &Policy| {
        policy.rules.iter().filter(|rule| other.rules.contains(rule)).cloned().collect::<Vec<_>>()
    };
    if kept(old, new) != kept(new, old) {
        changes.push(Change { description: "the rules changed their order".to_owned(), loosens: true });
    }
    changes
}

fn is_named(rule: &Rule) -> bool {
    matches!(rule.kernel, Some(Pattern::Exact(_)))
}

/// How far the rules on one topic let a metric go: up, down, and against the baseline.
fn leeway(rules: &[Rule], topic: &Rule, policy: &Policy) -> [f64; 3] {
    let binding = || rules.iter().filter(|rule| !rule.report_only);
    let tightest = |limit: fn(&Rule) -> Option<f64>| binding().filter_map(limit).fold(f64::INFINITY, f64::min);
    let gated_anyway = topic.metric == metric::DURATION
        && policy.gate == Scope::Kernels
        && policy.groups.is_empty()
        && policy.min_share == 0.0;
    // An expectation is a pull request's own affair.
    let relative = match rules.iter().rfind(|rule| {
        rule.is_relative() && (rule.expect_improvement.is_none() || rule.threshold.is_some() || rule.report_only)
    }) {
        Some(rule) if rule.report_only => f64::INFINITY,
        Some(rule) => rule.threshold.unwrap_or(policy.threshold),
        None if gated_anyway => policy.threshold,
        // The kernel may be gated or not, so a rule that comes or goes must stay under the usual threshold.
        None if topic.metric == metric::DURATION
            && policy.rules.iter().all(|rule| !rule.has_topic_of(topic) || rule.expect_improvement.is_some()) =>
        {
            policy.threshold
        }
        None => f64::INFINITY,
    };
    [tightest(|rule| rule.max), tightest(|rule| rule.min.map(|min| -min)), relative]
}

fn described(rules: &[Rule]) -> String {
    let terms = |rule: &Rule| {
        let limit = |key: &str, limit: Option<f64>| {
            limit.map(|limit| format!("{key} {}", words::metric_value(&rule.metric, limit)))
        };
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

/// `old` and `new` are one workload's baselines, for all targets.
pub fn of_baselines(old: &[Measurement], new: &[Measurement], policy: &Policy) -> Vec<Change> {
    let policy = Policy { rules: binding_rules(policy, policy), ..policy.clone() };
    let of_target =
        |side: &'_ [Measurement], like: &Measurement| side.iter().position(|other| other.target == like.target);
    let kept_or_removed = old.iter().filter_map(|before| match of_target(new, before) {
        Some(after) => (new[after] != *before).then(|| rewritten(before, &new[after], &policy)),
        None => {
            Some(Change { description: format!("the baseline for `{}` was removed", before.target), loosens: true })
        }
    });
    let added = new.iter().filter(|after| of_target(old, after).is_none());
    kept_or_removed
        .chain(added.map(|after| Change {
            description: format!("a baseline for `{}` was added", after.target),
            loosens: false,
        }))
        .collect()
}

fn rewritten(old: &Measurement, new: &Measurement, policy: &Policy) -> Change {
    const MOST_NAMED: usize = 5;
    let report = judge(Ok(old), new, &Policy { single_run_threshold: policy.threshold, ..policy.clone() }, Look::ONLY);
    let moved: Vec<_> = report.kernels.iter().filter(|row| row.gated && row.verdict != Verdict::Unchanged).collect();
    let size =
        |row: &&Row| format!("`{}` {}", row.name, row.change.map_or(row.verdict.word().to_owned(), words::change));
    let mut parts: Vec<_> = moved.iter().take(MOST_NAMED).map(size).collect();
    parts.extend((moved.len() > MOST_NAMED).then(|| format!("{} more", moved.len() - MOST_NAMED)));
    parts.extend(
        report.total.as_ref().and_then(|total| total.change).map(|change| format!("total {}", words::change(change))),
    );

    let widest = |side| cards::widest_spread(side).map_or(0.0, |(_, range)| range).max(policy.card_margin);
    let blunter = [
        (widest(new) > widest(old)).then(|| {
            format!(
                "the margin for another card grew from {} to {}",
                words::percent(widest(old)),
                words::percent(widest(new))
            )
        }),
        (new.runs.len() == 1 && old.runs.len() > 1).then(|| "it has only one run now".to_owned()),
    ];
    let slower = report
        .rows()
        .any(|row| row.gated && matches!(row.verdict, Verdict::Regressed | Verdict::Inconclusive | Verdict::Missing));
    let loosens = slower || report.has_problem(ProblemKind::OutdatedBaseline) || blunter.iter().any(Option::is_some);
    parts.extend(blunter.into_iter().flatten());
    Change { description: format!("the baseline for `{}` was rewritten: {}", old.target, parts.join(", ")), loosens }
}
