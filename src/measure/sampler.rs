//! Makes one workload's runs: builds, checks and warms up, then adds runs on demand.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use super::devices;
use super::measured::Note;
use super::needs::{self, Needs};
use super::passes::Passes;
use super::runner::Runner;
use super::workspace::Workspace;
use crate::backends::nvml::Watch;
use crate::backends::{Attempt, Vendor};
use crate::code::Wanted;
use crate::failure::{Failure, LogTail};
use crate::git::Checkout;
use crate::input::results::{self, ResultFile};
use crate::manifest::Workload;
use crate::model::code::{self, KernelCode};
use crate::model::measurement::{self, Measurement};
use crate::model::run::Run;
use crate::model::scope::bounded_name;
use crate::store::lock::Locks;
use crate::terminal::Progress;
use crate::{interrupt, process, reduce};

pub struct Sampler<'a> {
    runner: Runner<'a>,
    watch: Watch,
    runs: Vec<Run>,
    passes: Passes,
    /// How many measured processes were started, repeated ones included.
    started: usize,
    busy_wait_left: Duration,
}

impl<'a> Sampler<'a> {
    /// Makes a sampler that is ready for its first run. The cards are the workload's own while the locks are kept.
    pub fn start(
        workload: &'a Workload,
        workspace: &'a Workspace,
        progress: &'a Progress,
    ) -> Result<(Self, Locks), Failure> {
        let sampler = Self::new(workload, &workspace.checkout, &workspace.logs(), progress)?;
        sampler.build()?;
        let turn = devices::take_turn(workload, progress)?;
        sampler.warm_up()?;
        Ok((sampler, turn))
    }

    pub fn new(
        workload: &'a Workload,
        checkout: &'a Checkout,
        all_logs: &Path,
        progress: &'a Progress,
    ) -> Result<Self, Failure> {
        Ok(Self {
            runner: Runner::new(workload, checkout, all_logs, progress)?,
            watch: Watch::default(),
            runs: Vec::new(),
            passes: Passes::default(),
            started: 0,
            busy_wait_left: workload.schedule.busy_wait,
        })
    }

    pub fn into_side(self, side: &str, inherited: BTreeMap<String, OsString>) -> Self {
        Self { runner: Runner { side: Some(side.to_owned()), inherited, ..self.runner }, ..self }
    }

    pub fn build(&self) -> Result<(), Failure> {
        self.run_unmeasured(self.runner.build()?, "build", "the build failed", |build| self.runner.backend.build(build))
    }

    pub fn warm_up(&self) -> Result<(), Failure> {
        if !self.runner.capabilities.skips_check(self.runner.workload) {
            self.run_unmeasured(self.runner.check()?, "check", "the check failed", |check| {
                self.runner.backend.check(check)
            })?;
        }
        if !self.runner.capabilities.is_simulator() {
            for run in 1..=self.runner.workload.schedule.warmup_runs {
                let label = format!("warmup-{run}");
                self.run_unmeasured(
                    self.runner.attempt(&label, 0)?,
                    &label,
                    &format!("warm-up run {run}"),
                    |attempt| attempt.run().map(drop),
                )?;
            }
        }
        Ok(())
    }

    fn run_unmeasured(
        &self,
        attempt: Attempt,
        label: &str,
        step: &str,
        run: impl FnOnce(&Attempt) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if !attempt.program.words.is_empty() {
            self.runner.announce(label);
            run(&attempt).map_err(|failure| self.runner.during(step, failure))?;
        }
        Ok(())
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Adds runs until there are `count`, or until `deadline` has passed.
    pub fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<(), Failure> {
        while self.runs.len() < count && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.add_run(count.max(self.runner.workload.schedule.runs))?;
        }
        Ok(())
    }

    pub fn add_run(&mut self, planned: usize) -> Result<(), Failure> {
        self.runner.progress.advance(self.runs.len(), planned);
        self.runner.announce(&format!("run {} of {planned}", self.runs.len() + 1));
        let run = match self.quiet_run() {
            // A test may need those that ran before it.
            Err(_) if self.runner.tests.take().is_some() && interrupt::received().is_none() => self.quiet_run()?,
            run => run?,
        };
        self.runs.push(run);
        if self.runs.len() > 1 || self.runner.capabilities.is_exact {
            return Ok(());
        }
        // Reducing now also shows a filter that matches nothing before all the runs are made.
        let first = self.measurement()?;
        self.passes
            .take_ruled_counters(
                &self.runner,
                &self.runs,
                &needs::counters_for_rules(&first, &self.runner.workload.policy),
            )
            .map_err(|failure| self.runner.during("the counters that the rules need", failure))
    }

    /// Has later runs repeat only the tests that hold these scopes. They repeat all if a scope is in no test.
    pub fn narrow_to(&mut self, scopes: Option<&[String]>) {
        self.runner.tests = scopes.and_then(|scopes| self.tests_of(scopes));
    }

