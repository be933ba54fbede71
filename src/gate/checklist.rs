//! The performance review checklist. It shows the verdict and never adds to it.

use super::Setting;
use crate::kernel::Kind;
use crate::model::report::{ChecklistItem, ProblemKind, Row, Status, Test, Verdict, WorkloadReport};
use crate::words;

const MAX_LISTED: usize = 5;

pub fn review(workloads: &[WorkloadReport], setting: &Setting, now: jiff::Timestamp) -> Vec<ChecklistItem> {
    let workloads: Vec<_> = workloads.iter().filter(|workload| workload.skipped.is_none()).collect();
    let shared = match &setting.published[..] {
        [] => Answer::new(Status::NotMet, format!("not published; the files are in `{}`", setting.out)),
        places => Answer::new(Status::Met, format!("published to {}", places.join(" and "))),
    };
    [
        ("Baseline established", baseline(&workloads, now)),
        ("Representative workload", representative(&workloads, setting.representative_share)),
        ("Improvement measured", improvement(&workloads)),
        ("No regression", no_regression(&workloads)),
        ("Report shared", shared),
    ]
    .map(|(item, Answer { status, evidence, blocking })| ChecklistItem {
        item: item.to_owned(),
        status,
        evidence,
        blocking,
    })
    .into()
}

struct Answer {
    status: Status,
    evidence: String,
    blocking: bool,
}

impl Answer {
    fn new(status: Status, evidence: impl Into<String>) -> Self {
        Self { status, evidence: evidence.into(), blocking: false }
    }

    fn not_met(evidence: String, blocking: bool) -> Self {
        Self { status: Status::NotMet, evidence, blocking }
    }
}

fn gated<'a>(workloads: &'a [&'a WorkloadReport]) -> impl Iterator<Item = (&'a WorkloadReport, &'a Row)> {
    workloads.iter().flat_map(|&workload| workload.rows().filter(|row| row.gated).map(move |row| (workload, row)))
}

/// The rows with a verdict, by name; `None` if there are none.
fn rows_with(workloads: &[&WorkloadReport], wanted: impl Fn(&Row) -> bool) -> Option<String> {
    let label = |(workload, row): (&WorkloadReport, &Row)| {
        if workloads.len() > 1 { format!("{}: {}", workload.name, row.name) } else { row.name.clone() }
    };
    let names: Vec<_> = gated(workloads).filter(|(_, row)| wanted(row)).map(label).collect();
    (!names.is_empty()).then(|| words::list(names, MAX_LISTED))
}

fn workloads_with(workloads: &[&WorkloadReport], wanted: impl Fn(&WorkloadReport) -> bool) -> Option<String> {
    let names: Vec<_> = workloads.iter().filter(|workload| wanted(workload)).map(|workload| &workload.name).collect();
    (!names.is_empty()).then(|| words::list(names, MAX_LISTED))
}

fn unmeasured(workloads: &[&WorkloadReport]) -> Option<Answer> {
    let evidence = workloads_with(workloads, |workload| workload.has_problem(ProblemKind::NotMeasured))
        .map(|names| format!("{names} could not be measured"));
    evidence
        .or(workloads.is_empty().then(|| "no workload was measured".to_owned()))
        .map(|evidence| Answer::new(Status::NotMeasured, evidence))
}

fn uncompared(workloads: &[&WorkloadReport]) -> Option<Answer> {
    let lacking = || workloads_with(workloads, |workload| workload.base.is_none());
    unmeasured(workloads).or_else(|| Some(Answer::new(Status::NotMeasured, format!("no baseline for {}", lacking()?))))
}

fn baseline(workloads: &[&WorkloadReport], now: jiff::Timestamp) -> Answer {
    if let Some(names) = workloads_with(workloads, |workload| workload.has_problem(ProblemKind::NoBaseline)) {
        return Answer::not_met(format!("no baseline for {names} on this target"), true);
    }
    let is_outdated = |workload: &WorkloadReport| {
        workload.has_problem(ProblemKind::OutdatedBaseline)
            || workload.rows().any(|row| row.gated && row.verdict == Verdict::Missing)
    };
    if let Some(names) = workloads_with(workloads, is_outdated) {
        return Answer::not_met(format!("the baseline of {names} is out of date"), true);
    }
    if let Some(names) = rows_with(workloads, |row| row.verdict == Verdict::New) {
        return Answer::not_met(format!("{names} is new, and judged only as part of the total"), false);
    }
    unmeasured(workloads).unwrap_or_else(|| {
        let bases = || workloads.iter().filter_map(|workload| workload.base.as_ref());
        let commits: std::collections::BTreeSet<_> =
            bases().filter_map(|base| base.commit.as_deref().map(words::short_commit)).collect();
        let commit = if commits.is_empty() {
            "no commit on record".to_owned()
        } else {
            format!("commit {}", words::list(commits, 3))
        };
        let age = bases().filter_map(|base| base.measured_at).min().map(|oldest| {
            match (now.as_second() - oldest.as_second()) / 86_400 {
                ..=0 => ", under a day old".to_owned(),
                days => format!(", {} old", words::count(days as usize, "day")),
            }
        });
        Answer::new(Status::Met, format!("every gated kernel has one; {commit}{}", age.unwrap_or_default()))
    })
}

