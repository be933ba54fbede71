//! What changed between base and head that can account for the lost time, the likeliest first.

use super::change::{Change, Rule, rules};
use super::view::View;
use super::{gpu, npu};
use crate::metric::*;
use crate::model::diagnosis::Cause;
use crate::model::report::{Row, Verdict};
use crate::words::{self, number};

/// Nearly every mistake adds instructions, so this is named only where nothing else is.
const MORE_WORK: [Rule; 1] = rules! { more_work: "more work", "check the input size and the loop counts"; };

pub fn of_kernel(row: &Row, verdict: Verdict, clocks: [Option<f64>; 2]) -> Vec<Cause> {
    // Where only one size moved, its change is the one to account for.
    let finding = row.findings.iter().find(|finding| finding.metric == DURATION && finding.verdict == verdict);
    let Some((base, head)) = finding.and_then(|finding| finding.base.zip(finding.head)) else { return Vec::new() };
    between([View::base(row), View::head(row)], [base, head], clocks)
}

/// Each pair has base first.
pub fn between(mut sides: [View; 2], mut times: [f64; 2], mut clocks: [Option<f64>; 2]) -> Vec<Cause> {
    if times[1] < times[0] {
        sides.reverse();
        times.reverse();
        clocks.reverse();
    }
    let [fast, slow] = sides;
    ranked(&Change { fast, slow, slowdown: times[1] / times[0], clocks_hz: clocks[0].zip(clocks[1]) })
}

pub fn ranked(change: &Change) -> Vec<Cause> {
    let apply = |rule: &Rule| {
        let found = cause(rule.code, rule.title, (rule.test)(change)?, rule.advice);
        Some(if change.slow.is_head {
            found
        } else {
            Cause { title: format!("the base had {}", rule.title), advice: None, ..found }
        })
    };
    let rules: &[Rule] = if npu::is_npu(change.slow) { &npu::RULES } else { &gpu::RULES };
    let causes: Vec<_> = rules.iter().filter_map(apply).take(3).collect();
    if causes.is_empty() { MORE_WORK.iter().filter_map(apply).collect() } else { causes }
}

/// A group or the total, whose members carry their own causes.
pub fn of_sum(row: &Row, new_kernels: usize) -> Vec<Cause> {
    let both = |name| View::base(row).get(name).zip(View::head(row).get(name));
    let slower = row.time_verdict() == Some(Verdict::Regressed);
    let added = both(LAUNCHES).filter(|(base, head)| slower && head > base).map(|(base, head)| {
        let new =
            if new_kernels > 0 { format!(", with {}", words::count(new_kernels, "new kernel")) } else { String::new() };
        cause(
            "more_work",
            "more work",
            format!("launches {} to {}{new}", number(base), number(head)),
            "check the loop counts, and what launches the added kernels",
        )
    });
    let timeline_grew = row
        .findings
        .iter()
        .any(|finding| lookup(&finding.metric).scope == Scope::Workload && finding.verdict == Verdict::Regressed);
    let waits = both(SPAN)
        .zip(both(IDLE_SHARE))
        .filter(|((base, head), _)| timeline_grew && !slower && head > base)
        .map(|(span, idle)| {
            let shown = |name, (base, head)| {
                format!("{} to {}", crate::metric::format(name, base), crate::metric::format(name, head))
            };
            let evidence = format!(
                "span {} and idle share {}, with kernels no slower",
                shown(SPAN, span),
                shown(IDLE_SHARE, idle)
            );
            cause(
                "host_bound",
                "waiting for the host",
                evidence,
                "look for an added sync or copy, a lost graph or lost overlap",
            )
        });
    added.into_iter().chain(waits).collect()
}

fn more_work(change: &Change) -> Option<String> {
    let (what, amounts) = change
        .metric(INSTRUCTIONS)
        .map(|counts| ("instructions", counts))
        .or(change.both(|side| side.threads()).map(|counts| ("threads", counts)))?;
    // A launch's fixed cost lets the work grow somewhat faster than the time.
    (0.6..=2.0)
        .contains(&change.part(amounts.1 / amounts.0))
        .then(|| format!("{what} {}, at much the same rate", change.shown(amounts, number)))
}

fn cause(code: &str, title: &str, evidence: String, advice: &str) -> Cause {
    Cause { code: code.to_owned(), title: title.to_owned(), evidence, advice: Some(advice.to_owned()) }
}
