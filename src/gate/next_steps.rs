//! The commands that a reader runs next.

use super::Setting;
use crate::model::report::{Commands, DEFAULT_OUT, NextStep, ProblemKind, Test, Verdict, WorkloadReport};
use crate::words;

const APPROVAL: &str =
    "`--allow-gate-changes`, which the action sets when the pull request has its label (by default `perfgate-accept`)";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Accept,
    Update,
    Record,
    LockIn,
}

fn need(workload: &WorkloadReport) -> Option<Need> {
    // Accepting moves the baseline, which does nothing for a limit or an expected improvement.
    let changes = || {
        workload.rows().flat_map(|row| &row.findings).filter(|finding| finding.test == Test::Change && finding.gated)
    };
    let changed = |verdict| changes().any(|finding| finding.verdict == verdict);
    if workload.has_problem(ProblemKind::NotMeasured) || workload.head.as_ref().is_none_or(|head| head.disturbed) {
        None
    } else if workload.has_problem(ProblemKind::NoBaseline) {
        Some(Need::Record)
    } else if changed(Verdict::Regressed) {
        Some(Need::Accept)
    } else if workload.has_problem(ProblemKind::OutdatedBaseline)
        || workload.has_problem(ProblemKind::Disturbed)
        || changed(Verdict::Missing)
    {
        Some(Need::Update)
    } else {
        changed(Verdict::Improved).then_some(Need::LockIn)
    }
}

pub fn of(workloads: &[WorkloadReport], setting: &Setting) -> Vec<NextStep> {
    let Some(commands) = &setting.commands else { return Vec::new() };
    let mut needs = std::collections::BTreeMap::<_, Vec<_>>::new();
    for workload in workloads.iter().filter(|_| commands.has_baseline) {
        if let Some(need) = need(workload) {
            needs.entry(need).or_default().extend(words::flag("--workload", &workload.name));
        }
    }
    let step = |(need, chosen): (Need, Vec<String>)| {
        let purpose = match need {
            Need::Accept => "If the change is intended, accept it, then commit the baseline",
            Need::Update => "Bring the baseline up to date, then commit it",
            Need::Record => "Record a baseline for this target, then commit it",
            Need::LockIn => "Lock in the speed-up, then commit the baseline",
        };
        let approval = commands.needs_approval && matches!(need, Need::Accept | Need::Update);
        let purpose = if approval { format!("{purpose}. It then merges with {APPROVAL}") } else { purpose.to_owned() };
        NextStep { purpose, command: command(need, chosen, commands, setting) }
    };
    let unapproved = setting.changes.iter().any(|change| change.blocks);
    let approval = unapproved.then(|| NextStep {
        purpose: format!("If loosening the gate is intended, it merges with {APPROVAL}"),
        command: String::new(),
    });
    // A change that carries its new baseline already needs only the approval.
    approval
        .into_iter()
        .chain(needs.into_iter().filter(|(need, _)| !unapproved || *need != Need::LockIn).map(step))
        .collect()
}

fn command(need: Need, chosen: Vec<String>, commands: &Commands, setting: &Setting) -> String {
    let line = |subcommand: &str, flags: &[String], from: Vec<String>| {
        let directory = commands.directory.as_ref().map(|directory| words::flag("-C", directory)).unwrap_or_default();
        words::command_line(
            &[&["perfgate".to_owned()], &directory[..], &[subcommand.to_owned()], flags, &from, &chosen].concat(),
        )
    };
    match &setting.download {
        // The author's machine has no such device, so even a first baseline comes from this run.
        Some((download, folder)) => {
            let within = commands
                .directory
                .as_ref()
                .map_or(folder.clone(), |directory| format!("{}/{folder}", directory.trim_end_matches('/')));
            let download: Vec<_> = download.iter().map(|word| if word == folder { &within } else { word }).collect();
            format!(
                "{}\n{}",
                words::command_line(&download),
                line("accept", &commands.accept, words::flag("--from", folder))
            )
        }
        None if need == Need::Record => line("record", &commands.record, Vec::new()),
        None if std::path::Path::new(&setting.out) == std::path::Path::new(DEFAULT_OUT) => {
            line("accept", &commands.accept, Vec::new())
        }
        None => line("accept", &commands.accept, words::flag("--from", &setting.out)),
    }
}
