//! How a change alters the gate itself, and whether that would let more through.

mod rules;

pub use self::rules::binding_rules;
use super::{Look, cards, judge};
use crate::kernel::{KernelFilter, Pattern};
use crate::model::measurement::Measurement;
use crate::model::policy::{GateLevel, OnInconclusive, Policy};
use crate::model::report::{ProblemKind, Row, Verdict};
use crate::words;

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
        Change::of_key("gate", word(&old.gate), word(&new.gate), new.gate == GateLevel::Total),
        Change::of_key(
            "on_inconclusive",
            word(&old.on_inconclusive),
            word(&new.on_inconclusive),
            new.on_inconclusive == OnInconclusive::Warn,
        ),
        // A group takes its members out of the gate.
        Change::of_key("group", groups(old), groups(new), true),
    ];
    keys.into_iter().chain(of_filter(&old.filter, &new.filter)).flatten().chain(rules::between(old, new)).collect()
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
    const MAX_NAMED: usize = 5;
    let report = judge(Ok(old), new, &Policy { single_run_threshold: policy.threshold, ..policy.clone() }, Look::ONLY);
    let moved: Vec<_> = report.kernels.iter().filter(|row| row.gated && row.verdict != Verdict::Unchanged).collect();
    let size =
        |row: &&Row| format!("`{}` {}", row.name, row.change.map_or(row.verdict.word().to_owned(), words::change));
    let mut parts: Vec<_> = moved.iter().take(MAX_NAMED).map(size).collect();
    parts.extend((moved.len() > MAX_NAMED).then(|| format!("{} more", moved.len() - MAX_NAMED)));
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
