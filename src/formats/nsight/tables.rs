//! The CSV pages: details and per-kernel summary (a row a metric), raw (a row a launch) and the GUI's (a column a launch).

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};

use super::launch::{Captures, Metric, Pending};
use crate::formats::dimensions::dimensions;
use crate::formats::failures;
use crate::formats::header::{self, Header};
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::formats::table::Table;
use crate::model::run::Run;

/// The most exact first.
const NAMES: [&str; 4] = ["kernel_name", "mangled_name", "demangled_name", "function_name"];
const IDS: [&str; 2] = ["id", "kernel_id"];

pub fn is_details(header: &Header) -> bool {
    [&NAMES[..], &IDS, &["metric_name"], &["metric_value"]].iter().all(|keys| header.any(keys).is_some())
}

pub fn is_summary(header: &Header) -> bool {
    ["kernel_name", "invocations", "metric_name", "average"].iter().all(|key| header.column(key).is_some())
}

pub fn is_raw(header: &Header) -> bool {
    let is_metric = |title: &String| {
        title.contains("__") || title.starts_with("gpu_time_duration") || title.starts_with("Duration [")
    };
    header.any(&NAMES).and(header.any(&IDS)).is_some() && header.titles.iter().any(is_metric)
}

pub fn is_transposed(header: &Header) -> bool {
    let is_id = |key: &String| key.bytes().all(|byte| byte.is_ascii_digit());
    matches!(&header.keys[..], [first, id, rest @ ..] if first == "id" && !id.is_empty() && is_id(id) && rest.iter().all(is_id))
}

fn is_mcu(header: &Header) -> bool {
    header.column("kernel_id").is_some()
}

/// The GUI writes `gpu__time_duration.sum [us]`.
fn name_and_unit(title: &str) -> (&str, Option<&str>) {
    let split = title.strip_suffix(']').and_then(|title| title.rsplit_once(" ["));
    split.map_or((title, None), |(name, unit)| (name, Some(unit)))
}

/// `cell` finds the launch's own cell of the first of some keys.
fn start(cell: impl Fn(&[&str]) -> String, line: u64) -> Pending {
    let size = [&["grid_size"][..], &["block_size", "block_size_block"]].map(|keys| dimensions(&cell(keys)));
    let context = (cell(&["process_id", "process"]), cell(&["gpu_id", "device"]));
    let mut launch = Pending::new(&cell(&NAMES), size, context, line);
    launch.device.model = Some(cell(&["device_name"])).filter(|model| !model.is_empty());
    launch
}

fn start_row(table: &Table) -> Pending {
    start(|keys| table.cell(table.header.any(keys)).to_owned(), table.line())
}

/// `None` for the row of units, the profiler's messages and the program's own output, which may lie among the rows.
fn launch_id(table: &Table) -> Result<Option<u64>> {
    failures::check(table.cell(0)).with_context(|| format!("line {}", table.line()))?;
    let [id, kernel] = [&IDS[..], &NAMES].map(|keys| table.cell(table.header.any(keys)));
    // A spreadsheet may have written `1,024` or `7.0`.
    let number =
        if kernel.is_empty() { None } else { id.trim_end_matches(".0").replace([',', '.', ' '], "").parse().ok() };
    // Only a details row's trailing rule columns are ever left off.
    let is_row = table.width() > table.header.column("metric_value").unwrap_or(table.header.keys.len() - 1);
    if number.is_none() && is_row && !(id.is_empty() && kernel.is_empty()) && !table.repeats_header() {
        bail!("line {}: the row lacks its `ID` or its `Kernel Name`; export the file again", table.line());
    }
    Ok(number)
}

