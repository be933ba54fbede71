//! Gives a finished job its report: the files, and in GitHub Actions the summary, the comment and the outputs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::output;
use crate::gate::{Outcome, Verdict};
use crate::github::{self, Step};
use crate::model::measurement;
use crate::report::json::{Report, Row, WorkloadReport};
use crate::report::trend::json::TrendReport;
use crate::report::{self, Context, Job, markdown};
use crate::{escape, interrupt, manifest, terminal};

const MAX_ERROR_CHARS: usize = 4000;

type Outputs = Vec<(&'static str, String)>;

pub struct Publishing<'a> {
    pub out: &'a Path,
    pub comments: bool,
    /// The reports are uploaded under this name. Jobs with different names keep separate comments.
    pub artifact: Option<&'a str>,
}

impl Publishing<'_> {
    /// Runs `judge`, publishes its report or its error, and returns the exit code.
    ///
    /// A failure to publish is a notice, and never changes the verdict.
    pub fn gate(&self, judge: impl FnOnce(&Context) -> Result<Job>) -> Result<u8> {
        let comment_key = self.artifact.unwrap_or("perfgate");
        let step = Step::detect(self.comments.then_some(comment_key));
        let result = self.judge_and_publish(judge, step.as_ref());
        if let (Err(error), Some(step), None) = (&result, &step, interrupt::received()) {
            publish_error(error, step);
        }
        result
    }

    fn judge_and_publish(&self, judge: impl FnOnce(&Context) -> Result<Job>, step: Option<&Step>) -> Result<u8> {
        let context = Context {
            out: self.out.display().to_string(),
            representative_share: manifest::representative_share()?,
            download: step.and_then(|step| step.download(self.artifact)),
        };
        let mut report = report::conclude(judge(&context)?, &context, measurement::now());
        if let Some(step) = step {
            let places = share(step, |places, room| {
                markdown::render_within(&report::published_to(report.clone(), places), room)
            });
            report = report::published_to(report, &places);
        }
        output::write_reports(self.out, &report)?;
        if let Some(step) = step {
            terminal::show(&github::annotations(&report));
            set_outputs(step, report.verdict, regressions(&report), paths(self.out, output::JSON)?);
        }
        terminal::show(&report::terminal::render(&report, &context.out, terminal::use_colour()));
        Ok(report.exit_code)
    }
}

/// The rows of a whole workload count only where no kernel explains them.
fn regressions(report: &Report) -> usize {
    let has_regressed = |row: &&Row| row.gated && row.verdict == Verdict::Regressed;
    let count = |workload: &WorkloadReport| match workload.kernels.iter().filter(has_regressed).count() {
        0 => workload.own_rows().filter(has_regressed).count(),
        kernels => kernels,
    };
    report.workloads.iter().map(count).sum()
}

/// `json` names the trend's own report.
pub(super) fn publish_trend(report: &TrendReport, step: &Step, out: &Path, json: &str) -> Result<()> {
    share(step, |_, room| report::trend::markdown(report, room));
    set_outputs(step, report.verdict, report.alarms(), paths(out, json)?);
    Ok(())
}

fn paths(out: &Path, json: &str) -> Result<Outputs> {
    let folder: PathBuf = std::path::absolute(out)?.components().collect();
    Ok(vec![
        ("report-json", folder.join(json).display().to_string()),
        ("junit-xml", folder.join(output::JUNIT).display().to_string()),
        ("summary-md", folder.join(output::SUMMARY).display().to_string()),
        ("report-dir", folder.display().to_string()),
    ])
}

/// Bad usage or input is published too, so that an earlier pass does not stand in the comment.
fn publish_error(error: &anyhow::Error, step: &Step) {
    let message: String = format!("{error:#}").chars().take(MAX_ERROR_CHARS).collect();
    share(step, |_, _| format!("## ❌ Error: the gate did not run\n\n{}", escape::code_block(&message)));
    terminal::show(&github::command("error", &[("title", "perfgate")], &message));
    set_outputs(step, Outcome::Error, 0, Vec::new());
}

/// Returns the places that got the page. Each copy is told the places that have it by then, with its own as the last.
fn share(step: &Step, page: impl Fn(&[&str], usize) -> String) -> Vec<&'static str> {
    const COMMENT: &str = "the pull request";
    const SUMMARY: &str = "the job summary";
    let mut places = Vec::new();
    if let Some(comment) = &step.comment {
        match comment.publish(|room| page(&[COMMENT], room)) {
            Ok(()) => places.push(COMMENT),
            Err(reason) => notice(&format!("the pull request got no comment: {reason}")),
        }
    }
    let with_summary = [&places[..], &[SUMMARY]].concat();
    match step.append_summary(|room| page(&with_summary, room)) {
        Ok(true) => return with_summary,
        Ok(false) => {}
        Err(error) => notice(&format!("the job summary was not written: {error}")),
    }
    places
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