fn representative(workloads: &[&WorkloadReport], least: f64) -> Answer {
    let cold = |workload: &WorkloadReport| workload.head.as_ref().is_some_and(|head| !head.warmed_up);
    let narrow = |workload: &WorkloadReport| workload.coverage.is_some_and(|coverage| coverage < least);
    let lowest = workloads
        .iter()
        .filter_map(|workload| workload.coverage)
        .reduce(f64::min)
        .map(|share| format!("{:.0}%", (share * 100.0 + 1e-9).floor()));
    let lowest = lowest.unwrap_or_default();
    let faults = [
        workloads_with(workloads, narrow).map(|names| {
            format!(
                "the gated kernels of {names} make up as little as {lowest} of the device time, under {}",
                words::percent(least)
            )
        }),
        workloads_with(workloads, cold).map(|names| format!("no warm-up was dropped for {names}")),
        workloads_with(workloads, |workload| !workload.differences.is_empty())
            .map(|names| format!("the command or inputs of {names} differ from the baseline's")),
    ];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    if !faults.is_empty() {
        return Answer::not_met(faults.join("; "), false);
    }
    let unknown = |wanted: fn(&WorkloadReport) -> bool, why: &str| {
        Some(Answer::new(Status::NotMeasured, format!("{why} {}", workloads_with(workloads, wanted)?)))
    };
    uncompared(workloads)
        .or_else(|| {
            unknown(
                |workload| workload.coverage.is_none(),
                "the profiler saw only the filtered kernels, so their share of the time is unknown for",
            )
        })
        .or_else(|| {
            unknown(
                |workload| !workload.commands_known,
                &format!(
                    "the gated kernels make up {lowest} of the device time, but the files do not tell the command of"
                ),
            )
        })
        .unwrap_or_else(|| {
            Answer::new(
                Status::Met,
                format!(
                    "the gated kernels make up {lowest} of the device time, warm-up was dropped, and the command is \
                     the baseline's"
                ),
            )
        })
}

fn improvement(workloads: &[&WorkloadReport]) -> Answer {
    let unreached = |row: &Row| {
        row.findings.iter().any(|finding| {
            finding.test == Test::ExpectedImprovement && finding.gated && finding.verdict == Verdict::Regressed
        })
    };
    if let Some(names) = rows_with(workloads, unreached) {
        return Answer::not_met(format!("the expected improvement of {names} was not reached"), true);
    }
    let open = |row: &Row| row.verdict == Verdict::Inconclusive;
    if let Some(names) = rows_with(workloads, open) {
        return Answer::not_met(
            format!("the change of {names} is not decided"),
            gated(workloads).any(|(workload, row)| open(row) && workload.blocks(row)),
        );
    }
    let speed_ups = rows_with(workloads, |row| row.verdict == Verdict::Improved)
        .map_or("no speed-up".to_owned(), |names| format!("improved: {names}"));
    uncompared(workloads).unwrap_or_else(|| {
        if gated(workloads)
            .any(|(workload, row)| row.change.is_some() && row.interval.is_none() && !workload.is_modelled())
        {
            Answer::new(Status::NotMeasured, format!("one run gives no interval; {speed_ups}"))
        } else if workloads.iter().all(|workload| workload.is_modelled()) {
            Answer::new(Status::Met, format!("modelled times have no noise; {speed_ups}"))
        } else {
            Answer::new(Status::Met, format!("every interval is tight enough to decide; {speed_ups}"))
        }
    })
}

fn no_regression(workloads: &[&WorkloadReport]) -> Answer {
    if let Some(names) = rows_with(workloads, |row| row.verdict == Verdict::Regressed) {
        return Answer::not_met(format!("regressed: {names}"), true);
    }
    let open = || rows_with(workloads, |row| matches!(row.verdict, Verdict::Inconclusive | Verdict::Missing));
    uncompared(workloads)
        .or_else(|| Some(Answer::new(Status::NotMeasured, format!("not decided for {}", open()?))))
        .unwrap_or_else(|| {
            let totals = gated(workloads).filter(|(_, row)| row.kind == Kind::Total).count();
            let kernels =
                gated(workloads).filter(|(_, row)| row.verdict != Verdict::New).count().saturating_sub(totals);
            Answer::new(
                Status::Met,
                format!("none in {} and {}", words::count(kernels, "kernel"), words::count(totals, "total")),
            )
        })
}
