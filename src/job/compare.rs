//! `compare`: judges what was measured earlier, by perfgate or by a profiler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use crate::formats::ReadOptions;
use crate::gate::{self, Look};
use crate::kernel::{KernelName, Kind};
use crate::model::measurement::Measurement;
use crate::model::policy::Policy;
use crate::model::report::{Problem, ProblemKind, WorkloadReport};
use crate::model::run::Run;
use crate::reduce::{self, ReduceOptions};
use crate::store::measurements::{self, Measurements};
use crate::{diagnose, github, input, manifest, terminal, words};

/// Where `run --out` keeps runs that `compare` finds by their name alone.
const KEPT_RUNS: &str = "perf-reports/optimization";

pub struct Comparison {
    pub base: Vec<PathBuf>,
    pub head: Vec<PathBuf>,
    pub workloads: Vec<String>,
    pub reduce_options: ReduceOptions,
    /// A flag chose among the launches.
    pub selects_launches: bool,
    pub sets_stretch: bool,
    pub policy: Policy,
}

pub enum Input {
    Stored(Measurements),
    Captured(Vec<Run>),
}

pub fn read(paths: &[PathBuf]) -> Result<Input> {
    let options = ReadOptions { withheld: github::private_variables(), ..ReadOptions::default() };
    let mut runs = Vec::new();
    for path in paths {
        let kept = Path::new(KEPT_RUNS).join(path);
        let path = if !path.exists() && kept.exists() { &kept } else { path };
        if !path.exists() {
            bail!("{} does not exist", path.display());
        }
        match measurements::read_stored(path)? {
            Some(stored) if paths.len() == 1 => return Ok(Input::Stored(stored)),
            Some(_) => bail!("{} is a whole side by itself; give no other path with it", path.display()),
            None => runs.extend(input::read_runs(path, &options)?),
        }
    }
    Ok(Input::Captured(runs))
}

struct Side {
    stored: Measurements,
    /// Profilers' files name no workload, so they stand against whichever one the other side has.
    captured: bool,
}

impl Comparison {
    fn side(&self, paths: &[PathBuf], input: Input, like: Option<&Measurement>) -> Result<Side> {
        let runs = match input {
            Input::Stored(_) if self.selects_launches => bail!(
                "{} holds means, not launches, so the flags that choose launches cannot apply to it",
                paths[0].display()
            ),
            Input::Stored(mut stored) => {
                manifest::check_names(stored.names(), &self.workloads)
                    .with_context(|| paths[0].display().to_string())?;
                stored.workloads.retain(|measurement| manifest::is_chosen(&measurement.workload, &self.workloads));
                stored.unmeasured.retain(|fault| manifest::is_chosen(&fault.workload, &self.workloads));
                return Ok(Side { stored, captured: false });
            }
            Input::Captured(runs) => runs,
        };
        let stem = paths[0].file_name().map(|name| name.to_string_lossy()).unwrap_or_default();
        let name =
            [".gz", ".csv", ".json", ".txt", ".log"].iter().fold(&*stem, |name, ending| name.trim_end_matches(ending));
        let name = if name.is_empty() || paths.len() > 1 { "comparison" } else { name };
        // Filters apply when judging, so that they treat captures and stored measurements alike.
        let reduce_options = ReduceOptions {
            filter: like.map(|like| like.filter.clone()).unwrap_or_default(),
            selection: like.map_or(self.reduce_options.selection, |like| like.selection),
            ..self.reduce_options
        };
        match reduce::reduce(name, &runs, &reduce_options) {
            Ok(measurement) => Ok(Side {
                stored: Measurements { workloads: vec![measurement], ..Measurements::default() },
                captured: true,
            }),
            Err(reason) => bail!("{}: {reason}", paths[0].display()),
        }
    }

    pub fn judge(&self) -> Result<Vec<WorkloadReport>> {
        let (base, head) = std::thread::scope(|scope| {
            let head = scope.spawn(|| read(&self.head));
            let base = read(&self.base).and_then(|input| self.side(&self.base, input, None));
            (base, head.join().unwrap_or_else(|_| Err(anyhow!("reading {} failed", self.head[0].display()))))
        });
        let base = base?;
        let like = Some(&base.stored.workloads)
            .filter(|workloads| !base.captured && workloads.len() == 1)
            .and_then(|workloads| workloads.first());
        let head = self.side(&self.head, head?, like)?;
        let by_name = !base.captured && !head.captured;
        if by_name && self.sets_stretch {
            terminal::tell("note: `--stall-threshold` is not used, since both sides hold means, not launches");
        }
        if base.captured && head.captured && !self.workloads.is_empty() {
            terminal::tell("note: `--workload` is not used, since profilers' files name none; choose with `--kernel`");
        }
        for side in [&base, &head].into_iter().filter(|_| !by_name) {
            let names: std::collections::BTreeSet<_> =
                side.stored.workloads.iter().map(|measurement| &measurement.workload).collect();
            if names.len() > 1 {
                bail!("a profiler's file is one workload; choose one of {} with `--workload`", words::list(names, 30));
            }
        }

        let mut reports: Vec<_> = head
            .stored
            .unmeasured
            .iter()
            .map(|fault| gate::unmeasured(&fault.workload, Problem::not_measured(&fault.reason)))
            .collect();
        for measurement in &head.stored.workloads {
            let candidates: Vec<_> =
                base.stored.workloads.iter().filter(|base| !by_name || base.workload == measurement.workload).collect();
            let mut report = self.judge_workload(&candidates, measurement);
            if head.stored.workloads.iter().filter(|other| other.workload == measurement.workload).count() > 1 {
                report.name = format!("{} ({})", report.name, measurement.target);
            }
            reports.push(report);
        }
        for left in base.stored.workloads.iter().filter(|_| by_name) {
            let has = |name: &String| *name == left.workload;
            if !head.stored.workloads.iter().any(|head| has(&head.workload))
                && !reports.iter().any(|report| has(&report.name))
            {
                let problem = Problem::new(
                    ProblemKind::OutdatedBaseline,
                    "only the base has this workload; choose others with `--workload`",
                );
                reports.push(gate::unmeasured(&left.workload, problem));
            }
        }
        Ok(reports)
    }

    fn judge_workload(&self, candidates: &[&Measurement], head: &Measurement) -> WorkloadReport {
        let kernels: Vec<_> = head
            .kernels
            .iter()
            .filter(|series| series.kind == Kind::Kernel)
            .map(|series| (series.symbol.as_str(), KernelName::parse(&series.symbol)))
            .collect();
        if let Err(reason) = self.policy.filter.check(&kernels.iter().map(|(_, name)| name).collect::<Vec<_>>()) {
            return gate::unmeasured(&head.workload, Problem::not_measured(reason));
        }
        let exact = candidates.iter().find(|base| base.target == head.target);
        let agreeing: Vec<_> = candidates.iter().filter(|base| base.target.agrees_with(&head.target)).collect();
        let base = exact.or(agreeing.first().copied().filter(|_| agreeing.len() == 1)).copied().ok_or_else(|| {
            let targets = words::list(candidates.iter().map(|base| base.target.to_string()), 5);
            Problem::new(
                ProblemKind::NoBaseline,
                format!("head is `{}`, and only times of one target compare; the base has {targets}", head.target),
            )
        });
        let mut report = gate::judge(base, head, &self.policy, Look::ONLY);
        diagnose::explain(&mut report, &[]);
        report
    }
}
