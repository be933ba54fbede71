//! What changed between base and head that can account for the lost time, the likeliest first.

use std::collections::BTreeMap;

use super::change::{Change, Rule, rules};
use super::types::Cause;
use super::view::View;
use super::{gpu, npu};
use crate::gate::{Row, Verdict};
use crate::metric::{self, *};
use crate::words::{self, number};

/// Nearly every mistake adds instructions, so this is named only where nothing else is.
const MORE_WORK: [Rule; 1] = rules! { more_work: "more work", "check the input size and the loop counts"; };

pub fn of_kernel(row: &Row, verdict: Verdict, clocks: [Option<f64>; 2]) -> Vec<Cause> {
    // Where only one launch configuration moved, its change is the one to account for.
    let finding = row.findings.iter().find(|finding| finding.metric == DURATION && finding.verdict == verdict);
    let Some((base, head)) = finding.and_then(|finding| finding.values.base.zip(finding.values.head)) else {
        return Vec::new();
    };
    between([View::base(row), View::head(row)], [base, head], clocks)
}

/// Explains a change of one kernel that was found elsewhere, such as in the history.
pub fn of_metrics(metrics: &BTreeMap<String, Pair>, clocks_hz: [Option<f64>; 2]) -> Vec<Cause> {
    let sides = [false, true].map(|is_head| View { metrics, is_head });
    match sides.map(|side| side.get(DURATION)) {
        [Some(base), Some(head)] => between(sides, [base, head], clocks_hz),
        _ => Vec::new(),
    }
}

/// Each pair has the base first.
fn between(mut sides: [View; 2], mut times: [f64; 2], mut clocks: [Option<f64>; 2]) -> Vec<Cause> {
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

/// Explains a group or the total. Its members carry their own causes.
pub fn of_sum(row: &Row, new_kernels: usize) -> Vec<Cause> {
    let is_slower = row.time_verdict() == Some(Verdict::Regressed);
    Vec::from_iter(if is_slower { more_launches(row, new_kernels) } else { longer_waits(row) })
}

fn both(row: &Row, name: &str) -> Option<(f64, f64)> {
    View::base(row).get(name).zip(View::head(row).get(name))
}

fn more_launches(row: &Row, new_kernels: usize) -> Option<Cause> {
    let (base, head) = both(row, LAUNCHES).filter(|(base, head)| head > base)?;
    let mut evidence = format!("launches {} to {}", number(base), number(head));
    if new_kernels > 0 {
        evidence += &format!(", with {}", words::count(new_kernels, "new kernel"));
    }
    Some(cause("more_work", "more work", evidence, "check the loop counts, and what launches the added kernels"))
}

fn longer_waits(row: &Row) -> Option<Cause> {
    let mut regressed = row.findings.iter().filter(|finding| finding.verdict == Verdict::Regressed);
    if !regressed.any(|finding| lookup(&finding.metric).scope == Scope::Workload) {
        return None;
    }
    let span = both(row, SPAN).filter(|(base, head)| head > base)?;
    let idle = both(row, IDLE_SHARE)?;
    let shown = |name, (base, head)| format!("{} to {}", metric::format(name, base), metric::format(name, head));
    let evidence =
        format!("span {} and idle share {}, with kernels no slower", shown(SPAN, span), shown(IDLE_SHARE, idle));
    let advice = "look for an added sync or copy, a lost graph or lost overlap";
    Some(cause("host_bound", "waiting for the host", evidence, advice))
}

fn more_work(change: &Change) -> Option<String> {
    let (what, amounts) = match change.metric(INSTRUCTIONS) {
        Some(instructions) => ("instructions", instructions),
        None => ("threads", change.both(|side| side.threads())?),
    };
    // A launch's fixed cost lets the work grow somewhat faster than the time.
    if !(0.6..=2.0).contains(&change.part(amounts.1 / amounts.0)) {
        return None;
    }
    Some(format!("{what} {}, at much the same rate", change.shown(amounts, number)))
}

fn cause(code: &str, title: &str, evidence: String, advice: &str) -> Cause {
    Cause { code: code.to_owned(), title: title.to_owned(), evidence, advice: Some(advice.to_owned()) }
}
