//! Keeps commits checked out and built, and compares any two of them.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;

use crate::gate::{Look, symptom};
use crate::git::Revision;
use crate::interrupt;
use crate::job::copy::RevisionCopy;
use crate::job::interleaved::{Interleaved, check_opened};
use crate::job::looks::{self, Judged, Trial};
use crate::job::plan::Request;
use crate::job::sampler::Sampler;
use crate::job::{Job, devices, installs, output};
use crate::manifest::{self, Workload};
use crate::model::bisection::Commit;
use crate::model::report::{Problem, WorkloadReport};
use crate::terminal::Progress;

/// A sound report, or why there is none.
pub type Compared = Result<WorkloadReport, Problem>;

/// Counters are slow to take, so only a comparison whose causes are shown gets them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Times,
    Causes,
}

/// Commits go by their position in `line`.
pub struct Bench<'a> {
    job: &'a Job,
    request: &'a Request<'a>,
    pub line: &'a [Commit],
    pub kernel: Option<&'a str>,
    copies: BTreeMap<usize, RevisionCopy>,
    /// The workload that each copy was last built for: two workloads' builds may write the same file.
    built: BTreeMap<usize, String>,
}

impl<'a> Bench<'a> {
    /// With both ends checked out.
    pub fn new(job: &'a Job, request: &'a Request, line: &'a [Commit], kernel: Option<&'a str>) -> Result<Self> {
        let mut bench = Self { job, request, line, kernel, copies: BTreeMap::new(), built: BTreeMap::new() };
        bench.check_out(0)?;
        bench.check_out(bench.last())?;
        Ok(bench)
    }

    pub fn last(&self) -> usize {
        self.line.len() - 1
    }

    fn check_out(&mut self, position: usize) -> Result<()> {
        if !self.copies.contains_key(&position) {
            let revision = Revision::find(&manifest::folder_of(self.request.manifest)?, &self.line[position].id)?;
            self.copies.insert(position, RevisionCopy::check_out(revision, self.request)?);
        }
        Ok(())
    }

    /// Removes all copies but these and the ends'.
    pub fn keep(&mut self, positions: [usize; 2]) {
        let ends = [0, self.last()];
        self.copies.retain(|position, _| positions.contains(position) || ends.contains(position));
        self.built.retain(|position, _| self.copies.contains_key(position));
    }

    /// Fails only when interrupted.
    pub fn compare(&mut self, workload: &Workload, pair: [usize; 2], depth: Depth) -> Result<Compared> {
        let compared = self.measure(workload, pair, depth);
        interrupt::check()?;
        Ok(compared.and_then(|report| symptom::flaw(&report).cloned().map_or(Ok(report), Err)))
    }

    fn measure(&mut self, workload: &Workload, pair: [usize; 2], depth: Depth) -> Compared {
        for position in pair {
            self.check_out(position).map_err(|error| Problem::not_measured(format!("{error:#}")))?;
        }
        let (out, progress) = (&self.job.out, Progress::new(&workload.name));
        let [base_copy, head_copy] = pair.map(|position| &self.copies[&position]);
        let [base_name, head_name] = pair.map(|position| self.line[position].short());
        let (base_workload, base_border) = base_copy.prepare(workload, out)?;
        let (head_workload, head_border) = head_copy.prepare(workload, out)?;
        let logs = |side: &str| out.join(side).join(format!("{base_name}-{head_name}"));
        let mut base = Sampler::new(&base_workload, &base_copy.checkout, &logs(output::BASE_LOGS), &progress)?
            .into_side(base_name, base_border.inherited_paths());
        let mut head = Sampler::new(&head_workload, &head_copy.checkout, &logs(output::LOGS), &progress)?
            .into_side(head_name, head_border.inherited_paths());

        let sides = [(&base, &base_border, &base_workload), (&head, &head_border, &head_workload)];
        for (index, (side, border, _)) in sides.into_iter().enumerate() {
            if self.built.get(&pair[index]) != Some(&workload.name) {
                let began = installs::mark();
                let (built, opened) = border.watching(|| side.build());
                border.check_build(&opened).and(built)?;
                let (_, other_border, other_workload) = sides[1 - index];
                other_border.check_installs(&other_workload.program, began)?;
                self.built.insert(pair[index], workload.name.clone());
            }
        }

        let _turn = devices::take_turn(workload, &progress)?;
        head.warm_up()?;
        base.warm_up()?;
        for (side, border) in [(&mut base, &base_border), (&mut head, &head_border)] {
            let (ran, opened) = border.watching(|| side.extend_to(1, None));
            ran?;
            check_opened(border, side, &opened)?;
        }
        // Interleaving counts by head's runs, so the base must not start behind.
        if base.runs().is_empty() {
            head.discard();
        }
        let mut trial = Focused { sides: Interleaved { base, head, workload }, kernel: self.kernel, depth };
        let (mut report, _) = looks::settle(&mut trial, &head_workload, &progress)?;
        report.warnings.extend(base_border.warning().or(head_border.warning()));
        Ok(report)
    }
}

/// Runs are added for the sake of the chosen kernel alone.
struct Focused<'a> {
    sides: Interleaved<'a>,
    kernel: Option<&'a str>,
    depth: Depth,
}

impl Trial for Focused<'_> {
    fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<usize, Problem> {
        self.sides.extend_to(count, deadline)
    }

    fn discard_if_busy(&mut self) -> bool {
        self.sides.discard_if_busy()
    }

    fn judge(&self, look: Look) -> Result<Judged, Problem> {
        let (report, measurement) = self.sides.judge(look)?;
        Ok((self.kernel.into_iter().fold(report, symptom::focused), measurement))
    }

    fn diagnose(&mut self, symbols: &[String]) -> Option<String> {
        if self.depth == Depth::Causes { self.sides.diagnose(symbols) } else { None }
    }
}
