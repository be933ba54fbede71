//! Completes the trace of a process that ended before CUPTI had delivered its last records.
//!
//! The log of calls tells exactly which launches lack them. Each gets the records of a like one: an earlier launch of
//! the same shape.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow, bail};
use perfgate_tracer::layout::{Call, CallKind};
use rustc_hash::FxHashMap;

use super::process::{Process, Record};
use super::repetition::Repetition;
use crate::words;

/// A process that synchronised lacks at most half of each shape's launches. The rest is room for uneven times.
const MAX_ESTIMATED_SHARE: f64 = 2.0 / 3.0;
const CUT: &str = "the trace is cut short: a process left through `_exit`, `exec` or a signal";
const FIX: &str =
    "Have it synchronise the device and then idle for half a second before it ends, or let it exit normally";

/// The launch of a kernel, a graph or a transfer, with the records that it has.
struct Launched<'a> {
    call: Call,
    /// They are in the order of their starts.
    records: &'a [Record],
    kernels: usize,
    kernel_ns: f64,
    is_flushed: bool,
    /// How long its device had been idle. A shape's first launch also waits for loading, so it has none.
    wait_ns: Option<u64>,
}

impl Launched<'_> {
    fn duration_ns(&self) -> f64 {
        self.records.iter().map(|record| record.duration_ns as f64).sum()
    }
}

/// A launch that lacks records, and the whole one that stands for it. Both are indices of launches.
struct Estimate {
    launch: usize,
    like: usize,
    wait_ns: Option<u64>,
}

/// The records that the trace lacks.
pub fn estimate(process: &Process) -> Result<Vec<Record>> {
    let mut sorted = process.records.clone();
    sorted.sort_unstable_by_key(|record| (record.call, record.start_ns));
    let launches = launches(process, &sorted);
    let mut shapes: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, launch) in launches.iter().enumerate() {
        shapes.entry(launch.call.subject).or_default().push(index);
    }
    let mut estimates = Vec::new();
    for of_shape in shapes.values() {
        estimates.extend(choose_likes(process, &launches, of_shape)?);
    }
    estimates.sort_unstable_by_key(|estimate| estimate.launch);
    check_share(&launches, &estimates)?;
    Ok(place(process, &launches, &estimates))
}

/// Joins the calls to the records, which are sorted by call.
fn launches<'a>(process: &Process, records: &'a [Record]) -> Vec<Launched<'a>> {
    let mut of_call: FxHashMap<u32, &[Record]> =
        records.chunk_by(|a, b| a.call == b.call).map(|records| (records[0].call, records)).collect();
    let mut launches = Vec::new();
    let (mut busy_until_ns, mut launches_of_shape) = (FxHashMap::default(), FxHashMap::default());
    for (number, &call) in process.calls.iter().enumerate() {
        if !matches!(call.kind, CallKind::Launch | CallKind::GraphLaunch | CallKind::Transfer) {
            continue;
        }
        let records = of_call.remove(&call.id).unwrap_or_default();
        let earlier: &mut usize = launches_of_shape.entry(call.subject).or_default();
        let mut wait_ns = None;
        if let Some(first) = records.first() {
            let until_ns: &mut u64 = busy_until_ns.entry(process.work(first).device).or_insert(first.start_ns);
            if *earlier > 0 {
                wait_ns = Some(first.start_ns.saturating_sub(*until_ns));
            }
            *until_ns = records.iter().map(Record::end_ns).fold(*until_ns, u64::max);
        }
        *earlier += 1;
        let kernels = records.iter().filter(|record| process.is_kernel(record));
        let kernel_ns = kernels.clone().map(|record| record.duration_ns as f64).sum();
        let is_flushed = number < process.flushed_calls;
        launches.push(Launched { call, records, kernels: kernels.count(), kernel_ns, is_flushed, wait_ns });
    }
    launches
}

/// Finds a like launch for each of one shape's that lacks records.
fn choose_likes(process: &Process, launches: &[Launched], of_shape: &[usize]) -> Result<Vec<Estimate>> {
    let call = launches[of_shape[0]].call;
    let kernels = match call.kind {
        CallKind::GraphLaunch => kernels_of_graph(launches, of_shape),
        CallKind::Transfer => Some(0),
        _ => Some(1),
    };
    let is_whole = |launch: &Launched| {
        launch.is_flushed || (!launch.records.is_empty() && kernels.is_some_and(|kernels| launch.kernels >= kernels))
    };
    let (whole, lacking): (Vec<usize>, Vec<usize>) = of_shape.iter().partition(|index| is_whole(&launches[**index]));
    if lacking.is_empty() {
        return Ok(Vec::new());
    }
    let durations_ns: Vec<_> = whole.iter().map(|index| launches[*index].duration_ns()).collect();
    let repetition = match Repetition::of(&durations_ns, lacking.len()) {
        Some(repetition) if kernels.is_some() && call.subject != Call::UNKNOWN => repetition,
        _ => return Err(no_like(process, call, lacking.len())),
    };
    let mut estimates = Vec::new();
    for (nth, launch) in lacking.into_iter().enumerate() {
        let mut likes: Vec<_> = repetition.likes(nth).collect();
        likes.sort_by(|a, b| durations_ns[*a].total_cmp(&durations_ns[*b]));
        let wait_ns = median(likes.iter().filter_map(|like| launches[whole[*like]].wait_ns).collect());
        estimates.push(Estimate { launch, like: whole[likes[likes.len() / 2]], wait_ns });
    }
    Ok(estimates)
}

