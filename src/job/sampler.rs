//! Makes one workload's runs: builds, checks and warms up, then adds runs on demand.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::backends::nvml::Watch;
use crate::backends::{self, Attempt, Backend};
use crate::formats::ReadOptions;
use crate::git::Checkout;
use crate::manifest::{Workload, fill};
use crate::model::measurement::Measurement;
use crate::model::metric;
use crate::model::report::Problem;
use crate::model::run::Run;
use crate::process::Invocation;
use crate::terminal::Progress;
use crate::{interrupt, reduce, store};

pub struct Sampler<'a> {
    workload: &'a Workload,
    checkout: &'a Checkout,
    backend: Box<dyn Backend>,
    logs: PathBuf,
    progress: Progress,
    watch: Watch,
    runs: Vec<Run>,
    /// Measured processes so far, repeated ones included.
    started: usize,
    /// What is left of `busy_wait`.
    patience: Duration,
}

impl<'a> Sampler<'a> {
    pub fn start(workload: &'a Workload, checkout: &'a Checkout, out: &Path) -> Result<Self, Problem> {
        let logs = out.join("logs").join(store::file_stem(&workload.name));
        let _ = fs::remove_dir_all(&logs);
        let logs = fs::create_dir_all(&logs)
            .and_then(|()| std::path::absolute(&logs))
            .map_err(|error| Problem::not_measured(format!("cannot create {}: {error}", logs.display())))?;
        let sampler = Self {
            workload,
            checkout,
            backend: backends::open(workload)?,
            logs,
            progress: Progress::new(&workload.name),
            watch: Watch::default(),
            runs: Vec::new(),
            started: 0,
            patience: workload.schedule.busy_wait,
        };
        for (step, words) in [("build", &workload.program.build), ("check", &workload.program.check)] {
            if !words.is_empty() {
                sampler.progress.step(step);
                sampler
                    .attempt(words, step, 0)?
                    .program
                    .run()
                    .map_err(|problem| during(&format!("the {step} failed"), problem))?;
            }
        }
        for run in 1..=workload.schedule.warmup_runs {
            sampler.progress.step(&format!("warm-up run {run} of {}", workload.schedule.warmup_runs));
            let attempt = sampler.attempt(&workload.program.command, &format!("warmup-{run}"), 0)?;
            attempt.program.run().map_err(|problem| during(&format!("warm-up run {run}"), problem))?;
        }
        Ok(sampler)
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn say(&self, what: &str) {
        self.progress.step(what);
    }

    /// Adds runs until there are `count`, or until `deadline` has passed.
    pub fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<(), Problem> {
        while self.runs.len() < count && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.progress.advance(self.runs.len(), count);
            self.progress.step(&format!("run {} of {count}", self.runs.len() + 1));
            let run = self.quiet_run()?;
            self.runs.push(run);
            if self.runs.len() == 1 {
                // A filter that matches nothing should not take all the runs to show.
                self.measurement()?;
            }
        }
        self.progress.advance(self.runs.len(), count);
        Ok(())
    }

    /// Asks the cards once more. If one is busy, the runs are made again, as they may have shared it unseen.
    pub fn repeat_if_busy(&mut self) -> Result<bool, Problem> {
        let known = self.runs.iter().any(|run| run.health.disturbance.is_some());
        if known || self.watch.busy().is_none() {
            return Ok(false);
        }
        let count = std::mem::take(&mut self.runs).len();
        self.extend_to(count, None).map(|()| true)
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
        self.watch
            .around(|| self.backend.measure(&attempt))
            .map_err(|problem| during(&format!("run {}", self.started), problem))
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
        let mut env: BTreeMap<_, OsString> =
            workload.program.env.iter().map(|(name, value)| (name.clone(), filled(value).into())).collect();
        env.insert("PERFGATE_OUTPUT".to_owned(), output.clone().into());
        env.insert("PERFGATE_RUN".to_owned(), run.to_string().into());
        if !workload.program.devices.is_empty() {
            let inherited =
                workload.program.env.get(VISIBLE_DEVICES).cloned().or_else(|| std::env::var(VISIBLE_DEVICES).ok());
            env.insert(
                VISIBLE_DEVICES.to_owned(),
                visible_devices(&workload.program.devices, inherited.as_deref())?.into(),
            );
        }
        let ruled =
            workload.policy.rules.iter().map(|rule| rule.metric.clone()).filter(|name| !metric::is_built_in(name));
        Ok(Attempt {
            program: Invocation {
                words: words.iter().map(|word| filled(word).into()).collect(),
                cwd: workload.program.folder.join(filled(&workload.program.cwd)),
                env,
                timeout: workload.schedule.timeout,
                log: self.logs.join(format!("{label}.log")),
                stdout: None,
            },
            read_options: ReadOptions {
                vendor_metrics: ruled.chain(workload.ncu.metrics.iter().cloned()).collect(),
                one_run: true,
            },
            output,
        })
    }

    pub fn measurement(&self) -> Result<Measurement, Problem> {
        let workload = self.workload;
        let reduced = reduce::reduce(&workload.name, &self.runs, &workload.recipe)
            .map_err(|reason| self.with_log(Problem::not_measured(reason)))?;
        Ok(Measurement {
            commit: self.checkout.commit.clone(),
            dirty: self.checkout.dirty,
            measured_at: jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).ok(),
            command: workload.program.command.clone(),
            env: workload.program.env.clone(),
            warmup_runs: workload.schedule.warmup_runs,
            ..reduced
        })
    }

    /// Adds the end of the last run's log to a problem that was found afterwards.
    pub fn with_log(&self, problem: Problem) -> Problem {
        Problem { log: crate::process::log_tail(&self.logs.join(format!("run-{}.log", self.started))), ..problem }
    }
}

fn during(step: &str, problem: Problem) -> Problem {
    Problem { message: format!("{step}: {}", problem.message), ..problem }
}

const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// An index counts among the devices that the job was given, so that it never reaches another job's card.
fn visible_devices(wanted: &[String], inherited: Option<&str>) -> Result<String, Problem> {
    let given: Option<Vec<_>> =
        inherited.map(|list| list.split(',').map(str::trim).filter(|device| !device.is_empty()).collect());
    let device = |device: &'_ str| {
        match (device.parse::<usize>(), &given) {
        (Ok(index), Some(given)) => given.get(index).map(|&device| device.to_owned()).ok_or_else(|| {
            Problem::not_measured(format!("`devices` names device {index}, but `{VISIBLE_DEVICES}` gives this job only `{}`; indices count from 0 among those", given.join(",")))
        }),
        _ => Ok(device.to_owned()),
    }
    };
    Ok(wanted
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .map(device)
        .collect::<Result<Vec<_>, _>>()?
        .join(","))
}
