//! How two revisions differ in the way that they run and measure a workload.

use std::collections::BTreeSet;

use super::change::{Edit, Effect};
use crate::manifest::Workload;
use crate::{policy, words};

pub fn between(old: &Workload, new: &Workload) -> Vec<(Edit, Effect)> {
    let mut edits = with_a_direction(old, new);
    for key in old.keys.keys().chain(new.keys.keys()).collect::<BTreeSet<_>>() {
        let (before, now) = (old.keys.get(key), new.keys.get(key));
        if let Some(effect) = effect_of(key).filter(|_| before != now) {
            edits.push((Edit::Key { key: key.clone(), old: before.cloned(), new: now.cloned() }, effect));
        }
    }
    edits
}

/// Any key that is not named here loosens the gate when it changes, so a new key is guarded from the start.
/// This is `None` for the keys whose edits have a direction, here or in the policy.
fn effect_of(key: &str) -> Option<Effect> {
    match key.split_once('.').unwrap_or((key, "")) {
        ("skip" | "runs" | "check" | "shared" | "result", _) | ("cuda", "all_machines") => None,
        _ if policy::changes::KEYS.contains(&key) => None,
        ("command" | "launcher" | "build" | "cwd" | "env" | "devices", _)
        | ("sim", "source" | "flags" | "launch" | "nvcc")
        | ("server", "command")
        | ("cuda", "cupti")
        | ("code", "tools")
        | (_, "path") => Some(Effect::RunsOtherwise),
        ("timeout" | "time_budget" | "busy_wait" | "lock_wait", _)
        | ("max_runs" | "warmup_runs" | "stall_threshold" | "stretch", _)
        | ("cuda", "counter_kernels" | "counter_timeout" | "source_timeout")
        | ("server", "ready_timeout" | "stop_timeout")
        | ("sim", "max_instructions" | "value_budget_millions") => Some(Effect::Harmless),
        _ => Some(Effect::Loosens),
    }
}

/// These keys loosen the gate in one direction only.
fn with_a_direction(old: &Workload, new: &Workload) -> Vec<(Edit, Effect)> {
    let mut edits = Vec::new();
    let mut compare = |key, value: fn(&Workload) -> String, loosens| {
        if let Some(change) = policy::Change::of_key(key, value(old), value(new), loosens) {
            edits.push((Edit::Setting(change.edit), Effect::loosens_if(loosens)));
        }
    };
    compare("check", |own| command_line(&own.program.check), !old.program.check.is_empty());
    compare("runs", |own| own.schedule.runs.to_string(), new.schedule.runs < old.schedule.runs);
    let shares_more = new.program.shared.iter().any(|path| !old.program.shared.contains(path));
    compare("shared", |own| words::list(&own.program.shared, 20), shares_more);
    if new.sim.value_budget_millions < old.sim.value_budget_millions {
        compare("sim.value_budget_millions", |own| own.sim.value_budget_millions.to_string(), true);
    }
    compare("cuda.all_machines", |own| own.cuda.all_machines.to_string(), old.cuda.all_machines);
    if old.program.results != new.program.results {
        let loses_one = old.program.results.iter().any(|own| !new.program.results.contains(own));
        edits.push((Edit::Table("result"), Effect::loosens_if(loses_one)));
    }
    edits
}

fn command_line(words: &[String]) -> String {
    if words.is_empty() { "nothing".to_owned() } else { format!("`{}`", words::command_line(words)) }
}
