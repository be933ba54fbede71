//! Why `step`, `memory` or `setup` grew, or the device waits longer.

use super::types::Cause;
use super::view::both;
use crate::gate::{Judgement, Row, Verdict};
use crate::kernel::{Activity, Kind};
use crate::metric::{self, IDLE_SHARE, LAUNCH_CALLS, LAUNCHES, SPAN, STEP, SYNCS, Scope};
use crate::words::{self, number};

pub fn of_built_in(row: &Row, judgement: &Judgement) -> Option<Cause> {
    let finding = row.findings.first().filter(|finding| finding.verdict == Verdict::Regressed)?;
    let added = format!("{} more", metric::format(&finding.metric, finding.values.head? - finding.values.base?));
    match row.key.kind {
        Kind::Step => lost_graph(row, judgement).or_else(|| added_syncs(row)).or_else(|| host_time(row, judgement)),
        Kind::Memory => Some(Cause::new(
            "more_memory",
            "more memory held",
            format!("{added} at the peak"),
            "look for tensors that outlive their step, a larger intermediate or a wider type",
        )),
        _ => Some(Cause::new(
            "longer_setup",
            "more one-off work",
            format!("{added} outside the repeated work"),
            "look for more autotuning, more initialisation or a longer first launch",
        )),
    }
}

fn lost_graph(step: &Row, judgement: &Judgement) -> Option<Cause> {
    let (base, head) = both(step, LAUNCH_CALLS).filter(|_| judgement.has_lost_graph)?;
    Some(Cause::new(
        "lost_graph",
        "a lost CUDA graph",
        format!("launch calls a step {} to {}", number(base), number(head)),
        "look for what keeps the step from being captured: a changing shape, a tensor on the host or a mutated input",
    ))
}

fn added_syncs(step: &Row) -> Option<Cause> {
    let (base, head) = both(step, SYNCS).filter(|(base, head)| head > base)?;
    Some(Cause::new(
        "added_syncs",
        "the host waits for the device more often",
        format!("syncs a step {} to {}", number(base), number(head)),
        "look for an added `.item()`, `.cpu()`, `print` or synchronize, and the host's work after it",
    ))
}

/// A step that its kernels explain needs no cause of its own.
fn host_time(step: &Row, judgement: &Judgement) -> Option<Cause> {
    let is_slower = |row: &Row| row.time_verdict() == Some(Verdict::Regressed);
    // The total leaves out the collectives and the copies that wait.
    if judgement.gated_rows().any(|row| Activity::of(&row.key).waits() && is_slower(row)) {
        return None;
    }
    let total = judgement.total().filter(|total| !is_slower(total))?;
    let ((base, head), launches, rounds) = (both(step, STEP)?, both(total, LAUNCHES)?, judgement.rounds.unwrap_or(1.0));
    let [before, now] = [base * rounds / launches.0, head * rounds / launches.1].map(words::duration);
    Some(Cause::new(
        "host_bound",
        "more host time a launch",
        format!("a launch every {before} to every {now}, with kernels no slower"),
        "look for added work on the host, an allocation, a recompilation, a slower framework, or streams that no longer overlap",
    ))
}

pub fn longer_waits(row: &Row) -> Option<Cause> {
    let mut regressed = row.findings.iter().filter(|finding| finding.verdict == Verdict::Regressed);
    if !regressed.any(|finding| metric::lookup(&finding.metric).scope == Scope::Workload(Kind::Total)) {
        return None;
    }
    let span = both(row, SPAN).filter(|(base, head)| head > base)?;
    let idle = both(row, IDLE_SHARE)?;
    let shown = |name, (base, head)| format!("{} to {}", metric::format(name, base), metric::format(name, head));
    let evidence =
        format!("span {} and idle share {}, with kernels no slower", shown(SPAN, span), shown(IDLE_SHARE, idle));
    let advice = "look for an added sync or copy, a lost graph or lost overlap";
    Some(Cause::new("host_bound", "waiting for the host", evidence, advice))
}
