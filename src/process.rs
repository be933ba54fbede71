//! Runs one child in its own process group, with a timeout and its output in a log.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use crate::model::report::{LogTail, Problem};
use crate::{interrupt, terminal};

/// How long a child has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct Invocation {
    pub words: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
    /// Variables of perfgate's own that the child must not inherit.
    pub withheld: Vec<OsString>,
    pub timeout: Duration,
    pub log: PathBuf,
    /// Where standard output goes, if not to the log.
    pub stdout: Option<PathBuf>,
}

impl Invocation {
    /// The child's wall time, or why it failed, with the end of its log.
    pub fn run(&self) -> Result<Duration, Problem> {
        let program = self.words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        let (status, elapsed) =
            self.wait().map_err(|error| Problem::not_measured(self.start_failure(&program, &error)))?;
        let cause = match status.map(|status| (status.code(), status.signal())) {
            Some((Some(0), _)) => return Ok(elapsed),
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, signal)) => {
                format!("was killed by {}", signal.and_then(signal_hook::low_level::signal_name).unwrap_or("a signal"))
            }
            None if interrupt::received().is_some() => "was interrupted".to_owned(),
            None => format!(
                "timed out after {}; raise `timeout` if it needs longer",
                humantime::format_duration(self.timeout)
            ),
        };
        Err(self.failure(format!("`{program}` {cause}")))
    }

    /// A problem that carries the end of this child's log.
    pub fn failure(&self, message: impl Into<String>) -> Problem {
        Problem { log: log_tail(&self.log), ..Problem::not_measured(message) }
    }

    fn start_failure(&self, program: &str, error: &io::Error) -> String {
        let missing = error.kind() == io::ErrorKind::NotFound;
        if !self.cwd.is_dir() {
            format!("the folder {} does not exist; correct `cwd`", self.cwd.display())
        } else if missing && self.cwd.join(program).is_file() && program.contains('/') {
            format!("`{program}` cannot start: its interpreter is missing, or its first line ends in a carriage return")
        } else if missing && program.contains('/') {
            format!(
                "`{program}` was not found in {}; correct the path, or add a `build` that makes it",
                self.cwd.display()
            )
        } else if missing && self.cwd.join(program).is_file() {
            format!("`{program}` was not found on PATH; for the file in the workload's folder, write `./{program}`")
        } else if missing {
            format!("`{program}` was not found on PATH; install it, or give its full path")
        } else {
            format!("`{program}` cannot start: {error}")
        }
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

/// The input of a shell that ends the last group named there once perfgate is gone. After a SIGKILL the workload
/// would otherwise keep its card with no timeout, and write into the next job's files.
static WARDEN: LazyLock<Option<ChildStdin>> = LazyLock::new(|| {
    let script = format!(
        r#"while read -r line; do group=$line; done; [ "$group" ] && kill -TERM "-$group" && sleep {} && kill -KILL "-$group""#,
        GRACE.as_secs()
    );
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script]).env_clear().current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?.stdin.take()
});

fn entrust(group: Option<Pid>) {
    let line = group.map(|group| group.as_raw_nonzero().to_string()).unwrap_or_default() + "\n";
    if let Some(mut warden) = WARDEN.as_ref() {
        let _ = warden.write_all(line.as_bytes());
    }
}

/// Gives what a child started in the background a moment to finish, since its launches count too.
fn group_ends(leader: Pid) -> bool {
    let deadline = Instant::now() + GRACE;
    while descendants(leader).iter().any(|process| !process.zombie) {
        if Instant::now() > deadline || !interrupt::sleep(POLL) {
            return false;
        }
    }
    true
}

/// Ends a child with all that it started, since launchers put their ranks in groups of their own.
fn end_tree(root: Pid) {
    let mut tree = descendants(root);
    let signal_all = |tree: &[Process], signal| {
        for process in tree.iter().filter(|process| process.is_running()) {
            let _ = kill_process(process.pid, signal);
        }
    };
    signal_all(&tree, Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline && tree.iter().any(Process::is_running) {
        std::thread::sleep(POLL);
    }
    tree.extend(descendants(root));
    signal_all(&tree, Signal::KILL);
}

struct Process {
    pid: Pid,
    parent: i32,
    group: i32,
    /// With the pid, this names one process for good.
    start_time: String,
    zombie: bool,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |field: usize| fields.get(field)?.parse().ok();
        Some(Self {
            pid,
            parent: number(1)?,
            group: number(2)?,
            start_time: (*fields.get(19)?).to_owned(),
            zombie: fields[0] == "Z",
        })
    }

    fn is_running(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.start_time == self.start_time && !now.zombie)
    }
}

fn descendants(root: Pid) -> Vec<Process> {
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let all = pids.filter_map(Pid::from_raw).filter_map(Process::read);
    let (mut tree, mut others): (Vec<_>, Vec<_>) =
        all.partition(|process| process.group == root.as_raw_nonzero().get());
    let mut next = 0;
    while let Some(parent) = tree.get(next).map(|process| process.pid.as_raw_nonzero().get()) {
        tree.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    tree
}

/// Up to `most_bytes` from the end of a log.
pub fn log_end(path: &Path, most_bytes: u64) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most_bytes)))?;
        let mut bytes = Vec::new();
        file.take(most_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}

pub fn log_tail(path: &Path) -> Option<LogTail> {
    const LINES: usize = 20;
    let text = log_end(path, 4000);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(LINES)..].join("\n");
    let here = std::env::current_dir().unwrap_or_default();
    (!tail.is_empty()).then(|| LogTail { path: path.strip_prefix(here).unwrap_or(path).display().to_string(), tail })
}

/// The first line of a log that contains `marker`, however large the log is.
pub fn find_in_log(path: &Path, marker: &str) -> Option<String> {
    const PIECE: u64 = 1 << 16;
    let mut log = io::BufReader::new(File::open(path).ok()?);
    let mut line = Vec::new();
    while io::BufRead::read_until(&mut log.by_ref().take(PIECE), b'\n', &mut line).ok()? > 0 {
        let text = String::from_utf8_lossy(&line);
        if let Some(at) = text.find(marker) {
            return Some(text[at..].trim().chars().take(300).collect());
        }
        line.clear();
    }
    None
}
