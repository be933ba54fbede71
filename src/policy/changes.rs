//! How two revisions' policies differ, and whether the new one would let more through.

use super::edit::Change;
use super::rule_changes;
use super::settings::{GateLevel, OnInconclusive, Policy};
use crate::kernel::{KernelFilter, Pattern};
use crate::words;

pub fn between(old: &Policy, new: &Policy) -> Vec<Change> {
    let mut changes = Vec::new();
    changes.extend(of_share("threshold", old.threshold, new.threshold));
    // A given `threshold` sets both, and is listed once.
    if new.single_run_threshold != new.threshold || new.threshold == old.threshold {
        changes.extend(of_share("single_run_threshold", old.single_run_threshold, new.single_run_threshold));
    }
    changes.extend(of_share("confidence", old.confidence, new.confidence));
    changes.extend(of_share("card_margin", old.card_margin, new.card_margin));
    changes.extend(of_share("min_share", old.min_share, new.min_share));
    changes.extend(of_floor(old.floors.given, new.floors.given));
    changes.extend(Change::of_key("gate", word(old.gate), word(new.gate), new.gate == GateLevel::Total));
    let only_warns = new.on_inconclusive == OnInconclusive::Warn;
    changes.extend(Change::of_key("on_inconclusive", word(old.on_inconclusive), word(new.on_inconclusive), only_warns));
    // A group takes its members out of the gate.
    changes.extend(Change::of_key("group", groups(old), groups(new), true));
    changes.extend(of_filter(&old.filter, &new.filter));
    changes.extend(rule_changes::between(old, new));
    changes
}

fn of_share(key: &'static str, old: f64, new: f64) -> Option<Change> {
    Change::of_key(key, words::percent(old), words::percent(new), new > old)
}

fn of_floor(old: Option<f64>, new: Option<f64>) -> Option<Change> {
    let shown = |floor: Option<f64>| floor.map_or("the default".to_owned(), words::duration);
    Change::of_key("floor", shown(old), shown(new), old.zip(new).is_none_or(|(old, new)| new > old))
}

fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn groups(policy: &Policy) -> String {
    let mut groups = Vec::new();
    for group in &policy.groups {
        let patterns: Vec<_> = group.kernels.iter().map(Pattern::to_string).collect();
        groups.push(format!("{} = {}", group.name, patterns.join(" ")));
    }
    words::list(groups, usize::MAX)
}

fn of_filter(old: &KernelFilter, new: &KernelFilter) -> impl Iterator<Item = Change> {
    let selects_less = !new.kernels.is_empty() && (old.kernels.is_empty() || !is_subset(&old.kernels, &new.kernels));
    let excludes_more = !is_subset(&new.exclude, &old.exclude);
    let kernels = Change::of_key("kernels", listed(&old.kernels, "all"), listed(&new.kernels, "all"), selects_less);
    let exclude = Change::of_key("exclude", listed(&old.exclude, "none"), listed(&new.exclude, "none"), excludes_more);
    kernels.into_iter().chain(exclude)
}

fn is_subset(some: &[Pattern], all: &[Pattern]) -> bool {
    some.iter().all(|pattern| all.contains(pattern))
}

fn listed(patterns: &[Pattern], empty: &str) -> String {
    if patterns.is_empty() {
        empty.to_owned()
    } else {
        words::list(patterns.iter().map(Pattern::to_string), usize::MAX)
    }
}
