//! `run --against`: builds another revision beside this one, and interleaves their runs on one card.

use anyhow::Result;

use super::copy::RevisionCopy;
use super::interleaved::{Interleaved, check_opened};
use super::looks::{self, Judged};
use super::plan::Request;
use super::sampler::Sampler;
use super::{Job, devices, installs, output};
use crate::git::Revision;
use crate::manifest::{self, Workload};
use crate::model::report::Problem;
use crate::terminal::Progress;
use crate::{gate, interrupt};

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
                if problem.message.contains("was not found") {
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
