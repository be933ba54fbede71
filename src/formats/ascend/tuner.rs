//! msTuner_CATLASS: many configurations of one problem. The best one's time is the launch's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::formats::number::Numbers;
use crate::formats::table::{Header, Table};
use crate::formats::{ReadOptions, rows};
use crate::model::run::{Kind, Launch, Run, Shape};
use crate::model::words;

const LISTED: usize = 10;

pub fn recognises(header: &Header) -> bool {
    header.column("case_id").and(header.column("description")).and(header.time(&["task_duration"])).is_some()
}

pub fn read(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let header = &table.header;
    let (description, duration) =
        header.column("description").zip(header.time(&["task_duration"])).context("not msTuner's table")?;
    let [operation, device, m, n, k, a, b, c] =
        ["operation", "device_id", "m", "n", "k", "a", "b", "c"].map(|key| header.column(key));
    let mut problems = BTreeMap::<String, Vec<(f64, String)>>::new();
    let options = ReadOptions { one_run: true, ..options.clone() };
    let mut runs = rows::each(table, numbers, &options, "mstuner", |row, run| {
        let name = row.name(description)?;
        let [m, n, k] = [m, n, k].map(|column| row.count(column).unwrap_or(0));
        let types = [a, b, c].map(|column| row.table.cell(column).replace(':', "_")).join("_");
        // The name stays when another configuration becomes the best.
        let cases = problems.entry(format!("{}<{m}x{n}x{k}, {types}>", row.table.cell(operation))).or_default();
        // A case that gave no valid time has zero.
        cases.extend(Some((row.duration(duration, &name)?, name)).filter(|(time, _)| *time > 0.0));
        run.device_numbers.extend(row.count(device));
        Ok(())
    })?;
    let run = runs.first_mut().context("there is no run")?;
    for (problem, mut cases) in problems {
        cases.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some((best, _)) = cases.first() else {
            bail!("no configuration of `{problem}` has a valid time, so the tuning failed")
        };
        let index = run.trace_index(&problem, Kind::Kernel);
        run.push(index, Shape::default(), Launch { duration_ns: *best, ..Launch::default() });
        let ranked = |(rank, (time, name)): (usize, &(f64, String))| {
            format!(
                "number {} of {}: {}, `{name}`",
                rank + 1,
                words::count(cases.len(), "configuration"),
                words::duration(*time)
            )
        };
        run.notes.extend(cases.iter().take(LISTED).enumerate().map(ranked));
    }
    Ok(runs)
}
