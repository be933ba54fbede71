//! `bisect`: finds the commit at which each workload got slower.

mod bench;
mod search;

use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::{Result, bail};

use self::bench::{Bench, Compared, Depth};
use self::search::{Mark, Search};
use super::plan::Request;
use super::{Job, show_problem, unskipped};
use crate::gate::symptom::{self, Symptom};
use crate::git::Revision;
use crate::manifest::{self, Workload};
use crate::model::bisection::{Commit, Narrowed};
use crate::model::report::{Outcome, WorkloadReport};
use crate::report::bisection;
use crate::{terminal, words};

/// The commits from `good` to `bad`.
pub fn line(request: &Request, good: &str, bad: &str) -> Result<Vec<Commit>> {
    let folder = manifest::folder_of(request.manifest)?;
    Revision::find(&folder, good)?.line_to(&Revision::find(&folder, bad)?)
}

pub fn bisect(
    job: &Job,
    request: &Request,
    workloads: &[Workload],
    line: &[Commit],
    kernel: Option<&str>,
) -> Result<Outcome> {
    let workloads = unskipped(workloads)?;
    let mut bench = Bench::new(job, request, line, kernel)?;
    let (mut outcomes, mut others, mut has_kernel) = (Vec::new(), Vec::new(), false);
    for workload in workloads {
        let ends = match bench.compare(workload, [0, bench.last()], Depth::Times)? {
            Ok(ends) => ends,
            Err(problem) => {
                show_problem(&workload.name, &problem);
                outcomes.push(problem.kind.outcome());
                continue;
            }
        };
        if kernel.is_some_and(|kernel| !ends.rows().any(|row| symptom::is_named(row, kernel))) {
            others.extend(ends.rows().map(|row| row.name.clone()));
            continue;
        }
        has_kernel = true;
        let symptoms = Symptom::all(&ends);
        terminal::show(&bisection::render_ends(&ends, line, !symptoms.is_empty()));
        if !symptoms.is_empty() {
            outcomes.push(follow(&mut bench, workload, symptoms)?);
        }
    }
    if let Some(kernel) = kernel.filter(|_| !has_kernel && outcomes.is_empty()) {
        bail!("neither end has a kernel `{kernel}`. Kernels seen: {}", words::list(others, 40));
    }
    Ok(outcomes.into_iter().max().unwrap_or(Outcome::Inconclusive))
}

/// Searches for the first symptom, then for any that the commits found so far do not account for.
fn follow(bench: &mut Bench, workload: &Workload, symptoms: Vec<Symptom>) -> Result<Outcome> {
    let mut open: Vec<_> = symptoms.into_iter().map(|symptom| (symptom, 0.0)).collect();
    let (mut candidates, mut steps, mut outcome) = (BTreeMap::new(), BTreeMap::new(), Outcome::Pass);
    while !open.is_empty() {
        let (symptom, _) = open.remove(0);
        let [good, bad] = narrow(bench, workload, &symptom, &mut candidates)?;
        let is_new = !steps.contains_key(&[good, bad]);
        let step = match steps.entry([good, bad]) {
            Entry::Occupied(known) => &*known.into_mut(),
            Entry::Vacant(place) => place.insert(bench.compare(workload, [good, bad], Depth::Causes)?),
        };
        let report = step.as_ref().ok();
        let share = |symptom: &Symptom| Some(symptom.share_in(report?).filter(|share| share.is_clear())?.estimate);
        let mut rows = Vec::from_iter(report.and_then(|report| symptom.row_in(report)));
        for (other, explained) in open.iter_mut().filter(|_| is_new) {
            *explained += share(other).unwrap_or(0.0);
            rows.extend(report.and_then(|report| other.row_in(report)).filter(|_| *explained > symptom::MOST));
        }
        open.retain(|(_, explained)| *explained <= symptom::MOST);
        let narrowed = Narrowed {
            row: &symptom.row.name,
            last_good: &bench.line[good],
            suspects: &bench.line[good + 1..=bad],
            step,
            rows,
            share: share(&symptom),
        };
        terminal::show(&bisection::render(&narrowed));
        if narrowed.culprit().is_none() {
            outcome = Outcome::Inconclusive;
        }
    }
    Ok(outcome)
}

/// The last good position and the first bad one. `candidates` keeps each comparison with the good end.
fn narrow(
    bench: &mut Bench,
    workload: &Workload,
    symptom: &Symptom,
    candidates: &mut BTreeMap<usize, Compared>,
) -> Result<[usize; 2]> {
    let mut search = Search::up_to(bench.last());
    while let Some(position) = search.next() {
        let compared = match candidates.entry(position) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(bench.compare(workload, [0, position], Depth::Times)?),
        };
        let (mark, account) = match compared {
            Ok(report) => judge(symptom, report),
            Err(problem) => (Mark::Skipped, format!("skipped: {}", problem.message)),
        };
        terminal::show(&bisection::render_candidate(&bench.line[position], &account));
        search.mark(position, mark);
        bench.keep([search.good, search.bad]);
    }
    Ok([search.good, search.bad])
}

fn judge(symptom: &Symptom, report: &WorkloadReport) -> (Mark, String) {
    let name = &symptom.row.name;
    let Some(share) = symptom.share_in(report) else {
        return (Mark::Skipped, format!("skipped: `{name}` cannot be compared there"));
    };
    let (mark, word) = match share.is_most() {
        Some(true) => (Mark::Bad, "bad"),
        Some(false) => (Mark::Good, "good"),
        None => (Mark::Skipped, "skipped as inconclusive"),
    };
    (mark, format!("{word}: {:.0}% of the change in `{name}`", share.estimate.max(0.0) * 100.0))
}
