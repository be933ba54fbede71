//! A bisection, as it goes and as it ends.

use super::lines::{self, Line};
use super::terminal::render_problem;
use crate::escape::{for_log, one_line};
use crate::model::bisection::{Commit, Narrowed};
use crate::model::report::{Outcome, WorkloadReport};
use crate::words;

const MAX_LINES: usize = 10;
/// Noise alone seldom takes a lone culprit's share of the change below this.
const NEARLY_ALL: f64 = 0.8;

fn block(title: &str, details: impl IntoIterator<Item = String>) -> String {
    let details = details.into_iter().map(|detail| for_log(&format!("  {}", one_line(&detail))));
    for_log(&one_line(title)) + &details.collect::<String>()
}

fn first_few(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    let more = lines.len().saturating_sub(MAX_LINES);
    lines.truncate(MAX_LINES);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}

pub fn render_ends(ends: &WorkloadReport, line: &[Commit], differ: bool) -> String {
    let result = match ends.verdict {
        _ if differ => format!("the bad end is slower; {} to search", words::count(line.len() - 1, "commit")),
        Outcome::Inconclusive => "the ends do not differ clearly; more `--runs` may settle it".to_owned(),
        _ => "the ends do not differ by a regression, so there is nothing to bisect".to_owned(),
    };
    let shown = lines::of(ends).filter(|line| if differ { line.is_notable() } else { line.row.gated });
    let warnings = ends.warnings.iter().map(|warning| format!("warning: {warning}"));
    let details = first_few(shown.map(|line| line.sentence())).into_iter().chain(warnings);
    block(&format!("Workload {}: {result}", ends.name), details)
}

pub fn render_candidate(commit: &Commit, account: &str) -> String {
    for_log(&one_line(&format!("  {} {account}", commit.short())))
}

pub fn render(narrowed: &Narrowed) -> String {
    let Narrowed { row, last_good, suspects, .. } = narrowed;
    let named = |commit: &Commit| format!("{} {}", commit.id, commit.subject);
    let (title, mut details) = match (narrowed.culprit(), suspects.len()) {
        (Some(culprit), _) => (format!("First bad commit: {}", named(culprit)), Vec::new()),
        (None, 1) => {
            (format!("Not confirmed: the search for `{row}` ends at this commit"), suspects.iter().map(named).collect())
        }
        (None, count) => {
            let last = suspects.last().unwrap_or(last_good);
            let range = format!("{}..{}", last_good.short(), last.short());
            let title = format!("Not narrowed further than {range}: the first bad commit is one of these {count}");
            (title, first_few(suspects.iter().map(named)))
        }
    };
    details.push(format!("against the last good commit, {} {}:", last_good.short(), last_good.subject));
    let workload = match narrowed.step {
        Ok(workload) => workload,
        Err(problem) => return block(&title, details) + &render_problem(problem),
    };
    let lines =
        narrowed.rows.iter().flat_map(|row| row.deciding().into_iter().map(|finding| Line { workload, row, finding }));
    details.extend(first_few(lines.map(|line| line.with_cause())));
    details.extend(match narrowed.share {
        None => {
            Some("note: this shows no clear change, so noise or a slow creep led here; try more `--runs`".to_owned())
        }
        Some(share) => (share < NEARLY_ALL).then(|| {
            format!("note: this accounts for only {:.0}% of the change in `{row}` between the ends", share * 100.0)
        }),
    });
    details.extend(narrowed.culprit().filter(|culprit| culprit.is_merge).map(|merge| {
        let id = merge.short();
        format!("note: it is a merge; search its branch with `--good $(git merge-base {id}^1 {id}^2) --bad {id}^2`")
    }));
    details.extend(workload.warnings.iter().map(|warning| format!("warning: {warning}")));
    details.extend(workload.notes.iter().map(|note| format!("note: {note}")));
    block(&title, details)
}
