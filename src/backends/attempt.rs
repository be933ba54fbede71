//! One process run that is about to be made, and the trait by which a backend makes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::launcher::{self, Launcher};
use super::server::Server;
use crate::code::Wanted;
use crate::failure::Failure;
use crate::formats::ReadOptions;
use crate::input;
use crate::input::results::ResultFile;
use crate::model::code::KernelCode;
use crate::model::run::Run;
use crate::placeholders::fill;
use crate::process::Invocation;

pub trait Backend {
    fn measure(&self, attempt: &Attempt) -> Result<Run, Failure>;

    /// Runs the workload's `build`.
    fn build(&self, attempt: &Attempt) -> Result<(), Failure> {
        attempt.run().map(drop)
    }

    /// Runs the workload's `check`.
    fn check(&self, attempt: &Attempt) -> Result<(), Failure> {
        attempt.run().map(drop)
    }

    /// The variables with which the program runs only the attempt's tests under another tool.
    fn test_environment(&self, _attempt: &Attempt) -> Result<BTreeMap<String, OsString>, Failure> {
        Ok(BTreeMap::new())
    }

    /// Adds the mix to the wanted builds of a run's code, if the backend reads any.
    fn disassemble(&self, _kernels: &mut [KernelCode], _wanted: Wanted) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Attempt {
    /// The workload's command, as it would run with no collector.
    pub program: Invocation,
    pub launcher_words: usize,
    /// With a server, `program` is its client.
    pub server: Option<Server>,
    /// These variables are for this host's filesystem, and stay out of a container.
    pub host_only: Vec<String>,
    /// What `PERFGATE_OUTPUT` names.
    pub output: PathBuf,
    /// The command or the environment has `{output}` in it.
    pub names_output: bool,
    pub results: Vec<ResultFile>,
    /// What `{checkout}` stands for.
    pub checkout: PathBuf,
    pub read_options: ReadOptions,
    /// Only these tests of a pytest suite are to run.
    pub tests: Option<Vec<String>>,
    /// This is the pass for source lines, and not a timed run.
    pub takes_sources: bool,
    /// In that pass, the program writes the modules that it loads to this folder.
    pub modules: Option<PathBuf>,
}

impl Attempt {
    /// The process that uses the device, and how many of its words are the launcher's.
    pub(super) fn subject(&self) -> (&Invocation, usize) {
        self.server.as_ref().map_or((&self.program, self.launcher_words), |own| (&own.invocation, own.launcher_words))
    }

    pub(super) fn launcher(&self) -> Launcher {
        let (subject, words) = self.subject();
        Launcher::of(subject, words)
    }

    /// Runs the program with no collector, and gives its wall time.
    pub fn run(&self) -> Result<Duration, Failure> {
        self.run_with(BTreeMap::new(), &mut || {})
    }

    /// The subject gets these `variables` too. With a server, `mark` is called before its client and after it.
    pub(super) fn run_with(
        &self,
        variables: BTreeMap<String, OsString>,
        mark: &mut dyn FnMut(),
    ) -> Result<Duration, Failure> {
        let (subject, launcher_words) = self.subject();
        let host_only: Vec<_> = self.host_only.iter().filter(|name| !variables.contains_key(*name)).cloned().collect();
        let mut subject = subject.clone();
        subject.env.extend(variables);
        let prepared = launcher::prepare(&subject, launcher_words, &host_only)?;
        let ran = match &self.server {
            Some(server) => server.serve(&prepared.invocation, &self.program, mark),
            None => prepared.invocation.run(),
        };
        if ran.is_err() || self.server.is_some() {
            prepared.remove_leftovers();
        }
        ran
    }

    /// A file of this run's, beside its log.
    pub(super) fn file(&self, extension: &str) -> PathBuf {
        self.program.log.with_extension(extension)
    }

    /// Fills in `{checkout}`.
    pub(super) fn with_checkout(&self, text: &str) -> String {
        fill(text, |name| if name == "checkout" { Some(self.checkout.display().to_string()) } else { None })
    }

    pub(super) fn read(&self, path: &Path) -> Result<Run, Failure> {
        let runs =
            input::read_runs(path, &self.read_options).map_err(|error| self.program.failure(format!("{error:#}")))?;
        match <[Run; 1]>::try_from(runs) {
            Ok([run]) => Ok(run),
            Err(_) => Err(self.program.failure(format!("{} holds several captures; write one file", path.display()))),
        }
    }

    pub(super) fn read_output(&self) -> Result<Option<Run>, Failure> {
        if self.results.iter().any(|file| file.path.starts_with(&self.output)) {
            return Ok(None);
        }
        // Opening a pipe would wait for ever, with no timeout and deaf to signals.
        if self.output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(self.program.failure(format!("{} is a pipe or a device; write a file", self.output.display())));
        }
        self.output.exists().then(|| self.read(&self.output)).transpose()
    }

    /// Adds what the program wrote of itself to what a collector saw.
    pub(super) fn with_reported(&self, mut run: Run) -> Result<Run, Failure> {
        if self.subject().1 > 0 {
            self.check_output()?;
        }
        if let Some(reported) = self.read_output()? {
            run.add_reported(reported);
        }
        Ok(run)
    }

    /// Fails if the program was told where to write, and nothing is there.
    pub(super) fn check_output(&self) -> Result<(), Failure> {
        if !self.names_output || self.output.exists() {
            return Ok(());
        }
        Err(self.program.failure(format!(
            "nothing was written to `{{output}}`, which is {}. The program must write it, and a container or another \
             machine must see its folder under that path",
            self.output.display()
        )))
    }
}
