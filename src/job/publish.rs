//! Gives a finished job its report: the files, and in GitHub Actions the summary, the comment and the outputs.

use std::path::Path;

use anyhow::Result;

use super::output;
use crate::gate::{self, Setting};
use crate::github::{self, Step};
use crate::model::report::{Outcome, Report, Row, Verdict, WorkloadReport};
use crate::model::trend::TrendReport;
use crate::report::{markdown, trend};
use crate::{escape, terminal};

type Outputs = Vec<(&'static str, String)>;

/// A failure to publish is a notice, and never changes the verdict.
pub fn publish(workloads: &[WorkloadReport], mut setting: Setting, out: &Path, step: Option<&Step>) -> Result<Report> {
    if let Some(step) = step {
        // Each copy names only the places that have the report by then, and itself.
        let page = |published: &[&'static str], place, room| {
            let setting = Setting { published: [published, &[place]].concat(), ..setting.clone() };
            markdown::render_within(&gate::conclude(workloads.to_vec(), &setting), room)
        };
        setting.published = share(step, page);
    }
    let report = gate::conclude(workloads.to_vec(), &setting);
    output::write_reports(out, &report)?;
    if let Some(step) = step {
        terminal::show(&github::annotations(&report));
        let regressions = report.workloads.iter().map(|workload| {
            let regressed = |row: &&Row| row.gated && row.verdict == Verdict::Regressed;
            // The total counts only where no kernel explains it.
            workload.kernels.iter().filter(regressed).count().max(workload.total.iter().filter(regressed).count())
        });
        set_outputs(step, report.verdict, regressions.sum(), paths(out, output::JSON)?);
    }
    Ok(report)
}

/// `json` names the trend's own report.
pub fn publish_trend(report: &TrendReport, step: &Step, out: &Path, json: &str) -> Result<()> {
    share(step, |_, _, room| trend::markdown(report, room));
    paths(out, json).map(|paths| set_outputs(step, report.verdict, report.alarms(), paths))
}

fn paths(out: &Path, json: &str) -> Result<Outputs> {
    let absolute = std::path::absolute(out)?.components().collect::<std::path::PathBuf>();
    let files = [("report-json", json), ("junit-xml", output::JUNIT), ("summary-md", output::SUMMARY)];
    let files = files.map(|(name, file)| (name, absolute.join(file).display().to_string()));
    Ok(files.into_iter().chain([("report-dir", absolute.display().to_string())]).collect())
}

/// For a job that bad usage or input stopped, so that an earlier pass does not stand in the comment.
pub fn publish_error(error: &anyhow::Error, step: &Step) {
    let message: String = format!("{error:#}").chars().take(4000).collect();
    share(step, |_, _, _| format!("## ❌ Error: the gate did not run\n\n{}", escape::code_block(&message)));
    terminal::show(&github::command("error", &[("title", "perfgate")], &message));
    set_outputs(step, Outcome::Error, 0, Vec::new());
}

/// The places that got the page.
fn share(step: &Step, page: impl Fn(&[&'static str], &'static str, usize) -> String) -> Vec<&'static str> {
    const COMMENT: &str = "the pull request";
    const SUMMARY: &str = "the job summary";
    let mut published = Vec::new();
    match step.comment.as_ref().map(|comment| comment.publish(|room| page(&[], COMMENT, room))) {
        Some(Ok(())) => published.push(COMMENT),
        Some(Err(reason)) => notice(&format!("the pull request got no comment: {reason}")),
        None => {}
    }
    match step.append_summary(|room| page(&published, SUMMARY, room)) {
        Ok(appended) => published.extend(appended.then_some(SUMMARY)),
        Err(error) => notice(&format!("the job summary was not written: {error}")),
    }
    published
}

fn set_outputs(step: &Step, verdict: Outcome, regressions: usize, paths: Outputs) {
    let outputs = vec![("verdict", verdict.word().to_owned()), ("regressions", regressions.to_string())];
    if let Err(error) = step.set_outputs(&[outputs, paths].concat()) {
        notice(&format!("the step's outputs were not set: {error}"));
    }
}

fn notice(message: &str) {
    terminal::show(&github::command("notice", &[("title", "perfgate")], message));
}
