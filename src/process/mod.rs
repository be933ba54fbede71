//! Runs one child in its own process group, with a timeout and its output in a log.

mod child;
mod tree;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

pub use self::child::Child;
use self::tree::{GRACE, POLL};
use crate::failure::{Failure, FailureKind, LogTail};
use crate::{interrupt, terminal};

#[derive(Clone, Debug)]
pub struct Invocation {
    pub words: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
    /// Variables of perfgate's own that the child must not inherit.
    pub withheld: Vec<OsString>,
    pub timeout: Duration,
    /// The manifest key that sets `timeout`, for the message when it runs out.
    pub timeout_key: &'static str,
    pub log: PathBuf,
    /// Where standard output goes, if not to the log.
    pub stdout: Option<PathBuf>,
}

impl Invocation {
    /// The settings for a vendor's tool where no manifest gives any. Its words are still to be filled in.
    pub fn of_tool(folder: &Path, withheld: Vec<OsString>) -> Self {
        Self {
            words: Vec::new(),
            cwd: folder.to_owned(),
            env: BTreeMap::new(),
            withheld,
            timeout: Duration::from_secs(3600),
            timeout_key: "timeout",
            log: folder.join("log"),
            stdout: None,
        }
    }

    /// The child's wall time, or why it failed, with the end of its log.
    pub fn run(&self) -> Result<Duration, Failure> {
        self.run_while(&mut || true)
    }

    /// As [`Self::run`], but the child is ended as soon as it is no longer wanted.
    pub fn run_while(&self, is_wanted: &mut dyn FnMut() -> bool) -> Result<Duration, Failure> {
        let program = self.program();
        let interrupted = || self.failure(format!("`{program}` was interrupted"));
        interrupt::defer();
        if interrupt::received().is_some() {
            return Err(interrupted());
        }
        let mut child = self.start()?;
        let elapsed = loop {
            match child.wait(POLL) {
                None if interrupt::received().is_none() && child.age() <= self.timeout && is_wanted() => {}
                elapsed => break elapsed,
            }
        };
        let has_timed_out = child.age() > self.timeout && interrupt::received().is_none();
        if elapsed.is_some() && !child.leaves_nothing() {
            terminal::tell(&format!("warning: `{program}` left processes running; they are ended unmeasured"));
        }
        let status = child.end(GRACE).map_err(|error| self.start_failure(&program, &error))?;
        match elapsed {
            Some(elapsed) if status.success() => Ok(elapsed),
            Some(_) => Err(self.failure(format!("`{program}` {}", ending(status)))),
            None if has_timed_out => {
                let (timeout, key) = (humantime::format_duration(self.timeout), self.timeout_key);
                let message = format!("`{program}` timed out after {timeout}; raise `{key}` if it needs longer");
                Err(Failure { kind: FailureKind::TimedOut, ..self.failure(message) })
            }
            None => Err(interrupted()),
        }
    }

    /// Starts the child, and leaves its timeout to the caller.
    pub fn start(&self) -> Result<Child, Failure> {
        interrupt::defer();
        self.spawn().map_err(|error| self.start_failure(&self.program(), &error))
    }

    fn program(&self) -> String {
        self.words.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// A variable as the child will see it.
    pub fn variable(&self, name: &str) -> OsString {
        self.env.get(name).cloned().or_else(|| std::env::var_os(name)).unwrap_or_default()
    }

    /// A variable that holds a list, as the child will see it, with `first` put before its entries.
    pub fn with_first(&self, name: &str, first: impl AsRef<OsStr>, separator: &str) -> OsString {
        let rest = self.variable(name);
        if rest.is_empty() { first.as_ref().to_owned() } else { [first.as_ref(), &rest].join(separator.as_ref()) }
    }

    /// A failure that carries the end of this child's log.
    pub fn failure(&self, message: impl Into<String>) -> Failure {
        Failure { log: log_tail(&self.log), ..Failure::new(message) }
    }

    fn start_failure(&self, program: &str, error: &io::Error) -> Failure {
        let folder = self.cwd.display();
        if !self.cwd.is_dir() {
            return Failure::new(format!("the folder {folder} does not exist; correct `cwd`"));
        }
        if error.kind() != io::ErrorKind::NotFound {
            return Failure::new(format!("`{program}` cannot start: {error}"));
        }
        let place = match (program.contains('/'), self.cwd.join(program).is_file()) {
            (true, true) => {
                return Failure::new(format!(
                    "`{program}` cannot start: its interpreter is missing, or its first line ends in a carriage return"
                ));
            }
            (true, false) => format!("in {folder}; correct the path, or add a `build` that makes it"),
            (false, true) => format!("on PATH; for the file in the workload's folder, write `./{program}`"),
            (false, false) => "on PATH; install it, or give its full path".to_owned(),
        };
        Failure::of_kind(FailureKind::NotFound, format!("`{program}` was not found {place}"))
    }

    fn spawn(&self) -> io::Result<Child> {
        let (program, arguments) = self.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let create = |path: &Path| {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
        };
        let program = if program.as_encoded_bytes().contains(&b'/') { self.cwd.join(program) } else { program.into() };
        let mut command = Command::new(program);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(&self.cwd).envs(&self.env);
        command
            .stdin(Stdio::null())
            .stderr(create(&self.log)?)
            .stdout(create(self.stdout.as_ref().unwrap_or(&self.log))?);
        Child::spawn(&mut command)
    }
}

/// How a process ended, as in `exited with status 1`.
pub fn ending(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!(
            "was killed by {}",
            status.signal().and_then(signal_hook::low_level::signal_name).unwrap_or("a signal")
        ),
    }
}

/// Reads up to `max_bytes` from the end of a log.
pub fn log_end(path: &Path, max_bytes: u64) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
        let mut bytes = Vec::new();
        file.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}

pub fn log_tail(path: &Path) -> Option<LogTail> {
    const MAX_LINES: usize = 20;
    let text = log_end(path, 4000);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(MAX_LINES)..].join("\n");
    let here = std::env::current_dir().unwrap_or_default();
    (!tail.is_empty()).then(|| LogTail { path: path.strip_prefix(here).unwrap_or(path).display().to_string(), tail })
}

/// The first line of a log that contains `marker`, however large the log is.
pub fn find_in_log(path: &Path, marker: &str) -> Option<String> {
    const CHUNK_BYTES: u64 = 1 << 16;
    let mut log = io::BufReader::new(File::open(path).ok()?);
    let mut line = Vec::new();
    while io::BufRead::read_until(&mut log.by_ref().take(CHUNK_BYTES), b'\n', &mut line).ok()? > 0 {
        let text = String::from_utf8_lossy(&line);
        if let Some(at) = text.find(marker) {
            return Some(text[at..].trim().chars().take(300).collect());
        }
        line.clear();
    }
    None
}
