//! Runs one child in its own process group, with a timeout and its output in a log.

mod tree;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use self::tree::{POLL, WARDEN, end_tree, entrust, group_ends};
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
    /// The child's wall time, or why it failed, with the end of its log.
    pub fn run(&self) -> Result<Duration, Failure> {
        let program = self.words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        let (status, elapsed) = self.wait().map_err(|error| self.start_failure(&program, &error))?;
        let cause = match status.map(|status| (status.code(), status.signal())) {
            Some((Some(0), _)) => return Ok(elapsed),
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, signal)) => {
                format!("was killed by {}", signal.and_then(signal_hook::low_level::signal_name).unwrap_or("a signal"))
            }
            None if interrupt::received().is_some() => "was interrupted".to_owned(),
            None => {
                let (timeout, key) = (humantime::format_duration(self.timeout), self.timeout_key);
                let message = format!("`{program}` timed out after {timeout}; raise `{key}` if it needs longer");
                return Err(Failure { kind: FailureKind::TimedOut, ..self.failure(message) });
            }
        };
        Err(self.failure(format!("`{program}` {cause}")))
    }

    /// A variable as the child will see it.
    pub fn variable(&self, name: &str) -> OsString {
        self.env.get(name).cloned().or_else(|| std::env::var_os(name)).unwrap_or_default()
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

    /// No status where the child had to be ended.
    fn wait(&self) -> io::Result<(Option<ExitStatus>, Duration)> {
        interrupt::defer();
        if interrupt::received().is_some() {
            return Ok((None, Duration::ZERO));
        }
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
        command.args(arguments).current_dir(&self.cwd).envs(&self.env).process_group(0);
        command
            .stdin(Stdio::null())
            .stderr(create(&self.log)?)
            .stdout(create(self.stdout.as_ref().unwrap_or(&self.log))?);

        LazyLock::force(&WARDEN);
        let started = Instant::now();
        let mut child = command.spawn()?;
        let pid = Pid::from_child(&child);
        entrust(Some(pid));
        let (sender, exited) = mpsc::channel();
        std::thread::spawn(move || {
            // The child stays unreaped, so that its group's id cannot pass to a stranger before the group is ended.
            while matches!(
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT),
                Err(rustix::io::Errno::INTR)
            ) {}
            let _ = sender.send(started.elapsed());
        });
        let elapsed = loop {
            match exited.recv_timeout(POLL) {
                Ok(elapsed) => break Some(elapsed),
                Err(_) if interrupt::received().is_some() || started.elapsed() > self.timeout => break None,
                Err(_) => {}
            }
        };
        if elapsed.is_none() {
            end_tree(pid);
        } else if !group_ends(pid) {
            end_tree(pid);
            terminal::tell(&format!(
                "warning: `{}` left processes running; they are ended unmeasured",
                self.words[0].to_string_lossy()
            ));
        }
        let _ = kill_process_group(pid, Signal::KILL);
        entrust(None);
        let status = child.wait()?;
        Ok((elapsed.map(|_| status), elapsed.unwrap_or_default()))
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
