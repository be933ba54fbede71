//! msTuner_CATLASS: many configurations of one problem. The best one's time is the launch's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::formats::header::Header;
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::formats::rows;
use crate::formats::table::Table;
use crate::kernel::Kind;
use crate::model::run::{Launch, LaunchConfig, Run};
use crate::words;

const MAX_LISTED: usize = 10;

pub fn recognises(header: &Header) -> bool {
    header.column("case_id").and(header.column("description")).and(header.time(&["task_duration"])).is_some()
}

pub fn read(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let header = &table.header;
    let (description, duration) =
        header.column("description").zip(header.time(&["task_duration"])).context("not msTuner's table")?;
    let [operation, device, m, n, k, a, b, c, groups] =
        ["operation", "device_id", "m", "n", "k", "a", "b", "c", "group_count"].map(|key| header.column(key));
    // Each run has the cases of each of its traces.
    let mut tunings = Vec::<BTreeMap<usize, Vec<(f64, String)>>>::new();
    let mut runs = rows::each(table, numbers, options, "mstuner", |row, run| {
        let name = row.name(description)?;
        let [m, n, k] = [m, n, k].map(|column| row.count(column).unwrap_or(0));
        let types = [a, b, c].map(|column| row.table.cell(column).replace(':', "_")).join("_");
        let groups = row.count(groups).map(|count| format!(", {count} groups")).unwrap_or_default();
        if run.traces.is_empty() {
            tunings.push(BTreeMap::new());
        }
        // The name stays when another configuration becomes the best.
        let problem = format!("{}<{m}x{n}x{k}, {types}{groups}>", row.table.cell(operation));
        let tuning = tunings.last_mut().context("there is no run")?;
        let cases = tuning.entry(run.trace_index(&problem, Kind::Kernel)).or_default();
        // A case that gave no valid time has zero.
        cases.extend(Some((row.duration(duration, &name)?, name)).filter(|(time, _)| *time > 0.0));
        run.device_numbers.extend(row.count(device));
        Ok(())
    })?;
    for (run, tuning) in runs.iter_mut().zip(tunings) {
        tuning.into_iter().try_for_each(|(index, cases)| add_best(run, index, cases))?;
    }
    Ok(runs)
}

fn add_best(run: &mut Run, index: usize, mut cases: Vec<(f64, String)>) -> Result<()> {
    cases.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some((best, _)) = cases.first() else {
        bail!("no configuration of `{}` has a valid time, so the tuning failed", run.traces[index].symbol)
    };
    run.push(index, LaunchConfig::default(), Launch { duration_ns: *best, ..Launch::default() });
    let of_all = words::count(cases.len(), "configuration");
    let ranked = |(rank, (time, name)): (usize, &(f64, String))| {
        format!("number {} of {of_all}: {}, `{name}`", rank + 1, words::duration(*time))
    };
    run.notes.extend(cases.iter().take(MAX_LISTED).enumerate().map(ranked));
    Ok(())
}
