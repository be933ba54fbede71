use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::job::compare::{self, Input};
use crate::reduce::inspection;
use crate::{report, terminal};

/// Show what perfgate reads from a profiler's file, a folder of them, or a baseline
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate inspect capture.csv
  perfgate inspect baseline/ --json")]
pub struct Inspect {
    /// The file or folder
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(self) -> Result<u8> {
        let found = match compare::read(&[self.path])? {
            Input::Captured(runs) => inspection::of_runs(&runs),
            Input::Stored(stored) => inspection::of_measurements(&stored.workloads),
        };
        terminal::show(&if self.json { report::text::json(&found)? } else { report::inspection::render(&found) });
        Ok(0)
    }
}
