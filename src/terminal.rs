//! All printing. A closed pipe is no error, and no line can act as a CI workflow command.

use std::io::{ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rustix::io::Errno;

use crate::{escape, interrupt};

static LOSS: OnceLock<std::io::Error> = OnceLock::new();

pub fn use_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !is_dumb()
}

fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// Results that a renderer has already made safe, on standard output.
pub fn show(rendered: &str) {
    if let Err(error) = write_whole(std::io::stdout(), rendered.as_bytes())
        && matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    {
        let _ = LOSS.set(error);
    }
}

/// Why results that someone is waiting for did not reach standard output.
pub fn loss() -> Option<&'static std::io::Error> {
    LOSS.get()
}

/// Waits for a slow reader even where the pipe does not block, as when a Node.js parent shares it.
fn write_whole(stream: impl AsFd, mut bytes: &[u8]) -> std::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&stream, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR | Errno::AGAIN) if interrupt::sleep(Duration::from_millis(5)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// A result in plain words, on standard output.
pub fn say(message: &str) {
    show(&escape::for_log(message));
}

/// Progress, warnings and errors, on standard error.
pub fn tell(message: &str) {
    let _ = write_whole(std::io::stderr(), escape::for_log(message).as_bytes());
}

/// A bar on a terminal, and a plain line a step anywhere else.
pub struct Progress {
    label: String,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(label: &str) -> Self {
        let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false");
        let bar = (std::io::stderr().is_terminal() && !in_ci && !is_dumb()).then(|| {
            let style = ProgressStyle::with_template("{prefix} [{bar:20}] {elapsed} {wide_msg}");
            let bar = ProgressBar::new(1).with_prefix(escape::one_line(label));
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
            bar.enable_steady_tick(Duration::from_millis(250));
            bar
        });
        Self { label: label.to_owned(), bar }
    }

    pub fn step(&self, what: &str) {
        match &self.bar {
            Some(bar) => bar.set_message(escape::one_line(what)),
            None => tell(&format!("{}: {what}", self.label)),
        }
    }

    /// A line that stays.
    pub fn note(&self, what: &str) {
        let print = || tell(&format!("{}: note: {what}", self.label));
        self.bar.as_ref().map_or_else(print, |bar| bar.suspend(print));
    }

    pub fn advance(&self, done: usize, planned: usize) {
        if let Some(bar) = &self.bar {
            bar.set_length(planned as u64);
            bar.set_position(done as u64);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
