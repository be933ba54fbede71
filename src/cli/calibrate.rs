use anyhow::Result;
use clap::Args;

use super::options::{BASELINE, Measuring};
use crate::commands::calibrate;
use crate::manifest::values::Count;

/// Judge unchanged runs against each other: this machine's false alarms and smallest detectable change
#[derive(Args)]
#[command(mut_arg("out", |out| out.default_value("perf-reports/calibration/")), after_help = "\
Examples:
  perfgate calibrate
  perfgate calibrate --workload transpose --samples 60")]
pub struct Calibrate {
    /// Runs to make in all [default: four times the workload's runs]
    #[arg(long, value_name = "N")]
    samples: Option<Count<2>>,
    #[command(flatten)]
    measuring: Measuring,
}

impl Calibrate {
    pub fn execute(self) -> Result<u8> {
        let settings = self.measuring.settings(BASELINE);
        Ok(calibrate::calibrate(&settings, self.samples.map(|samples| samples.0))?.exit_code())
    }
}
