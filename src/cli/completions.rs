use clap::{Args, Command};
use clap_complete::Shell;

use crate::terminal;

/// Print the script that makes a shell complete perfgate's commands and flags
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate completions bash > ~/.local/share/bash-completion/completions/perfgate
  perfgate completions zsh > ~/.zfunc/_perfgate")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command_line: Command) -> u8 {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command_line, "perfgate", &mut script);
        terminal::show(&String::from_utf8_lossy(&script));
        0
    }
}
