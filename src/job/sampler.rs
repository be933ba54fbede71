//! Makes one workload's runs: builds, checks and warms up, then adds runs on demand.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Job, devices, output, profiling};
use crate::backends::nvml::Watch;
use crate::backends::{self, Attempt, Backend, Vendor, counters};
use crate::formats::ReadOptions;
use crate::git::Checkout;
use crate::manifest::{Workload, fill};
use crate::model::measurement::{Measurement, Profile};
use crate::model::report::{Problem, ProblemKind, WorkloadReport};
use crate::model::run::Run;
use crate::process::Invocation;
use crate::store::lock::Locks;
use crate::terminal::Progress;
use crate::{github, interrupt, metric, reduce, store, words};

pub struct Sampler<'a> {
    workload: &'a Workload,
    checkout: &'a Checkout,
    backend: Box<dyn Backend>,
    logs: PathBuf,
    progress: &'a Progress,
    /// Starts its messages, where there are two sides.
    side: String,
    /// Stands in for variables of perfgate's own environment.
    inherited: BTreeMap<String, OsString>,
    watch: Watch,
    runs: Vec<Run>,
    /// By symbol.
    profiles: BTreeMap<String, Profile>,
    /// Measured processes so far, repeated ones included.
    started: usize,
    /// What is left of `busy_wait`.
    patience: Duration,
}

impl<'a> Sampler<'a> {
    /// Ready for its first run. The cards are the workload's own for as long as the locks are kept.
    pub fn start(workload: &'a Workload, job: &'a Job, progress: &'a Progress) -> Result<(Self, Locks), Problem> {
        let sampler = Self::new(workload, &job.checkout, &job.out.join(output::LOGS), progress)?;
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
    ) -> Result<Self, Problem> {
        let logs = all_logs.join(store::file_stem(&workload.name));
        let _ = fs::remove_dir_all(&logs);
        let logs = fs::create_dir_all(&logs)
            .and_then(|()| std::path::absolute(&logs))
            .map_err(|error| Problem::not_measured(format!("cannot create {}: {error}", logs.display())))?;
        Ok(Self {
            workload,
            checkout,
            backend: backends::open(workload)?,
            logs,
            progress,
            side: String::new(),
            inherited: BTreeMap::new(),
            watch: Watch::default(),
            runs: Vec::new(),
            profiles: BTreeMap::new(),
            started: 0,
            patience: workload.schedule.busy_wait,
        })
    }

    pub fn into_side(self, side: &str, inherited: BTreeMap<String, OsString>) -> Self {
        Self { side: format!("{side}: "), inherited, ..self }
    }

    pub fn build(&self) -> Result<(), Problem> {
        self.unmeasured(&self.workload.program.build, "build", "the build failed")
    }

    pub fn warm_up(&self) -> Result<(), Problem> {
        if !crate::backends::capabilities(self.workload.backend).skips_check(self.workload) {
            self.unmeasured(&self.workload.program.check, "check", "the check failed")?;
        }
        (1..=self.workload.schedule.warmup_runs)
            .filter(|_| !crate::backends::capabilities(self.workload.backend).is_simulator())
            .try_for_each(|run| {
                self.unmeasured(&self.workload.program.command, &format!("warmup-{run}"), &format!("warm-up run {run}"))
            })
    }

    fn unmeasured(&self, words: &[String], label: &str, failure: &str) -> Result<(), Problem> {
        if words.is_empty() {
            return Ok(());
        }
        self.progress.step(&format!("{}{label}", self.side));
        self.attempt(words, label, 0)?.program.run().map(drop).map_err(|problem| self.during(failure, problem))
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Adds runs until there are `count`, or until `deadline` has passed.
    pub fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<(), Problem> {
        while self.runs.len() < count && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.add_run(count.max(self.workload.schedule.runs))?;
        }
        Ok(())
    }

    pub fn add_run(&mut self, planned: usize) -> Result<(), Problem> {
        self.progress.advance(self.runs.len(), planned);
        self.progress.step(&format!("{}run {} of {planned}", self.side, self.runs.len() + 1));
        let run = self.quiet_run()?;
        self.runs.push(run);
        if self.runs.len() > 1 {
            return Ok(());
        }
        // Reducing now also shows a filter that matches nothing before all the runs are made.
        let ruled = profiling::ruled(&self.measurement()?, &self.workload.policy);
        self.profile(&ruled, "ruled-counters")
            .map_err(|problem| self.during("the counters that the rules need", problem))
    }

    /// Takes counters for the first of `symbols`. They only explain, so a failure gives no more than a note.
    pub fn diagnose(&mut self, symbols: &[String]) -> Option<String> {
        let symbols = &symbols[..symbols.len().min(self.workload.cuda.counter_kernels)];
        let problem = self.profile(symbols, "counters").err()?;
        Some(format!("{}no counters were taken: {}", self.side, problem.message))
    }

    fn profile(&mut self, symbols: &[String], label: &str) -> Result<(), Problem> {
        let symbols: Vec<_> =
            symbols.iter().map(String::as_str).filter(|symbol| !self.profiles.contains_key(*symbol)).collect();
        let is_traced =
            backends::capabilities(self.workload.backend).counters == Some(backends::CounterSource::NcuPass);
        let Some(run) = self.runs.last().filter(|_| is_traced && !symbols.is_empty()) else {
            return Ok(());
        };
        self.progress.step(&format!("{}counters for {}", self.side, words::count(symbols.len(), "kernel")));
        let mut attempt = self.attempt(&self.workload.program.command, label, 0)?;
        attempt.program.timeout = self.workload.cuda.counter_timeout;
        attempt.program.timeout_key = "cuda.counter_timeout";
        self.profiles.extend(counters::profile(self.workload, &attempt, run, &symbols)?);
        Ok(())
    }