/// How many kernels each launch of a graph runs, if the trace shows that.
///
/// A launch's records can be split between a buffer that was written and one that was not. So its count holds only if
/// it was flushed, or if another launch agrees. With conditional nodes, the count varies and cannot be known.
fn kernels_of_graph(launches: &[Launched], of_graph: &[usize]) -> Option<usize> {
    let of_graph: Vec<_> = of_graph.iter().map(|index| &launches[*index]).collect();
    let most = of_graph.iter().map(|launch| launch.kernels).max()?;
    if of_graph.iter().any(|launch| launch.is_flushed && launch.kernels < most) {
        return None;
    }
    let is_agreed = most > 0 && of_graph.iter().filter(|launch| launch.kernels == most).count() > 1;
    if is_agreed || of_graph[0].is_flushed { Some(most) } else { None }
}

fn no_like(process: &Process, call: Call, count: usize) -> anyhow::Error {
    let what = match (call.kind, process.symbol(call.subject)) {
        (CallKind::GraphLaunch, _) => "a graph".to_owned(),
        (CallKind::Transfer, _) => "a copy or a memset".to_owned(),
        (_, Some(symbol)) => format!("`{symbol}`"),
        (_, None) => "a kernel".to_owned(),
    };
    anyhow!("{CUT}, and nothing recorded is like {} of {what}. {FIX}", words::count(count, "launch"))
}

fn check_share(launches: &[Launched], estimates: &[Estimate]) -> Result<()> {
    let recorded_ns: f64 = launches.iter().map(|launch| launch.kernel_ns).sum();
    let mut estimated_ns = 0.0;
    for estimate in estimates {
        estimated_ns += (launches[estimate.like].kernel_ns - launches[estimate.launch].kernel_ns).max(0.0);
    }
    if estimated_ns > MAX_ESTIMATED_SHARE * (recorded_ns + estimated_ns) {
        let share = 100.0 * estimated_ns / (recorded_ns + estimated_ns);
        bail!("{CUT}, and {share:.0}% of its kernel time would be an estimate. {FIX}");
    }
    Ok(())
}

/// Lays the missing records out after the last recorded one on their device, at the pace of their likes.
fn place(process: &Process, launches: &[Launched], estimates: &[Estimate]) -> Vec<Record> {
    let usual_wait_ns = median(launches.iter().filter_map(|launch| launch.wait_ns).collect()).unwrap_or(0);
    let mut busy_until_ns: FxHashMap<u32, u64> = FxHashMap::default();
    for record in &process.records {
        let until_ns = busy_until_ns.entry(process.work(record).device).or_default();
        *until_ns = record.end_ns().max(*until_ns);
    }
    let mut placed = Vec::new();
    for estimate in estimates {
        let launch = &launches[estimate.launch];
        let missing = missing_records(process, launch, &launches[estimate.like]);
        let Some(&first) = missing.first() else { continue };
        let until_ns = busy_until_ns.entry(process.work(&first).device).or_default();
        let first_ns = until_ns.saturating_add(estimate.wait_ns.unwrap_or(usual_wait_ns));
        for record in missing {
            let start_ns = first_ns.saturating_add(record.start_ns - first.start_ns);
            let record = Record { call: launch.call.id, start_ns, is_estimated: true, ..record };
            *until_ns = record.end_ns().max(*until_ns);
            placed.push(record);
        }
    }
    placed
}

/// The records of `like` that `launch` has no counterpart of.
///
/// A graph can be updated to run other kernels, so those that remain unmatched take the last unmatched places.
fn missing_records(process: &Process, launch: &Launched, like: &Launched) -> Vec<Record> {
    if launch.records.is_empty() {
        return like.records.to_vec();
    }
    let mut unmatched: HashMap<u32, Vec<Record>> = HashMap::new();
    for record in like.records {
        unmatched.entry(process.work(record).name).or_default().push(*record);
    }
    let mut strangers = 0;
    for record in launch.records {
        let candidates = unmatched.entry(process.work(record).name).or_default();
        let config = process.work(record).config;
        let distance =
            |other: &Record| (process.work(other).config != config, other.duration_ns.abs_diff(record.duration_ns));
        match (0..candidates.len()).min_by_key(|at| distance(&candidates[*at])) {
            Some(nearest) => drop(candidates.swap_remove(nearest)),
            None => strangers += usize::from(process.is_kernel(record)),
        }
    }
    let mut missing: Vec<_> = unmatched.into_values().flatten().collect();
    missing.sort_unstable_by_key(|record| (record.start_ns, record.work));
    for _ in 0..strangers {
        if let Some(last) = missing.iter().rposition(|record| process.is_kernel(record)) {
            missing.remove(last);
        }
    }
    missing
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}
