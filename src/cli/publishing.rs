//! The flags and the last steps of every subcommand that gives a verdict.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use crate::gate::Setting;
use crate::github::Step;
use crate::job::publish;
use crate::model::report::WorkloadReport;
use crate::{interrupt, manifest, report, terminal};

#[derive(Args)]
#[command(next_help_heading = "In GitHub Actions")]
pub struct Publishing {
    /// Do not comment on the pull request, even with a token
    #[arg(long)]
    pub no_comment: bool,
    /// The artifact that the reports are uploaded as. Jobs with different names keep separate comments
    #[arg(long, value_name = "NAME")]
    artifact: Option<String>,
}

impl Publishing {
    /// Runs `judge`, which may fill in the setting, and publishes its reports or its error.
    pub fn gate(&self, out: &Path, judge: impl FnOnce(&mut Setting) -> Result<Vec<WorkloadReport>>) -> Result<u8> {
        let step = Step::detect((!self.no_comment).then(|| self.artifact.as_deref().unwrap_or("perfgate")));
        let gate = || {
            let mut setting = Setting {
                out: out.display().to_string(),
                representative_share: manifest::representative_share()?,
                download: step.as_ref().and_then(|step| step.download(self.artifact.as_deref())),
                ..Setting::default()
            };
            let workloads = judge(&mut setting)?;
            let report = publish::publish(&workloads, setting, out, step.as_ref())?;
            terminal::show(&report::terminal::render(&report, &out.display().to_string(), terminal::use_colour()));
            Ok(report.exit_code)
        };
        gate().inspect_err(|error| {
            if let Some(step) = step.as_ref().filter(|_| interrupt::received().is_none()) {
                publish::publish_error(error, step);
            }
        })
    }
}
