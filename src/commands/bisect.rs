//! `bisect`: finds the commit at which each workload got slower.

use anyhow::{Result, bail};

use super::show;
use super::workspace::Settings;
use crate::bisect::{self, Regression, RevisionCache};
use crate::gate::{Focus, Outcome};
use crate::report::bisection;
use crate::{terminal, words};

/// With `kernel`, only the row of that name is judged.
pub fn bisect(settings: &Settings, good: &str, bad: &str, kernel: Option<&str>) -> Result<Outcome> {
    let source = &settings.source;
    let workloads = settings.chosen_workloads()?;
    let commits = source.revision(good)?.line_to(&source.revision(bad)?)?;
    let workspace = settings.open_workspace()?;
    let workloads = show::unskipped(&workloads)?;
    let focus = kernel.map(Focus::new);
    let mut cache = RevisionCache::new(&workspace, source, &commits)?;

    let mut outcomes = Vec::new();
    let mut other_rows = Vec::new();
    let mut has_kernel = false;
    for workload in workloads {
        let ends = cache.compare_ends(workload, focus.as_ref())?;
        if let Some(problem) = bisection::problem(&ends) {
            show::problem(&workload.name, &problem);
            outcomes.push(problem.kind.outcome());
            continue;
        }
        let judgement = &ends.0.judgement;
        let chosen = focus.as_ref().map(|focus| bisect::named_rows(&judgement.rows, focus)).unwrap_or_default();
        if focus.is_some() && chosen.is_empty() {
            other_rows.extend(judgement.rows.iter().map(|row| row.name.clone()));
            continue;
        }
        has_kernel = true;
        let regressions = Regression::all(judgement, &chosen);
        terminal::show(&bisection::render_ends(&ends, &commits, &regressions));
        if !regressions.is_empty() {
            let on_event = |event: bisect::Event| terminal::show(&bisection::render_event(&event));
            outcomes.push(bisect::follow(&mut cache, workload, regressions, focus.is_some(), &on_event)?);
        }
    }
    if let Some(kernel) = kernel
        && !has_kernel
        && outcomes.is_empty()
    {
        bail!("neither end has a kernel `{kernel}`. Kernels seen: {}", words::list(other_rows, 40));
    }
    Ok(outcomes.into_iter().max().unwrap_or(Outcome::Inconclusive))
}
