//! Workloads' verdicts in, the job's verdict out.

use super::{checklist, next_steps};
use crate::kernel::Kind;
use crate::model::report::{
    Commands, GateChange, Outcome, ProblemKind, REPORT_FORMAT, Report, Row, Verdict, WorkloadReport,
};
use crate::model::shard::ShardOf;
use crate::words;

/// What the report says about the job around it.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// The reports' folder, as the user named it.
    pub out: String,
    pub representative_share: f64,
    /// The places that the report was published to.
    pub published: Vec<&'static str>,
    /// Absent where the job has no manifest.
    pub commands: Option<Commands>,
    /// The command that fetches this job's reports from CI, and the folder that it makes.
    pub download: Option<(Vec<String>, String)>,
    pub changes: Vec<GateChange>,
    pub shard: Option<ShardOf>,
}

pub fn conclude(workloads: Vec<WorkloadReport>, setting: &Setting) -> Report {
    let nothing_ran = workloads.iter().all(|workload| workload.skipped.is_some());
    let of_job = if nothing_ran && setting.shard.is_none() {
        Outcome::Error
    } else if setting.changes.iter().any(|change| change.blocks) {
        Outcome::Inconclusive
    } else {
        Outcome::Pass
    };
    let worst = |outcome: fn(&WorkloadReport) -> Outcome| workloads.iter().map(outcome).fold(of_job, Ord::max);
    let (verdict, binding) = (worst(|workload| workload.verdict), worst(|workload| workload.binding));
    let headline = match (&setting.shard, verdict) {
        (None, _) if nothing_ran => "Not measured: every workload is skipped".to_owned(),
        (_, Outcome::Pass) if nothing_ran => "Nothing to measure".to_owned(),
        _ => headline(&workloads, &setting.changes, verdict, binding),
    };
    let of_shard = setting.shard.as_ref().map(|of| format!(" (shard {}/{})", of.shard.index, of.shard.count));
    let created_at = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default();
    Report {
        format: REPORT_FORMAT,
        verdict,
        exit_code: binding.exit_code(),
        headline: headline + &of_shard.unwrap_or_default(),
        created_at,
        perfgate_version: env!("CARGO_PKG_VERSION").to_owned(),
        shard: setting.shard.clone(),
        gate_changes: setting.changes.clone(),
        checklist: checklist::review(&workloads, setting, created_at),
        next_steps: next_steps::of(&workloads, setting),
        workloads,
    }
}

fn headline(workloads: &[WorkloadReport], changes: &[GateChange], verdict: Outcome, binding: Outcome) -> String {
    let rows = |is_total: bool| {
        workloads
            .iter()
            .flat_map(WorkloadReport::rows)
            .filter(move |row| row.gated && (row.kind == Kind::Total) == is_total)
    };
    let having = |is_total, verdict| rows(is_total).filter(|row: &&Row| row.verdict == verdict).count();
    let troubled = |kind| workloads.iter().filter(|workload| workload.has_problem(kind)).count();
    let disturbed = troubled(ProblemKind::Disturbed) > 0;
    let judged = rows(false).filter(|row| row.verdict != Verdict::New).count();
    let compared = if judged > 0 {
        Some(words::count(judged, "kernel"))
    } else {
        rows(true).any(|row| row.verdict != Verdict::New).then(|| "the total".to_owned())
    };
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
        changes.iter().any(|change| change.blocks).then(|| "the gate was loosened without approval".to_owned()),
        of_workloads(troubled(ProblemKind::NotMeasured), "no measurement"),
        of_workloads(troubled(ProblemKind::NoBaseline), "no baseline"),
        of_workloads(troubled(ProblemKind::OutdatedBaseline), "an outdated baseline"),
        disturbed.then(|| "the device was disturbed".to_owned()),
        of_kernels(Verdict::Missing, "left the run, so the baseline is out of date"),
        of_kernels(Verdict::Inconclusive, "could not be decided").filter(|_| !disturbed),
        (verdict == Outcome::Pass).then(|| {
            compared.map_or("nothing was gated against a base".to_owned(), |compared| {
                format!("no regression in {compared}")
            })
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