pub fn read_details(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let [name, unit, rule, advice, invocations] =
        ["metric_name", "metric_unit", "rule_name", "rule_description", "invocations"]
            .map(|key| table.header.column(key));
    let value = table.header.any(&["metric_value", "average"]);
    // IDs start again on each of mcu's devices, and in each of several captures under one header.
    let owners = ["gpu_id", "process_id"].map(|key| table.header.column(key));
    let (mut captures, mut kernels) = (Captures::default(), HashMap::new());
    // Launches go by their ID, since a spreadsheet may have sorted the rows by metric.
    let mut launches = BTreeMap::<(u64, String), Pending>::new();
    loop {
        let more = table.advance()?;
        if !more || table.repeats_header() {
            std::mem::take(&mut launches).into_values().try_for_each(|launch| captures.add(launch))?;
            captures.ended = !options.one_run;
            if !more {
                return Ok(captures.finish(is_mcu(&table.header)));
            }
            continue;
        }
        let id = match invocations {
            None => launch_id(table)?,
            Some(_) if table.is_remark()? || table.width() <= value.unwrap_or(0) => None,
            // A summary has no IDs, and says which kernel it means in the cells up to this one.
            Some(count) => {
                let next = kernels.len() as u64;
                Some(
                    *kernels
                        .entry((0..=count).map(|column| table.raw(column).to_owned()).collect::<Vec<_>>())
                        .or_insert(next),
                )
            }
        };
        let Some(id) = id else { continue };
        let (line, unit) = (table.line(), table.cell(unit));
        let launch = launches
            .entry((id, owners.map(|column| table.raw(column).trim_ascii()).join("\0")))
            .or_insert_with(|| start_row(table));
        launch.invocations = invocations.map(|column| numbers.read_whole(table.cell(column), line).unwrap_or(0.0));
        launch.counters.read_advice(table.cell(rule), table.cell(advice));
        launch.take(&Metric::new(table.cell(name), options), unit, table.cell(value), line, numbers)?;
    }
}

pub fn read_raw(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let titles = table.header.titles.clone();
    let (names, stated): (Vec<_>, Vec<_>) = titles.iter().map(|title| name_and_unit(title)).unzip();
    let is_metric = |name: &str| name.contains(['_', '.']) || name == "Duration";
    let metrics: Vec<_> = names
        .iter()
        .enumerate()
        .filter(|(_, name)| is_metric(name))
        .map(|(column, name)| (column, Metric::new(name, options)))
        .collect();
    let mut in_titles = Vec::new();
    if stated.iter().any(Option::is_some) {
        in_titles = stated.iter().map(|unit| unit.unwrap_or_default().to_owned()).collect();
    }
    let (mut units, mut captures) = (in_titles.clone(), Captures::default());
    table.has_whole_rows = true;
    while table.advance()? {
        if table.repeats_header() {
            units.clone_from(&in_titles);
            captures.ended = !options.one_run;
        } else if launch_id(table)?.is_some() {
            if units.is_empty() {
                bail!("line {}: the row of units under the header is missing; export the file again", table.line());
            }
            let mut launch = start_row(table);
            for (column, metric) in &metrics {
                launch.take(metric, &units[*column], table.cell(*column), table.line(), numbers)?;
            }
            captures.add(launch)?;
        } else if units.is_empty() && table.cell(table.header.any(&IDS)).is_empty() {
            units = (0..titles.len()).map(|column| table.cell(column).to_owned()).collect();
        }
    }
    Ok(captures.finish(is_mcu(&table.header)))
}

/// Each row that starts with `ID` begins further launches.
pub fn read_transposed(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let filled = |cells: &[String]| cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
    let (mut captures, mut launches, mut rows) =
        (Captures::default(), filled(&table.header.keys), Vec::<(u64, Vec<String>)>::new());
    loop {
        let more = table.advance()?;
        let cells: Vec<_> = (0..table.width()).map(|column| table.cell(column).to_owned()).collect();
        if more && !table.cell(0).eq_ignore_ascii_case("id") {
            rows.push((table.line(), cells));
            continue;
        }
        let keys: Vec<_> = rows.iter().map(|(_, cells)| header::key(&cells[0])).collect();
        for column in 1..=launches {
            let of_key = |key: &&str| {
                rows[keys.iter().position(|own| own == key)?].1.get(column).filter(|cell| !cell.is_empty()).cloned()
            };
            let mut launch = start(
                |keys| keys.iter().find_map(of_key).unwrap_or_default(),
                rows.first().map_or(1, |(line, _)| *line),
            );
            if NAMES.iter().all(|key| of_key(key).is_none()) {
                bail!("launch {column} has no `Function Name`; export the file again");
            }
            for (line, cells) in
                rows.iter().filter(|(_, cells)| cells[0].contains("__") || cells[0].starts_with("Duration ["))
            {
                let ((name, unit), text) = (name_and_unit(&cells[0]), cells.get(column).map_or("", String::as_str));
                launch.take(&Metric::new(name, options), unit.unwrap_or_default(), text, *line, numbers)?;
            }
            captures.add(launch)?;
        }
        if !more {
            return Ok(captures.finish(false));
        }
        (launches, rows) = (filled(&cells), Vec::new());
    }
}
