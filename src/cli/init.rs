use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::{MANIFEST, OUT};
use crate::commands;
use crate::commands::init::Program;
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
    /// The command that builds the program, such as "make -C kernels". The simulator needs it, to arrange the linking
    #[arg(long, value_name = "COMMAND", value_parser = words)]
    build: Option<Words>,
    /// The folder for logs
    #[arg(long, value_name = "DIR", default_value = OUT)]
    out: PathBuf,
    /// The program and its arguments, as run from the manifest's folder
    #[arg(last = true)]
    command: Vec<String>,
}

/// The alias keeps clap from reading this as an option that is given several times.
type Words = Vec<String>;

fn words(text: &str) -> Result<Words, &'static str> {
    shlex::split(text).filter(|words| !words.is_empty()).ok_or("give a command, with all its quotes closed")
}

impl Init {
    pub fn execute(self) -> Result<u8> {
        let program = Program { build: self.build, command: self.command };
        Ok(commands::init::init(&self.manifest, &program, self.backend, &self.out)?.exit_code())
    }
}
