use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{MANIFEST, OUT};
use crate::commands;
use crate::manifest::BackendKind;

/// Write a short manifest; given a command, run it once and list its hottest kernels
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate init
  perfgate init -- python3 train.py --steps 20")]
pub struct Init {
    /// The manifest to write
    #[arg(long, value_name = "FILE", default_value = MANIFEST)]
    manifest: PathBuf,
    /// The backend [default: cuda, or command on a machine with no NVIDIA GPU]
    #[arg(long)]
    backend: Option<BackendKind>,
    /// The folder for logs
    #[arg(long, value_name = "DIR", default_value = OUT)]
    out: PathBuf,
    /// The program and its arguments, as run from the manifest's folder
    #[arg(last = true)]
    command: Vec<String>,
}

impl Init {
    pub fn execute(self) -> Result<u8> {
        Ok(commands::init::init(&self.manifest, &self.command, self.backend, &self.out)?.exit_code())
    }
}
