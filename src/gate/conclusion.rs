//! Workloads' verdicts in, the job's verdict out.

use super::checklist;
use crate::model::report::{NextStep, Outcome, ProblemKind, REPORT_FORMAT, Report, Row, Verdict, WorkloadReport};
use crate::model::run::Kind;
use crate::model::words;

/// What the report says about the job around it.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// The reports' folder, as the user named it.
    pub out: String,
    pub representative_share: f64,
    /// Where the report was published, if it was.
    pub published: Option<String>,
    /// The commands that would change this job's baseline. Empty where there is no stored baseline.
    pub accept: Vec<String>,
    pub record: Vec<String>,
}

pub fn conclude(workloads: Vec<WorkloadReport>, setting: &Setting) -> Report {
    let nothing_ran = workloads.iter().all(|workload| workload.skipped.is_some());
    let worst = |outcome: fn(&WorkloadReport) -> Outcome| {
        if nothing_ran { Outcome::Error } else { workloads.iter().map(outcome).max().unwrap_or_default() }
    };
    let (verdict, binding) = (worst(|workload| workload.verdict), worst(|workload| workload.binding));
    let created_at = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default();
    Report {
        format: REPORT_FORMAT,
        verdict,
        exit_code: binding.exit_code(),
        headline: if nothing_ran {
            "Not measured: every workload is skipped".to_owned()
        } else {
            headline(&workloads, verdict, binding)
        },
        created_at,
        perfgate_version: env!("CARGO_PKG_VERSION"),
        checklist: checklist::review(&workloads, setting, created_at),
        next_steps: next_steps(&workloads, setting),
        workloads,
    }
}

fn headline(workloads: &[WorkloadReport], verdict: Outcome, binding: Outcome) -> String {
    let rows = |is_total: bool| {
        workloads
            .iter()
            .flat_map(WorkloadReport::rows)
            .filter(move |row| row.gated && (row.kind == Kind::Total) == is_total)
    };
    let having = |is_total, verdict| rows(is_total).filter(|row: &&Row| row.verdict == verdict).count();
    let troubled = |kind| workloads.iter().filter(|workload| workload.has_problem(kind)).count();
    let disturbed = troubled(ProblemKind::Disturbed) > 0;
    let judged = rows(false).count();
    let of_kernels = |verdict, what: &str| match (having(false, verdict), having(true, verdict)) {
        (0, 0) => None,
        (0, 1) => Some(format!("the total {what}")),
        (0, totals) => Some(format!("{totals} totals {what}")),
        (kernels, _) => Some(format!("{kernels} of {} {what}", words::count(judged, "kernel"))),
    };
    let of_workloads =
        |count: usize, what: &str| (count > 0).then(|| format!("{what} for {}", words::count(count, "workload")));
    let parts = [
        of_kernels(Verdict::Regressed, "regressed"),
        of_workloads(troubled(ProblemKind::NotMeasured), "no measurement"),
        of_workloads(troubled(ProblemKind::NoBaseline), "no baseline"),
        of_workloads(troubled(ProblemKind::OutdatedBaseline), "an outdated baseline"),
        disturbed.then(|| "the device was disturbed".to_owned()),
        of_kernels(Verdict::Missing, "left the run, so the baseline is out of date"),
        of_kernels(Verdict::Inconclusive, "could not be decided").filter(|_| !disturbed),
        (verdict == Outcome::Pass).then(|| {
            format!(
                "no regression in {}",
                if judged > 0 { words::count(judged, "kernel") } else { "the total".to_owned() }
            )
        }),
        of_kernels(Verdict::Improved, "improved"),
        Some(workloads.iter().filter(|workload| workload.skipped.is_some()).count())
            .filter(|&count| count > 0)
            .map(|count| format!("{} skipped", words::count(count, "workload"))),
    ];
    let word = match verdict {
        Outcome::Pass => "Pass",
        Outcome::Regression => "Regression",
        Outcome::Error => "Error",
        Outcome::Inconclusive if binding == Outcome::Pass => "Inconclusive (a warning only)",
        Outcome::Inconclusive => "Inconclusive",
    };
    format!("{word}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
}

fn next_steps(workloads: &[WorkloadReport], setting: &Setting) -> Vec<NextStep> {
    // Accepting moves the baseline, which does nothing for a limit or an expected improvement.
    let changed = |workload: &WorkloadReport, verdict| {
        let findings = workload.rows().flat_map(|row| &row.findings);
        findings
            .filter(|finding| finding.test == crate::model::report::Test::Change)
            .any(|finding| finding.gated && finding.verdict == verdict)
    };
    let is_outdated = |workload: &WorkloadReport| {
        workload.has_problem(ProblemKind::OutdatedBaseline) || changed(workload, Verdict::Missing)
    };
    let purpose = |workload: &WorkloadReport| {
        if workload.has_problem(ProblemKind::NotMeasured) || workload.has_problem(ProblemKind::Disturbed) {
            None
        } else if workload.has_problem(ProblemKind::NoBaseline) {
            Some(("Record a baseline for this target, then commit it", &setting.record))
        } else if changed(workload, Verdict::Regressed) {
            Some(("If the change is intended, accept it, then commit the baseline", &setting.accept))
        } else if is_outdated(workload) {
            Some(("Bring the baseline up to date, then commit it", &setting.accept))
        } else {
            changed(workload, Verdict::Improved)
                .then_some(("Lock in the speed-up, then commit the baseline", &setting.accept))
        }
    };
    let mut steps: Vec<(&str, Vec<String>)> = Vec::new();
    for workload in workloads {
        let Some((purpose, command)) = purpose(workload).filter(|(_, command)| !command.is_empty()) else { continue };
        if steps.iter().all(|(known, _)| *known != purpose) {
            steps.push((purpose, command.clone()));
        }
        if let Some((_, command)) = steps.iter_mut().find(|(known, _)| *known == purpose) {
            command.extend(words::flag("--workload", &workload.name));
        }
    }
    steps
        .into_iter()
        .map(|(purpose, command)| NextStep { purpose: purpose.to_owned(), command: words::command_line(&command) })
        .collect()
}
