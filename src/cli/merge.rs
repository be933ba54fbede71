use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::OUT;
use super::publishing::Publishing;
use crate::commands;

/// Join the reports of all shards into one report and one verdict
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate merge shard-1/ shard-2/ --out perf-reports/regression/
  perfgate merge shards/      a folder that holds the shards' folders")]
pub struct Merge {
    /// The shards' folders
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// The folder for the joined reports
    #[arg(long, value_name = "DIR", default_value = OUT)]
    out: PathBuf,
    #[command(flatten)]
    publishing: Publishing,
}

impl Merge {
    pub fn execute(self) -> Result<u8> {
        self.publishing.to(&self.out).gate(|_| commands::merge::merge(&self.folders, &self.out))
    }
}
