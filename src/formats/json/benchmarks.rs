//! nvbench and Google Benchmark. Each time that they give is a mean already, and counts as one launch.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::device::Device;
use crate::formats::duration::{checked_duration, nanoseconds_in};
use crate::kernel::Kind;
use crate::model::run::{self, Launch, LaunchConfig, Run};
use crate::words;

/// What Google Benchmark has in every row. Other numbers are the user's counters.
const BOOKKEEPING: [&str; 7] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "cpu_time",
];

#[derive(Deserialize)]
pub struct Benchmark {
    name: String,
    /// Only nvbench has these.
    states: Option<Vec<State>>,
    #[serde(flatten)]
    row: Map<String, Value>,
}

#[derive(Deserialize)]
struct State {
    name: String,
    device: Option<u64>,
    summaries: Option<Vec<Summary>>,
}

#[derive(Deserialize)]
struct Summary {
    tag: String,
    data: Option<Vec<Map<String, Value>>>,
}

pub(super) fn read(benchmarks: &[Benchmark], devices: &[Device]) -> Result<Run> {
    let is_nvbench = benchmarks.iter().any(|benchmark| benchmark.states.is_some());
    let mut run = Run::new(if is_nvbench { "nvbench" } else { "google-benchmark" });
    let left_out = if is_nvbench { add_states(&mut run, benchmarks, devices) } else { add_rows(&mut run, benchmarks) }?;
    run.summarised = Some(run.traces.len());
    let reasons = words::list(&left_out, 5);
    if run.traces.is_empty() && !left_out.is_empty() {
        bail!("every benchmark failed or was skipped: {reasons}");
    }
    if !left_out.is_empty() {
        run.notes.push(format!("these failed or were skipped, and have no time: {reasons}"));
    }
    Ok(run)
}

fn add<'a>(run: &'a mut Run, name: &str, duration_ns: f64) -> &'a mut run::Trace {
    let index = run.trace_index(name, Kind::Kernel);
    run.push(index, LaunchConfig::default(), Launch { duration_ns, ..Launch::default() })
}

/// Returns what has no time.
fn add_states(run: &mut Run, benchmarks: &[Benchmark], devices: &[Device]) -> Result<BTreeSet<String>> {
    let states = || {
        benchmarks.iter().flat_map(|benchmark| benchmark.states.iter().flatten().map(move |state| (benchmark, state)))
    };
    let model =
        |state: &State| devices.iter().find(|device| Some(device.id) == state.device).map(|device| &device.name);
    let models: BTreeSet<_> = states().filter_map(|(_, state)| model(state)).collect();
    run.devices.extend(models.iter().map(|model| run::Device { model: Some((*model).clone()), ..Default::default() }));
    let mut left_out = BTreeSet::new();
    for (benchmark, state) in states() {
        // The device's number differs between machines, so only its model names a state, and only where there are several.
        let axes = state.name.split(' ').filter(|axis| !axis.starts_with("Device=") && !axis.is_empty());
        let mut axes: Vec<_> = axes.collect();
        if models.len() > 1 {
            axes.extend(model(state).map(String::as_str));
        }
        let name =
            if axes.is_empty() { benchmark.name.clone() } else { format!("{}<{}>", benchmark.name, axes.join(", ")) };
        let value = |tag: &&str| {
            let data = state.summaries.iter().flatten().find(|summary| summary.tag == *tag)?.data.as_ref()?;
            data.iter().find(|datum| datum.get("name").is_some_and(|name| name == "value"))?.get("value")
        };
        match ["nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean"].iter().find_map(value) {
            Some(seconds) => {
                let number = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
                add(run, &name, checked_duration(number, 1e9, &seconds.to_string(), &name)?);
            }
            None => drop(left_out.insert(name)),
        }
    }
    Ok(left_out)
}

/// Returns what has no time.
fn add_rows(run: &mut Run, benchmarks: &[Benchmark]) -> Result<BTreeSet<String>> {
    // Old files have no `run_type`, and tell an aggregate only by the end of its name.
    fn split(benchmark: &Benchmark) -> (&str, Option<&str>) {
        let parts = benchmark.name.rsplit_once('_').filter(|(_, ending)| match benchmark.row.get("run_type") {
            Some(kind) => kind == "aggregate",
            None => ["mean", "median", "stddev", "cv", "BigO", "RMS"].contains(ending),
        });
        parts.map_or((&benchmark.name, None), |(name, aggregate)| (name, Some(aggregate)))
    }
    let repeated: BTreeSet<_> =
        benchmarks.iter().map(split).filter(|(_, aggregate)| aggregate.is_none()).map(|(name, _)| name).collect();
    let mut left_out = BTreeSet::new();
    for benchmark in benchmarks {
        let ((name, aggregate), row) = (split(benchmark), &benchmark.row);
        if ["error_occurred", "skipped"].iter().any(|flag| row.get(*flag).is_some_and(|value| value == true)) {
            left_out.insert(name.to_owned());
        } else if aggregate.is_none_or(|aggregate| aggregate == "mean" && !repeated.contains(name)) {
            let unit = row.get("time_unit").and_then(Value::as_str).and_then(nanoseconds_in);
            let (scale, time) = unit
                .zip(row.get("real_time"))
                .with_context(|| format!("`{name}` has no `real_time` with a `time_unit`"))?;
            let trace = add(run, name, checked_duration(time.as_f64(), scale, &time.to_string(), name)?);
            let counters = row.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()) && *key != "real_time");
            counters
                .filter_map(|(key, value)| Some((key, value.as_f64()?)))
                .for_each(|(key, value)| trace.set_metric(key, value));
        }
    }
    Ok(left_out)
}
