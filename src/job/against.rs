//! `run --against`: builds another revision beside this one, and interleaves their runs on one card.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::isolation::{self, Border};
use super::looks::{self, Judged, Trial};
use super::plan::Request;
use super::sampler::Sampler;
use super::{Job, devices, installs, output};
use crate::gate::{self, Look};
use crate::git::{Checkout, Revision};
use crate::interrupt;
use crate::manifest::{self, BackendKind, Workload};
use crate::model::kernel_name::KernelName;
use crate::model::report::{Problem, ProblemKind};
use crate::terminal::Progress;

/// The merge base, checked out outside the working tree. Removed when dropped.
pub struct BaseTree {
    _folder: TempDir,
    revision: Revision,
    checkout: Checkout,
    /// The manifest's folder in the checkout.
    folder: std::path::PathBuf,
    /// As the base's own manifest has them.
    workloads: Vec<Workload>,
}

impl BaseTree {
    pub fn check_out(name: &str, request: &Request) -> Result<Self> {
        let manifest_folder = manifest::folder_of(request.manifest)?;
        let revision = Revision::find(&manifest_folder, name)?.merge_base()?;
        let parent = std::env::temp_dir().canonicalize().context("`TMPDIR` does not exist")?;
        ensure!(
            !parent.starts_with(&revision.root),
            "`TMPDIR` lies inside the working tree; set it to a folder outside"
        );
        interrupt::defer();
        let temporary = tempfile::Builder::new()
            .prefix("perfgate-base-")
            .tempdir_in(parent)
            .context("cannot make a folder in `TMPDIR`")?;
        // Some builds go by the name of their folder.
        let root = temporary.path().join(revision.root.file_name().unwrap_or("base".as_ref()));
        revision.check_out(&root)?;
        let folder = root.join(revision.relative(&manifest_folder)?);
        fs::create_dir_all(&folder)?;
        let workloads = request.workloads_at(&revision, &folder)?;
        Ok(Self {
            _folder: temporary,
            checkout: Checkout { root, commit: Some(revision.commit()), ..Checkout::default() },
            revision,
            folder,
            workloads,
        })
    }

