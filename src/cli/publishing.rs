//! The flags of every subcommand that gives a verdict.

use std::path::Path;

use clap::Args;

use crate::commands::publish;

#[derive(Args)]
#[command(next_help_heading = "In GitHub Actions")]
pub struct Publishing {
    /// Do not comment on the pull request, even with a token
    #[arg(long)]
    no_comment: bool,
    /// The artifact that the reports are uploaded as. Jobs with different names keep separate comments
    #[arg(long, value_name = "NAME")]
    artifact: Option<String>,
}

impl Publishing {
    pub fn to<'a>(&'a self, out: &'a Path) -> publish::Publishing<'a> {
        publish::Publishing { out, comments: !self.no_comment, artifact: self.artifact.as_deref() }
    }
}
