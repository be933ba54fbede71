//! What changed between base and head that can account for the lost time, the likeliest first.

use std::collections::BTreeMap;

use super::change::{Change, Rule, rules};
use super::types::Cause;
use super::view::View;
use super::{gpu, npu};
use crate::gate::{Row, Verdict};
use crate::kernel::Kind;
use crate::metric::{self, *};
use crate::words::{self, number};

/// Nearly every mistake adds instructions, so this is named only where nothing else is.
const MORE_WORK: [Rule; 1] = rules! { more_work: "more work", "check the input size and the loop counts"; };

pub fn of_kernel(row: &Row, verdict: Verdict, clocks: [Option<f64>; 2]) -> Vec<Cause> {
    // Where only one launch configuration moved, its change is the one to account for.
    let finding = row.findings.iter().find(|finding| finding.metric == DURATION && finding.verdict == verdict);
    let mut causes = Vec::new();
    if let Some((base, head)) = finding.and_then(|finding| finding.values.base.zip(finding.values.head)) {
        causes = between([View::base(row), View::head(row)], [base, head], clocks);
    }
    if row.findings.iter().any(|finding| finding.metric == TIME && finding.verdict == Verdict::Regressed) {
        causes.extend(more_launches(row, 0));
    }
    causes
}

/// Explains a replacement by its longest kernel of each side, and by its launches.
pub fn of_replacement(row: &Row, rows: &[Row], clocks: [Option<f64>; 2]) -> Vec<Cause> {
    let mut causes = Vec::new();
    if let [Some(base), Some(head)] = row.longest_parts(rows)
        && let Some(times) = View::base(base).get(DURATION).zip(View::head(head).get(DURATION))
        && (times.1 > times.0) == (row.time_verdict() == Some(Verdict::Regressed))
    {
        causes = between([View::base(base), View::head(head)], times.into(), clocks);
    }
    if row.time_verdict() == Some(Verdict::Regressed) {
        causes.extend(more_launches(row, 0));
    }
    causes
}

/// Explains `step`, `memory` or `setup`. A step that its kernels explain needs no cause of its own.
pub fn of_built_in(row: &Row, kernels_regressed: bool) -> Option<Cause> {
    let finding = row.findings.first().filter(|finding| finding.verdict == Verdict::Regressed)?;
    let added = format!("{} more", metric::format(&finding.metric, finding.values.head? - finding.values.base?));
    match (row.key.kind, both(row, SYNCS).filter(|(base, head)| head > base)) {
        (Kind::Step, Some((base, head))) => Some(cause(
            "added_syncs",
            "the host waits for the device more often",
            format!("syncs a step {} to {}", number(base), number(head)),
            "look for an added `.item()`, `.cpu()`, `print` or synchronize, and the host's work after it",
        )),
        (Kind::Step, None) if kernels_regressed => None,
        (Kind::Step, None) => Some(cause(
            "host_bound",
            "waiting for the host",
            format!("{added} a step, with kernels no slower"),
            "look for added work on the host, a recompilation or a lost graph",
        )),
        (Kind::Memory, _) => Some(cause(
            "more_memory",
            "more memory held",
            format!("{added} at the peak"),
            "look for tensors that outlive their step, a larger intermediate or a wider type",
        )),
        _ => Some(cause(
            "longer_setup",
            "more one-off work",
            format!("{added} outside the repeated work"),
            "look for more autotuning, more initialisation or a longer first launch",
        )),
    }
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

fn both(row: &Row, name: &str) -> Option<(f64, f64)> {
    View::base(row).get(name).zip(View::head(row).get(name))
}

/// This alone explains a group or the total, whose members carry their own causes.
pub fn more_launches(row: &Row, new_kernels: usize) -> Option<Cause> {
    let (base, head) = both(row, LAUNCHES).filter(|(base, head)| head > base)?;
    let mut evidence = format!("launches {} to {}", number(base), number(head));
    if new_kernels > 0 {
        evidence += &format!(", with {}", words::count(new_kernels, "new kernel"));
    }
    Some(cause("more_work", "more work", evidence, "check the loop counts, and what launches the added kernels"))
}

pub fn longer_waits(row: &Row) -> Option<Cause> {
    let mut regressed = row.findings.iter().filter(|finding| finding.verdict == Verdict::Regressed);
    if !regressed.any(|finding| lookup(&finding.metric).scope == Scope::Workload(Kind::Total)) {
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