    pub fn judge(&self, job: &Job, workload: &Workload, progress: &Progress) -> Result<Judged, Problem> {
        // The base builds and starts its program its own way, but is measured as head is.
        let can_run = |base: &&Workload| match workload.backend {
            BackendKind::Sim => base.program.simulation.is_some(),
            _ => !base.program.command.is_empty(),
        };
        let own = self.workloads.iter().filter(can_run).find(|base| base.name == workload.name && base.skip.is_none());
        let mut base_workload = Workload { program: own.unwrap_or(workload).program.clone(), ..workload.clone() };
        base_workload.program.folder.clone_from(&self.folder);
        // So that the change which adds such a setting already gains by it.
        for (name, value) in workload.program.env.iter().filter(|(_, value)| value.contains("{checkout}")) {
            base_workload.program.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let border = Border::new(&self.revision, &self.checkout.root, workload, &job.out)?;
        border.check_settings(&base_workload.program)?;

        let logs = job.out.join(output::BASE_LOGS);
        let mut base =
            Sampler::new(&base_workload, &self.checkout, &logs, progress)?.into_side("base", border.inherited_paths());
        let head = Sampler::new(workload, &job.checkout, &job.out.join(output::LOGS), progress)?
            .into_side("head", Default::default());
        // Head is built last, so that whatever a build installs is left as a plain run would leave it.
        let (built, opened) = border.watching(|| base.build());
        border.check_build(&opened)?;
        let head_build_began = installs::mark();
        head.build()?;
        border.check_installs(&base_workload.program, head_build_began)?;

        let _turn = devices::take_turn(workload, progress)?;
        head.warm_up()?;
        let first_run = built.and_then(|()| base.warm_up()).and_then(|()| {
            let (ran, opened) = border.watching(|| base.extend_to(1, None));
            ran.map(|()| opened)
        });
        let opened = match first_run {
            Ok(opened) => opened,
            Err(problem) if own.is_none() && interrupt::received().is_none() => return alone(head, workload, &problem),
            Err(mut problem) => {
                if problem.message.contains("not found") {
                    problem.message +=
                        ". The base has only what git tracks, on `PATH` too: list ignored tools and data in `shared`";
                }
                return Err(problem);
            }
        };
        if !opened.is_empty() {
            // An editor or an indexer may have opened them, but would not do so again on cue.
            let (ran, again) = border.watching(|| base.extend_to(2, None));
            isolation::check_runs(&opened, &again)?;
            ran?;
            base.discard();
        }
        let (mut report, measurement) = looks::settle(&mut Interleaved { base, head, workload }, workload, progress)?;
        report.warnings.extend(border.warning());
        if self.checkout.commit == job.checkout.commit && !job.checkout.dirty {
            report.warnings.push(format!(
                "HEAD is the merge base with `{}` and has no local changes, so both sides are the same code",
                self.revision.name
            ));
        }
        Ok((report, measurement))
    }
}

/// A workload that the base does not list and cannot run has nothing to be slower than.
fn alone(mut head: Sampler, workload: &Workload, base_problem: &Problem) -> Result<Judged, Problem> {
    head.extend_to(workload.schedule.runs, None)?;
    let measurement = head.measurement()?;
    let mut report = head.with_logs(gate::judge_alone(&measurement, &workload.policy));
    report.warnings.push(format!(
        "the workload is new and the base cannot run it, so it was measured but not compared ({})",
        base_problem.message
    ));
    Ok((report, Some(measurement)))
}

struct Interleaved<'a> {
    base: Sampler<'a>,
    head: Sampler<'a>,
    workload: &'a Workload,
}

impl Trial for Interleaved<'_> {
    /// Base, head, head, base and so on, so that a steady drift falls on both alike.
    fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<usize, Problem> {
        while self.head.runs().len() < count && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let pair = self.head.runs().len() + 1;
            let order = if pair % 2 == 1 { [&mut self.base, &mut self.head] } else { [&mut self.head, &mut self.base] };
            for side in order.into_iter().filter(|side| side.runs().len() < pair) {
                side.add_run(count)?;
            }
        }
        Ok(self.head.runs().len())
    }

    fn discard_if_busy(&mut self) -> bool {
        let busy = self.head.discard_if_busy();
        if busy {
            self.base.discard();
        }
        busy
    }

    fn diagnose(&mut self, symbols: &[String]) -> Vec<String> {
        // Built elsewhere, the base has other hashes in its symbols.
        let names: Vec<_> = symbols.iter().map(|symbol| KernelName::of(symbol).qualified).collect();
        let traces = self.base.runs().last().into_iter().flat_map(|run| &run.traces);
        let place = |symbol: &str| {
            let qualified = KernelName::of(symbol).qualified;
            names.iter().position(|name| *name == qualified)
        };
        let mut of_base: Vec<_> =
            traces.filter_map(|trace| Some((place(&trace.symbol)?, trace.symbol.clone()))).collect();
        of_base.sort();
        let of_base: Vec<_> = of_base.into_iter().map(|(_, symbol)| symbol).collect();
        self.head.diagnose(symbols).or_else(|| self.base.diagnose(&of_base)).into_iter().collect()
    }

    fn judge(&self, look: Look) -> Result<Judged, Problem> {
        let (base, head) = (self.base.measurement()?, self.head.measurement()?);
        let mismatch = || {
            Problem::new(
                ProblemKind::NoBaseline,
                format!("the base ran as `{}`, and head as `{}`", base.target, head.target),
            )
        };
        let comparable = if base.target == head.target { Ok(&base) } else { Err(mismatch()) };
        Ok((self.head.with_logs(gate::judge(comparable, &head, &self.workload.policy, look)), Some(head)))
    }
}
