use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::options::{BASELINE, Measuring};
use crate::job::plan::Request;
use crate::job::{Job, bisect};

/// Find the commit that made a workload slower
#[derive(Args)]
#[command(
    mut_arg("out", |out| out.default_value("perf-reports/bisect/").help("The folder for logs")),
    mut_arg("threshold", |threshold| threshold.help("The slowdown by which the ends must differ, as in 3%")),
    after_help = "\
Examples:
  perfgate bisect --good v1.4 --bad main
  perfgate bisect --good HEAD~30 --bad HEAD --workload train --kernel sgemm

Merges are followed by their first parent.

Exit codes:
  0  found    2  bad usage or revisions    3  an end could not be measured
  4  the ends do not differ, or no single commit was confirmed"
)]
pub struct Bisect {
    /// A revision from before the slowdown
    #[arg(long, value_name = "REF")]
    good: String,
    /// A later revision that has it
    #[arg(long, value_name = "REF")]
    bad: String,
    /// Judge only this kernel (its name or symbol), group, or `total` [default: all that regressed]
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    measuring: Measuring,
}

impl Bisect {
    pub fn execute(self) -> Result<u8> {
        let measuring = &self.measuring;
        let request = Request {
            manifest: &measuring.manifest,
            choices: measuring.choices(),
            workloads: &measuring.workloads,
            baseline: None,
            baseline_ref: None,
            allow_gate_changes: false,
        };
        let workloads = measuring.workloads()?;
        let line = bisect::line(&request, &self.good, &self.bad)?;
        let job = Job::new(&measuring.manifest, Path::new(BASELINE), &measuring.out)?;
        Ok(bisect::bisect(&job, &request, &workloads, &line, self.kernel.as_deref())?.exit_code())
    }
}