    fn tests_of(&self, scopes: &[String]) -> Option<Vec<String>> {
        let passed = self.runs.first()?.tests.passed.iter();
        let tests: BTreeMap<_, _> = passed.map(|test| (bounded_name(test), test)).collect();
        let test_of = |scope: &String| {
            let mut outer_names = scope.match_indices('/').map(|(end, _)| &scope[..end]).chain([scope.as_str()]);
            outer_names.find_map(|name| tests.get(name)).map(|&test| test.clone())
        };
        scopes.iter().map(test_of).collect()
    }

    /// Forgets the runs from the first one of only some tests on, and has later runs repeat all tests.
    pub fn widen(&mut self) {
        self.runs.truncate(self.runs.iter().take_while(|run| !run.tests.is_selection).count());
        self.narrow_to(None);
    }

    pub fn discard(&mut self) {
        self.runs.clear();
    }

    /// Asks the cards once more. If one is busy, the runs may have shared it unseen.
    pub fn discard_if_busy(&mut self) -> bool {
        let is_busy = self.runs.iter().all(|run| run.health.disturbance.is_none()) && self.watch.busy().is_some();
        if is_busy {
            self.discard();
        }
        is_busy
    }

    /// Repeats a disturbed run while `busy_wait` lasts.
    fn quiet_run(&mut self) -> Result<Run, Failure> {
        loop {
            let began = Instant::now();
            let run = self.one_run()?;
            self.passes.earn(began.elapsed());
            match &run.health.disturbance {
                Some(reason) if !self.busy_wait_left.is_zero() => {
                    self.runner.progress.step(&format!("{reason}; waiting to repeat the run"));
                }
                _ => return Ok(run),
            }
            // Each question to the cards takes a while, so this loop does not spin.
            while began.elapsed() < self.busy_wait_left
                && interrupt::received().is_none()
                && self.watch.busy().is_some()
            {}
            self.busy_wait_left = self.busy_wait_left.saturating_sub(began.elapsed());
        }
    }

    fn one_run(&mut self) -> Result<Run, Failure> {
        self.started += 1;
        let attempt = self.runner.attempt(&format!("run-{}", self.started), self.started)?;
        let measure = || with_results(&attempt, || self.runner.backend.measure(&attempt));
        if self.runner.capabilities.is_exact {
            return self
                .runner
                .backend
                .measure(&attempt)
                .map_err(|failure| Failure { message: self.runner.on_side(&failure.message), ..failure });
        }
        let run = if self.runner.capabilities.vendor == Some(Vendor::Nvidia) {
            self.watch.around(measure)
        } else {
            measure()
        };
        run.map_err(|failure| self.runner.during(&format!("run {}", self.started), failure))
    }

    /// The machine code that the backend read, if it reads any.
    pub fn code(&self) -> &[KernelCode] {
        self.runs.first().map_or(&[], |run| &run.code)
    }

    /// Gives the wanted builds their mix: that of a baseline with the same code, or else from the disassembler.
    pub fn disassemble(&mut self, baselines: &[Measurement], wanted: Wanted) -> Result<(), Failure> {
        let Some(run) = self.runs.first_mut().filter(|run| !run.code.is_empty()) else { return Ok(()) };
        baselines.iter().for_each(|baseline| code::inherit_mixes(&mut run.code, &baseline.code));
        self.runner.announce("disassembling");
        let disassembled = self.runner.backend.disassemble(&mut run.code, wanted);
        disassembled.map_err(|failure| Failure { message: self.runner.on_side(&failure.message), ..failure })
    }

    pub fn measurement(&self) -> Result<Measurement, Failure> {
        let workload = self.runner.workload;
        let reduced = reduce::reduce(&workload.name, &self.runs, &workload.reduce_options)
            .map_err(|reason| Failure { log: self.last_log(), ..Failure::new(self.runner.on_side(&reason)) })?;
        Ok(self.passes.with_profiles(Measurement {
            commit: self.runner.checkout.commit.clone(),
            dirty: self.runner.checkout.dirty,
            measured_at: Some(measurement::now()),
            command: workload.command(),
            env: workload.program.env.clone(),
            warmup_runs: workload.schedule.warmup_runs,
            ..reduced
        }))
    }

    /// Makes the separate passes. `measurement` is of this sampler's runs.
    pub fn explain(&mut self, measurement: &Measurement, needs: &Needs) -> Vec<Note> {
        self.narrow_to(needs.scopes.as_deref());
        self.passes.make(&self.runner, &self.runs, measurement, needs)
    }

    /// Adds the counters and the source lines that were taken so far.
    pub fn with_profiles(&self, measurement: Measurement) -> Measurement {
        self.passes.with_profiles(measurement)
    }

    pub fn last_log(&self) -> Option<LogTail> {
        process::log_tail(&self.runner.logs.join(format!("run-{}.log", self.started)))
    }
}

/// A run of only some tests says nothing of the harness's results.
fn with_results(attempt: &Attempt, measure: impl FnOnce() -> Result<Run, Failure>) -> Result<Run, Failure> {
    let files = if attempt.tests.is_some() { &[][..] } else { &attempt.results };
    let before: Vec<_> = files.iter().map(ResultFile::before_run).collect();
    let mut run = measure()?;
    results::add_to(&mut run, files, &before).map_err(|error| attempt.program.failure(format!("{error:#}")))?;
    Ok(run)
}
