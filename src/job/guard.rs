//! Holds a change to the gate that its target branch agreed on, unless loosening it has been allowed.

use super::plan::{Entry, Plan};
use crate::gate::changes::{self, Change};
use crate::kernel::Kind;
use crate::manifest::Workload;
use crate::model::policy::Policy;
use crate::model::report::GateChange;
use crate::words;

pub fn reconcile(mut agreed: Vec<Entry>, proposed: Vec<Entry>, allowed: bool) -> Plan {
    let mut plan = Plan { entries: Vec::new(), changes: Vec::new() };
    let mut note = |workload: &str, Change { description, loosens }| {
        plan.changes.push(GateChange {
            workload: workload.to_owned(),
            description,
            loosens,
            blocks: loosens && !allowed,
        });
    };
    let said = |description: &str, loosens| Change { description: description.to_owned(), loosens };
    for new in proposed {
        let old = agreed.extract_if(.., |old| old.workload.name == new.workload.name).next();
        let Some(old) = old.filter(|old| old.workload.skip.is_none()) else {
            if new.workload.skip.is_none() {
                note(
                    &new.workload.name,
                    said("the workload is new, and is judged by this change's own rules and baseline", false),
                );
            }
            plan.entries.push(new);
            continue;
        };
        if new.workload.skip.is_some() {
            note(&new.workload.name, said(&format!("the workload is now skipped{}", extent(&old)), true));
            plan.entries.push(if allowed { new } else { dropped(old) });
            continue;
        }
        let of_rules = changes::of_policy(&old.workload.policy, &new.workload.policy);
        let of_baselines = changes::of_baselines(&old.baselines, &new.baselines, &old.workload.policy);
        for change in of_measuring(&old.workload, &new.workload).chain(of_rules).chain(of_baselines) {
            note(&new.workload.name, change);
        }
        plan.entries.push(if allowed { new } else { held_to(old, new) });
    }
    for old in agreed.into_iter().filter(|old| old.workload.skip.is_none()) {
        note(&old.workload.name, said(&format!("the workload was removed{}", extent(&old)), true));
        plan.entries.extend((!allowed).then(|| dropped(old)));
    }
    plan.changes.sort_by_key(|change| !change.loosens);
    plan
}

/// For a manifest that the target branch lacks. If it has lost one elsewhere, this may be that one, moved.
pub fn first_manifest(entries: Vec<Entry>, vanished: &[String], allowed: bool) -> Plan {
    let mut plan = reconcile(Vec::new(), entries, allowed);
    if !vanished.is_empty() {
        let description = format!("{} was moved or removed, so its rules no longer apply", words::list(vanished, 5));
        plan.changes.insert(0, GateChange { workload: "all".to_owned(), description, loosens: true, blocks: !allowed });
    }
    plan
}

pub fn unreadable(entries: Vec<Entry>, error: &anyhow::Error) -> Plan {
    let description = format!("the earlier gate cannot be read: {error:#}");
    Plan {
        entries,
        changes: vec![GateChange { workload: "all".to_owned(), description, loosens: true, blocks: false }],
    }
}

fn extent(entry: &Entry) -> String {
    let kernels = entry
        .baselines
        .iter()
        .map(|baseline| baseline.kernels.iter().filter(|series| series.kind == Kind::Kernel).count());
    kernels.max().map(|kernels| format!(", and with it {}", words::count(kernels, "kernel"))).unwrap_or_default()
}

/// It still runs, but has no line in this change's manifest.
fn dropped(old: Entry) -> Entry {
    let policy = Policy {
        rules: changes::binding_rules(&old.workload.policy, &old.workload.policy),
        ..old.workload.policy.clone()
    };
    Entry { workload: Workload { line: None, policy, ..old.workload }, ..old }
}