    pub fn discard(&mut self) {
        self.runs.clear();
    }

    /// Asks the cards once more. If one is busy, the runs may have shared it unseen.
    pub fn discard_if_busy(&mut self) -> bool {
        let busy = self.runs.iter().all(|run| run.health.disturbance.is_none()) && self.watch.busy().is_some();
        if busy {
            self.discard();
        }
        busy
    }

    /// Repeats a disturbed run while patience lasts.
    fn quiet_run(&mut self) -> Result<Run, Problem> {
        loop {
            let began = Instant::now();
            let run = self.one_run()?;
            let Some(reason) = run.health.disturbance.as_ref().filter(|_| !self.patience.is_zero()) else {
                return Ok(run);
            };
            self.progress.step(&format!("{reason}; waiting to repeat the run"));
            while began.elapsed() < self.patience && interrupt::received().is_none() && self.watch.busy().is_some() {}
            self.patience = self.patience.saturating_sub(began.elapsed());
        }
    }

    fn one_run(&mut self) -> Result<Run, Problem> {
        self.started += 1;
        let attempt = self.attempt(&self.workload.program.command, &format!("run-{}", self.started), self.started)?;
        if crate::backends::capabilities(self.workload.backend).is_modelled {
            let measured = self.backend.measure(&attempt);
            return measured
                .map_err(|problem| Problem { message: format!("{}{}", self.side, problem.message), ..problem.into() });
        }
        let measure = || self.backend.measure(&attempt);
        let measured = if crate::backends::capabilities(self.workload.backend).vendor == Some(Vendor::Nvidia) {
            self.watch.around(measure)
        } else {
            measure()
        };
        measured.map_err(|problem| self.during(&format!("run {}", self.started), problem))
    }

    fn attempt(&self, words: &[String], label: &str, run: usize) -> Result<Attempt, Problem> {
        let (workload, output) = (self.workload, self.logs.join(format!("{label}.output")));
        let filled = |text: &String| {
            fill(text, |name| match name {
                "checkout" => Some(self.checkout.root.display().to_string()),
                "output" => Some(output.display().to_string()),
                _ => None,
            })
        };
        let mut env = self.inherited.clone();
        env.extend(workload.program.env.iter().map(|(name, value)| (name.clone(), filled(value).into())));
        env.insert("PERFGATE_OUTPUT".to_owned(), output.clone().into());
        env.insert("PERFGATE_RUN".to_owned(), run.to_string().into());
        env.extend(devices::chosen(workload)?.map(|(variable, devices)| (variable.to_owned(), devices.into())));
        let ruled = workload
            .policy
            .rules
            .iter()
            .map(|rule| rule.metric.clone())
            .filter(|name| !metric::lookup(name).is_built_in());
        Ok(Attempt {
            program: Invocation {
                words: words.iter().map(|word| filled(word).into()).collect(),
                cwd: workload.program.folder.join(filled(&workload.program.cwd)),
                env,
                withheld: github::private_variables(),
                timeout: workload.schedule.timeout,
                timeout_key: "timeout",
                log: self.logs.join(format!("{label}.log")),
                stdout: None,
            },
            read_options: ReadOptions {
                withheld: github::private_variables(),
                vendor_metrics: ruled
                    .chain(workload.ncu.metrics.iter().chain(&workload.mcu.metrics).cloned())
                    .collect(),
                one_run: true,
            },
            output,
            checkout: self.checkout.root.clone(),
        })
    }

    pub fn measurement(&self) -> Result<Measurement, Problem> {
        let workload = self.workload;
        let mut reduced = reduce::reduce(&workload.name, &self.runs, &workload.reduce_options)
            .map_err(|reason| self.with_log(Problem::not_measured(format!("{}{reason}", self.side))))?;
        for series in &mut reduced.kernels {
            series.profile = self.profiles.get(&series.symbol).cloned();
        }
        Ok(Measurement {
            commit: self.checkout.commit.clone(),
            dirty: self.checkout.dirty,
            measured_at: jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).ok(),
            command: workload.command(),
            env: workload.program.env.clone(),
            warmup_runs: workload.schedule.warmup_runs,
            ..reduced
        })
    }

    /// Adds the end of the last run's log to a problem that was found afterwards.
    pub fn with_log(&self, problem: Problem) -> Problem {
        Problem { log: crate::process::log_tail(&self.logs.join(format!("run-{}.log", self.started))), ..problem }
    }

    pub fn with_logs(&self, mut report: WorkloadReport) -> WorkloadReport {
        for problem in report.problems.iter_mut().filter(|problem| problem.kind == ProblemKind::NotMeasured) {
            *problem = self.with_log(problem.clone());
        }
        report
    }

    fn during(&self, step: &str, problem: impl Into<Problem>) -> Problem {
        let problem = problem.into();
        Problem { message: format!("{}{step}: {}", self.side, problem.message), ..problem }
    }
}
