//! How long the device worked and waited after warm-up.
//!
//! The wait before a kernel's first launch is loading and compiling, so it never counts.

use std::collections::BTreeMap;

use super::launches::picked;
use crate::kernel::Kind;
use crate::metric;
use crate::model::run::Run;
use crate::model::selection::LaunchSelection;
use crate::model::series::{PerRun, rounded};

#[derive(Clone, Copy)]
struct Event {
    start: f64,
    end: f64,
    role: Role,
    trace: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A first launch, a warm-up launch or one that the selection leaves out.
    Cold,
    Warm,
    Transfer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct BusyAndIdle {
    busy: f64,
    idle: f64,
}

pub fn reduce(runs: &[Run], selection: LaunchSelection) -> BTreeMap<String, PerRun> {
    let spans: Vec<_> = runs.iter().map(|run| longest_span(run, selection)).collect();
    if spans.iter().all(Option::is_none) {
        return BTreeMap::new();
    }
    let column = |value: fn(BusyAndIdle) -> f64| spans.iter().map(|span| span.map(value).map(rounded)).collect();
    BTreeMap::from([
        (metric::SPAN.to_owned(), column(|span| span.busy + span.idle)),
        (metric::IDLE_SHARE.to_owned(), column(|span| span.idle / (span.busy + span.idle))),
    ])
}

/// The slowest of several processes or devices sets the pace.
fn longest_span(run: &Run, selection: LaunchSelection) -> Option<BusyAndIdle> {
    let clocked = || run.traces.iter().flat_map(|trace| &trace.launches).filter(|launch| launch.start_ns > 0);
    let origin = clocked().map(|launch| launch.start_ns).min()?;
    let mut contexts = BTreeMap::<u32, Vec<Event>>::new();
    for (index, trace) in run.traces.iter().enumerate().filter(|(_, trace)| trace.kind != Kind::Reported) {
        let mut roles =
            vec![if trace.kind == Kind::Transfer { Role::Transfer } else { Role::Cold }; trace.launches.len()];
        if trace.kind == Kind::Kernel {
            for at in picked(trace, |count| selection.timed(count).start.max(1)..selection.timed(count).end) {
                roles[at] = Role::Warm;
            }
        }
        for (launch, role) in trace.launches.iter().zip(roles) {
            let start = launch.start_ns.saturating_sub(origin) as f64;
            contexts.entry(launch.context).or_default().push(Event {
                start,
                end: start + launch.duration_ns,
                role,
                trace: index,
            });
        }
    }
    let length = |span: &BusyAndIdle| span.busy + span.idle;
    contexts.into_values().map(span).filter(|span| length(span) > 0.0).max_by(|a, b| length(a).total_cmp(&length(b)))
}

fn span(mut events: Vec<Event>) -> BusyAndIdle {
    events.sort_by(|a, b| a.start.total_cmp(&b.start));
    let steady_from = end_of_first_pass(&events);
    // Transfers and waits are held back until the next kernel shows whether they belong to warm-up.
    let (mut total, mut pending) = (BusyAndIdle::default(), BusyAndIdle::default());
    let mut covered_until = events.first().map_or(0.0, |event| event.start);
    for (position, event) in events.iter().enumerate() {
        pending.idle += (event.start - covered_until).max(0.0);
        pending.busy += (event.end - covered_until.max(event.start)).max(0.0);
        covered_until = covered_until.max(event.end);
        if event.role == Role::Warm && position >= steady_from {
            total = BusyAndIdle { busy: total.busy + pending.busy, idle: total.idle + pending.idle };
        }
        if event.role != Role::Transfer {
            pending = BusyAndIdle::default();
        }
    }
    total
}

/// A loop's first pass is cold as a whole, though it repeats some kernels. It ends with the last cold
/// launch in the first half of the run after which an earlier kernel comes round again.
fn end_of_first_pass(events: &[Event]) -> usize {
    let kernels = || events.iter().enumerate().filter(|(_, event)| event.role != Role::Transfer);
    let last_launch: BTreeMap<_, _> = kernels().map(|(position, event)| (event.trace, position)).collect();
    let (mut end, mut latest_return) = (0, 0);
    for (position, event) in kernels().take(kernels().count() / 2) {
        if event.role == Role::Cold && latest_return > position {
            end = position + 1;
        }
        latest_return = latest_return.max(last_launch[&event.trace]);
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::{Launch, LaunchConfig};

    /// Each launch is a name, the wait before it and its duration.
    fn span_of(launches: &[(&str, u64, u64)]) -> Option<BusyAndIdle> {
        let (mut run, mut clock) = (Run::new("cuda"), 1);
        for &(name, wait, duration) in launches {
            let trace = run.trace_index(name, if name == "copy" { Kind::Transfer } else { Kind::Kernel });
            let launch = Launch { start_ns: clock + wait, duration_ns: duration as f64, ..Launch::default() };
            run.push(trace, LaunchConfig::default(), launch);
            clock += wait + duration;
        }
        longest_span(&run, LaunchSelection { warmup_launches: 1, ..Default::default() })
    }

    #[test]
    fn the_first_pass_of_a_loop_is_left_out() {
        let cold = [("a", 900, 10), ("a", 700, 10), ("b", 5000, 20)];
        let step = [("a", 1, 10), ("a", 2, 10), ("copy", 3, 5), ("b", 4, 20)];
        assert_eq!(span_of(&[&cold[..], &step, &step].concat()), Some(BusyAndIdle { busy: 90.0, idle: 20.0 }));
    }

    #[test]
    fn set_up_between_kernels_that_run_in_turn_is_left_out() {
        let turn = |name| [("copy", 800, 50), (name, 900, 15), (name, 1, 10), (name, 1, 10)];
        assert_eq!(span_of(&[turn("a"), turn("b"), turn("c")].concat()), Some(BusyAndIdle { busy: 60.0, idle: 6.0 }));
    }

    #[test]
    fn kernels_that_run_once_have_no_timeline() {
        assert_eq!(span_of(&[("a", 1, 10), ("b", 1, 10)]), None);
    }
}