/// The new program, measured and judged the old way.
fn held_to(old: Entry, new: Entry) -> Entry {
    let (agreed, proposed) = (old.workload, new.workload);
    let mut workload =
        Workload { line: proposed.line, program: proposed.program, cuda: proposed.cuda, ..agreed.clone() };
    workload.policy.rules = changes::binding_rules(&agreed.policy, &proposed.policy);
    workload.schedule.timeout = proposed.schedule.timeout;
    workload.tool_paths = proposed.tool_paths;
    (workload.sim.nvcc, workload.sim.max_instructions) = (proposed.sim.nvcc, proposed.sim.max_instructions);
    workload.program.simulation = workload.program.simulation.or(agreed.program.simulation);
    if workload.program.command.is_empty() {
        (workload.program.command, workload.program.launcher_words) =
            (agreed.program.command, agreed.program.launcher_words);
    }
    workload.program.shared.retain(|path| agreed.program.shared.contains(path));
    if workload.program.check.is_empty() {
        workload.program.check = agreed.program.check;
    }
    if old.baselines.is_empty() { Entry { workload, ..new } } else { Entry { workload, ..old } }
}

fn of_measuring(old: &Workload, new: &Workload) -> impl Iterator<Item = Change> {
    let line = |words: &[String]| {
        if words.is_empty() { "nothing".to_owned() } else { format!("`{}`", words::command_line(words)) }
    };
    let count = |key, value: fn(&Workload) -> Option<usize>, loosens| {
        let shown = |workload| value(workload).map_or("all".to_owned(), |count| count.to_string());
        Change::of_key(key, shown(old), shown(new), loosens)
    };
    let variables = |workload: &Workload| {
        words::list(workload.program.env.iter().map(|(name, value)| format!("{name}={value}")), 20)
    };
    let modes = |workload: &Workload| {
        format!("{}, {}, {}", workload.ncu.clock_control, workload.ncu.cache_control, workload.ncu.replay_mode)
    };
    let of_table = |table: &str, differs: bool| {
        differs.then(|| Change { description: format!("the settings in `{table}` changed"), loosens: true })
    };
    [
        Change::of_key("backend", old.backend.name(), new.backend.name(), true),
        Change::of_key("check", line(&old.program.check), line(&new.program.check), !old.program.check.is_empty()),
        Change::of_key("profiler_args", line(&old.profiler_args), line(&new.profiler_args), true),
        Change::of_key("ncu", modes(old), modes(new), true),
        of_table("msprof", old.msprof != new.msprof),
        of_table("mcu", old.mcu != new.mcu),
        Change::of_key("sim.device", old.sim.device.clone(), new.sim.device.clone(), true),
        count("sim.sample_blocks", |workload| Some(workload.sim.sample_blocks as usize), true),
        count("runs", |workload| Some(workload.schedule.runs), new.schedule.runs < old.schedule.runs),
        Change::of_key(
            "shared",
            words::list(&old.program.shared, 20),
            words::list(&new.program.shared, 20),
            new.program.shared.iter().any(|path| !old.program.shared.contains(path)),
        ),
        (old.command() != new.command()).then(|| Change {
            description: format!("`command` changed {}", words::command_change(&old.command(), &new.command())),
            loosens: false,
        }),
        Change::of_key("env", variables(old), variables(new), false),
        Change::of_key(
            "stretch",
            words::duration(old.reduce_options.stall_threshold_ns),
            words::duration(new.reduce_options.stall_threshold_ns),
            false,
        ),
        count("max_runs", |workload| Some(workload.schedule.max_runs), false),
        count("warmup_runs", |workload| Some(workload.schedule.warmup_runs), false),
        count("warmup_launches", |workload| Some(workload.reduce_options.selection.warmup_launches), true),
        count("launch_skip", |workload| Some(workload.reduce_options.selection.launch_skip), true),
        count("launch_count", |workload| workload.reduce_options.selection.launch_count, true),
        count("keep_last", |workload| workload.reduce_options.selection.keep_last, true),
        count("ncu.launch_skip", |workload| workload.ncu.launch_skip.or(Some(0)), true),
        count("ncu.launch_count", |workload| workload.ncu.launch_count, true),
    ]
    .into_iter()
    .flatten()
}
