use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{BASELINE, OUT};
use crate::commands;

/// Make a run's measurements the baseline, without measuring again
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate accept
  perfgate accept --workload transpose
  perfgate accept --from downloaded-artifact/")]
pub struct Accept {
    /// The run's folder
    #[arg(long, alias = "out", value_name = "DIR", default_value = OUT)]
    from: PathBuf,
    /// The folder of baselines
    #[arg(long, value_name = "DIR", default_value = BASELINE)]
    baseline: PathBuf,
    /// Only this workload; may be repeated
    #[arg(long = "workload", value_name = "NAME")]
    workloads: Vec<String>,
}

impl Accept {
    pub fn execute(self) -> Result<u8> {
        Ok(commands::accept::accept(&self.from, &self.baseline, &self.workloads)?.exit_code())
    }
}
