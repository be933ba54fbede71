//! Turns what the stand-in runtime saw into the run that the tracer would give on a device.

use perfgate_cudart::{MEMORY_BYTES, Trace, Transfer, Work};
use perfgate_tracer::layout;

use crate::backends::sim::model::set_counters;
use crate::kernel::Kind;
use crate::model::origin::Origins;
use crate::model::run::{ContextFacts, Launch, LaunchConfig, Run};
use crate::model::target::TRACED;

pub fn as_run(traces: &[Trace], mut run: Run) -> Run {
    run.modes.insert(TRACED.0.to_owned(), TRACED.1.to_owned());
    run.has_call_ids = true;
    let mut working: Vec<_> = traces.iter().filter(|trace| !trace.activities.is_empty()).collect();
    // Processes that run side by side connect in any order.
    working
        .sort_by_cached_key(|trace| trace.activities.iter().map(|own| own.duration_ns.to_bits()).collect::<Vec<_>>());
    run.processes = Some(working.len());
    for (trace, context) in working.into_iter().zip(1..) {
        add_process(&mut run, trace, context);
    }
    run.sort_by_start();
    run
}

fn add_process(run: &mut Run, trace: &Trace, context: u32) {
    let facts = ContextFacts {
        syncs: Some(trace.syncs.clone()),
        marked: trace.marked.clone(),
        peak_memory_bytes: Some(trace.peak_memory_bytes as f64),
        card_memory_bytes: Some(MEMORY_BYTES as f64),
        ..ContextFacts::default()
    };
    run.contexts.insert(context, facts);
    let ranges: Vec<_> = trace.ranges.iter().map(|path| range_id(path, run.origins_mut())).collect();
    for activity in &trace.activities {
        let launch = Launch {
            duration_ns: activity.duration_ns,
            start_ns: activity.start_ns,
            context,
            order: activity.call,
            range: activity.range.map_or(0, |index| ranges[index as usize]),
            stream: (activity.stream % u32::from(u16::MAX)) as u16 + 1,
            ..Launch::default()
        };
        match &activity.work {
            Work::Kernel(kernel, simulated) => {
                let config = LaunchConfig {
                    grid: Some(kernel.grid),
                    block: Some(kernel.block),
                    registers: Some(kernel.registers),
                    static_shared_bytes: Some(kernel.static_shared_bytes),
                    dynamic_shared_bytes: Some(kernel.dynamic_shared_bytes),
                    inputs: None,
                };
                let index = run.trace_index(&kernel.symbol, Kind::Kernel);
                set_counters(run.push(index, config, launch), simulated);
            }
            Work::Transfer(kind, bytes) => {
                let index = run.trace_index(name(*kind), Kind::Transfer);
                run.push(index, LaunchConfig::default(), launch).set_metric("bytes", *bytes as f64);
            }
        }
    }
}

/// The first line of `path` is the test's name, which is empty outside a test.
fn range_id(path: &str, origins: &mut Origins) -> u32 {
    let named = path.split('\n').enumerate().filter(|(_, name)| !name.is_empty());
    named.fold(0, |parent, (line, name)| origins.range_id(parent, name, line == 0))
}

fn name(transfer: Transfer) -> &'static str {
    match transfer {
        Transfer::HostToDevice => layout::COPY_TO_DEVICE,
        Transfer::DeviceToHost => layout::COPY_TO_HOST,
        Transfer::DeviceToDevice => layout::COPY_ON_DEVICE,
        Transfer::Memset => layout::MEMSET,
    }
}
