use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::commands;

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
        commands::inspect::inspect(self.path, self.json)?;
        Ok(0)
    }
}
