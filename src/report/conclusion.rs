//! Puts a job's workloads together into one report.

use super::context::{Context, Job};
use super::json::{FORMAT, Report, WorkloadReport};
use super::{checklist, headline, next_steps};
use crate::gate::{JobFacts, Outcomes};

pub fn conclude(job: Job, context: &Context, now: jiff::Timestamp) -> Report {
    let facts = JobFacts {
        is_all_skipped: job.is_all_skipped(),
        is_shard: job.shard.is_some(),
        is_loosened_without_approval: job.needs_approval(),
    };
    let outcomes = Outcomes::of_job(job.workloads.iter().map(WorkloadReport::outcomes), facts);
    Report {
        format: FORMAT,
        verdict: outcomes.found,
        exit_code: outcomes.effective.exit_code(),
        headline: headline::headline(&job, outcomes),
        created_at: now,
        perfgate_version: env!("CARGO_PKG_VERSION").to_owned(),
        checklist: checklist::review(&job.workloads, context, now),
        next_steps: next_steps::next_steps(&job, context),
        shard: job.shard,
        gate_changes: job.changes,
        workloads: job.workloads,
    }
}

/// The report as it stands once it has reached these places.
pub fn published_to(mut report: Report, places: &[&str]) -> Report {
    if let Some(item) = report.checklist.last_mut()
        && !places.is_empty()
    {
        *item = checklist::published(places);
    }
    report
}
