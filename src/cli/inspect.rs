use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::{job, report, terminal};

/// Show what perfgate reads from a profiler's file, a folder of them, or a baseline, with the kernel checklist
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
        let found = job::inspect::inspect(self.path)?;
        terminal::show(&if self.json { crate::escape::json(&found)? } else { report::inspection::render(&found) });
        Ok(0)
    }
}
