//! `msprof op simulator`: one launch's trace.json, and its cores' tables of instructions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::counters::Counters;
use crate::formats::lines::Open;
use crate::formats::number::{Numbers, in_any_locale};
use crate::formats::options::ReadOptions;
use crate::formats::rows;
use crate::formats::table::first_table;
use crate::kernel::Kind;
use crate::metric::*;
use crate::model::run::{Launch, LaunchConfig, Run};

pub const COLLECTOR: &str = "msprof-sim";
/// A capture of one launch names its kernel only in the log.
pub const UNNAMED: &str = "simulated_kernel";

const PIPES: [(&str, &str); 7] = [
    ("CUBE", CUBE_TIME),
    ("VECTOR", VECTOR_TIME),
    ("SCALAR", SCALAR_TIME),
    ("MTE1", FEED_TIME),
    ("MTE2", LOAD_TIME),
    ("MTE3", STORE_TIME),
    ("FIXP", STORE_TIME),
];

/// When instructions ran, in nanoseconds, by core and pipe.
pub type Intervals = BTreeMap<String, BTreeMap<String, Vec<(f64, f64)>>>;

/// Instructions overlap, even on one pipe.
fn covered(intervals: &mut [(f64, f64)]) -> f64 {
    intervals.sort_by(|a, b| a.0.total_cmp(&b.0));
    let step = |(sum, until): (f64, f64), &(start, end): &(f64, f64)| {
        (sum + (end - start.max(until)).max(0.0), until.max(end))
    };
    intervals.iter().fold((0.0, f64::NEG_INFINITY), step).0
}

/// A launch takes as long as its slowest core.
pub fn add_launch(run: &mut Run, symbol: &str, cores: &[(&str, f64)], mut counters: Counters) {
    cores.iter().for_each(|(core, time)| counters.add_core(core.contains("veccore"), *time));
    let duration_ns = cores.iter().map(|(_, time)| *time).fold(0.0, f64::max);
    let index = run.trace_index(symbol, Kind::Kernel);
    let config = LaunchConfig { grid: Some([cores.len() as u32, 1, 1]), ..LaunchConfig::default() };
    let trace = run.push(index, config, Launch { duration_ns, ..Launch::default() });
    counters.finish(trace);
    trace.set_metric(VECTOR_ONLY, f64::from(cores.iter().all(|(core, _)| core.contains("veccore"))));
}

pub fn of_trace(mut cores: Intervals) -> Run {
    let (mut run, mut counters, mut times) = (Run::new(COLLECTOR), Counters::default(), Vec::new());
    for (core, pipes) in &mut cores {
        let edges = || pipes.values().flatten();
        let span =
            edges().map(|edge| edge.1).fold(f64::MIN, f64::max) - edges().map(|edge| edge.0).fold(f64::MAX, f64::min);
        times.push((core.as_str(), span));
        for (pipe, intervals) in pipes {
            if let Some((_, name)) = PIPES.iter().find(|(known, _)| pipe.to_uppercase().starts_with(known)) {
                counters.add_most(name, covered(intervals));
            }
        }
    }
    if !times.is_empty() {
        add_launch(&mut run, UNNAMED, &times, counters);
    }
    run
}

/// Counts the instructions of the one launch of `run`. Their cycles overlap, and so give no time.
pub fn add_instructions(run: &mut Run, files: &[(String, Box<Open>)], options: &ReadOptions) -> Result<()> {
    let (Some(trace), [_, ..]) = (run.traces.first_mut(), files) else { return Ok(()) };
    let (duration_ns, mut all) = (trace.launches.first().map_or(0.0, |launch| launch.duration_ns), 0.0);
    for (name, open) in files {
        let read = |numbers: &mut Numbers| {
            let mut table = first_table(open()?, |header| header.column("call_count").is_some())?;
            let (calls, time, mut count) =
                (table.header.column("call_count"), table.header.time(&["running_time"]), 0.0);
            rows::each(&mut table, numbers, options, COLLECTOR, |row, _| {
                let calls = row.whole(calls).context("the row has no `call_count`")?;
                let each_ns = time.and_then(|(column, scale)| Some(row.number(column)? * scale / calls));
                // The table is rounded to 10 ns.
                if each_ns.is_some_and(|each_ns| each_ns.is_finite() && each_ns > duration_ns + 10.0) {
                    bail!("this instruction takes longer than all of trace.json, so that file was cut short");
                }
                count += calls;
                Ok(())
            })?;
            Ok(count)
        };
        all += in_any_locale(read).with_context(|| name.clone())?;
    }
    trace.set_metric(CORE_INSTRUCTIONS, all);
    Ok(())
}
