//! `run --against`: builds another revision beside this one, and interleaves their runs on one card.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;

use super::copy::RevisionCopy;
use super::isolation::{self, Border};
use super::looks::{self, Judged, Trial};
use super::plan::Request;
use super::sampler::Sampler;
use super::{Job, devices, installs, output};
use crate::gate::{self, Look};
use crate::git::Revision;
use crate::interrupt;
use crate::manifest::{self, Workload};
use crate::model::kernel_name::KernelName;
use crate::model::report::{Problem, ProblemKind};
use crate::terminal::Progress;

/// The merge base.
pub struct BaseTree(RevisionCopy);

impl BaseTree {
    pub fn check_out(name: &str, request: &Request) -> Result<Self> {
        let revision = Revision::find(&manifest::folder_of(request.manifest)?, name)?.merge_base()?;
        RevisionCopy::check_out(revision, request).map(Self)
    }

    pub fn judge(&self, job: &Job, workload: &Workload, progress: &Progress) -> Result<Judged, Problem> {
        let Self(copy) = self;
        let (base_workload, border) = copy.prepare(workload, &job.out)?;

        let logs = job.out.join(output::BASE_LOGS);
        let mut base =
            Sampler::new(&base_workload, &copy.checkout, &logs, progress)?.into_side("base", border.inherited_paths());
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
            Err(problem) if copy.own(workload).is_none() && interrupt::received().is_none() => {
                return alone(head, workload, &problem);
            }
            Err(mut problem) => {
                if problem.message.contains("not found") {
                    problem.message +=
                        ". The base has only what git tracks, on `PATH` too: list ignored tools and data in `shared`";
                }
                return Err(problem);
            }
        };
        check_opened(&border, &mut base, &opened)?;
        let (mut report, measurement) = looks::settle(&mut Interleaved { base, head, workload }, workload, progress)?;
        report.warnings.extend(border.warning());
        if copy.checkout.commit == job.checkout.commit && !job.checkout.dirty {
            report.warnings.push(format!(
                "HEAD is the merge base with `{}` and has no local changes, so both sides are the same code",
                copy.revision.name
            ));
        }
        Ok((report, measurement))
    }
}

/// Refuses a side whose runs use the working tree. If its first run `opened` anything there, its runs are forgotten.
pub(super) fn check_opened(border: &Border, side: &mut Sampler, opened: &BTreeSet<PathBuf>) -> Result<(), Problem> {
    if !opened.is_empty() {
        // An editor or an indexer may have opened them, but would not do so again on cue.
        let (ran, again) = border.watching(|| side.extend_to(2, None));
        isolation::check_runs(opened, &again)?;
        ran?;
        side.discard();
    }
    Ok(())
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

pub(super) struct Interleaved<'a> {
    pub base: Sampler<'a>,
    pub head: Sampler<'a>,
    pub workload: &'a Workload,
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
