//! Nsight Compute's CSV pages: details (a row a metric) and raw (a row a launch, units in row 2).

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::ncu_metrics::{self, Counters};
use super::number::Numbers;
use super::table::{Header, Table};
use super::{ReadOptions, checked_duration, dimensions, nanoseconds_in};
use crate::model::run::{Device, Kind, Launch, Run, Shape};

pub fn is_details(header: &Header) -> bool {
    ["id", "kernel_name", "metric_name", "metric_value"].iter().all(|key| header.column(key).is_some())
}

pub fn is_raw(header: &Header) -> bool {
    ["id", "kernel_name"].iter().all(|key| header.column(key).is_some())
        && header.titles.iter().any(|title| title.contains("__"))
}

/// ncu prints a table even after a failure.
pub fn check_log_line(line: &str) -> Result<()> {
    if let Some(error) = line.strip_prefix("==ERROR==") {
        bail!("the capture failed: ncu said `{}`", error.trim());
    }
    if line.starts_with("==WARNING== No kernels were profiled") {
        bail!("ncu profiled no kernel; check its kernel filter");
    }
    Ok(())
}

/// What a metric of ncu's is to perfgate.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// Of several, the lowest rank counts.
    Duration(u8),
    Registers,
    StaticShared,
    DynamicShared,
    DeviceName,
    Pci(usize),
}

fn field(metric: &str) -> Option<Field> {
    Some(match metric.to_lowercase().as_str() {
        "duration" | "gpu__time_duration.sum" => Field::Duration(0),
        "gpu__time_duration.avg" => Field::Duration(1),
        "gpu__time_active.avg" | "gpu__time_active.sum" => Field::Duration(2),
        "registers per thread" | "launch__registers_per_thread" => Field::Registers,
        "static shared memory per block" | "launch__shared_mem_per_block_static" => Field::StaticShared,
        "dynamic shared memory per block" | "launch__shared_mem_per_block_dynamic" => Field::DynamicShared,
        "device__attribute_display_name" => Field::DeviceName,
        "device__attribute_pci_domain_id" => Field::Pci(0),
        "device__attribute_pci_bus_id" => Field::Pci(1),
        "device__attribute_pci_device_id" => Field::Pci(2),
        _ => return None,
    })
}

/// The factor from a scaled unit, such as `Kbyte/block` or `us`, to its base.
fn to_base_unit(unit: &str) -> f64 {
    let (numerator, denominator) = unit.split_once('/').unwrap_or((unit, ""));
    let prefixed = [("K", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)]
        .into_iter()
        .find_map(|(prefix, factor)| matches!(numerator.strip_prefix(prefix)?, "byte" | "hz").then_some(factor));
    prefixed.or_else(|| nanoseconds_in(numerator)).unwrap_or(1.0)
        * nanoseconds_in(denominator).map_or(1.0, |ns| 1e9 / ns)
}

fn number(text: &str, unit: &str, line: u64, numbers: &mut Numbers) -> Option<f64> {
    // Some of ncu's numbers come from printf's `%f`, which ignores the locale that the others follow.
    if is_printf(text) {
        return text.parse().ok();
    }
    let whole = nanoseconds_in(unit) == Some(1.0) || ["byte", "byte/block", "register/thread"].contains(&unit);
    if whole { numbers.read_whole(text, line) } else { numbers.read(text, line) }
}

fn is_printf(text: &str) -> bool {
    text.split_once('.')
        .is_some_and(|(_, fraction)| fraction.len() == 6 && fraction.bytes().all(|byte| byte.is_ascii_digit()))
}

/// One launch, while its metrics are being gathered.
#[derive(Default)]
struct Pending {
    id: String,
    line: u64,
    symbol: String,
    lane: (String, String),
    shape: Shape,
    device: Device,
    duration: Option<(u8, f64)>,
    metrics: Vec<(String, f64)>,
    counters: Counters,
}

struct Metric<'a> {
    name: &'a str,
    field: Option<Field>,
    counter: Option<&'static str>,
    wanted: bool,
}

impl<'a> Metric<'a> {
    fn new(name: &'a str, options: &ReadOptions) -> Self {
        Self {
            name,
            field: field(name),
            counter: ncu_metrics::key(name),
            wanted: options.vendor_metrics.iter().any(|wanted| wanted == name),
        }
    }
}

impl Pending {
    fn start(table: &Table) -> Self {
        let cell = |key| table.cell(table.header.column(key)).into_owned();
        Self {
            id: cell("id"),
            line: table.line(),
            symbol: cell("kernel_name"),
            lane: (cell("process_id"), cell("device")),
            shape: Shape {
                grid: dimensions(&cell("grid_size")),
                block: dimensions(&cell("block_size")),
                ..Shape::default()
            },
            ..Self::default()
        }
    }

    fn take(&mut self, metric: &Metric, unit: &str, text: &str, line: u64, numbers: &mut Numbers) -> Result<()> {
        if metric.field == Some(Field::DeviceName) {
            self.device.model = Some(text.to_owned()).filter(|name| !name.is_empty());
            return Ok(());
        }
        if metric.field.is_none() && metric.counter.is_none() && !metric.wanted {
            if !numbers.is_decided() && !is_printf(text) {
                numbers.observe(text);
            }
            return Ok(());
        }
        let value = number(text, unit, line, numbers);
        let in_base_unit = value.map(|value| value * to_base_unit(unit));
        let count = in_base_unit.filter(|value| value.is_finite()).map(|value| value.round() as u32);
        match metric.field {
            Some(Field::Duration(rank)) if self.duration.is_none_or(|(best, _)| rank < best) => {
                let scale = nanoseconds_in(unit).filter(|_| value.is_some()).or(value.is_none().then_some(1.0));
                let scale = scale.with_context(|| format!("line {line}: `{unit}` is not a unit of time"))?;
                let duration =
                    checked_duration(value, scale, text, &self.symbol).with_context(|| format!("line {line}"))?;
                self.duration = Some((rank, duration));
            }
            Some(Field::Registers) => self.shape.registers = count,
            Some(Field::StaticShared) => self.shape.static_shared_bytes = count,
            Some(Field::DynamicShared) => self.shape.dynamic_shared_bytes = count,
            Some(Field::Pci(part)) => self.device.pci.get_or_insert_default()[part] = count.unwrap_or(0),
            _ => {}
        }
        if let Some((key, value)) = metric.counter.zip(in_base_unit) {
            self.counters.set(key, unit, value);
        }
        if metric.wanted && self.metrics.iter().all(|(name, _)| name != metric.name) {
            self.metrics.push((metric.name.to_owned(), in_base_unit.unwrap_or(f64::NAN)));
        }
        Ok(())
    }
}

/// The captures of one file: more than one where files were joined end to end.
#[derive(Default)]
struct Captures {
    runs: Vec<Run>,
    lanes: HashMap<(String, String), u32>,
    ended: bool,
}

impl Captures {
    fn add(&mut self, launch: Pending) -> Result<()> {
        let Some((_, duration_ns)) = launch.duration else {
            bail!(
                "line {}: launch {} of `{}` has no duration. The file was cut short, or ncu was not asked for \
                 `--metrics gpu__time_duration.sum` or the section `SpeedOfLight`",
                launch.line,
                launch.id,
                launch.symbol
            );
        };
        if self.runs.is_empty() || std::mem::take(&mut self.ended) {
            self.runs.push(Run::new("ncu"));
        }
        let next_lane = self.lanes.len() as u32;
        let lane = *self.lanes.entry(launch.lane).or_insert(next_lane);
        let run = self.runs.last_mut().context("there is no run")?;
        run.devices.insert(launch.device);
        let index = run.trace_index(&launch.symbol, Kind::Kernel);
        let trace = run.push(index, launch.shape, Launch { duration_ns, lane, ..Launch::default() });
        for (name, value) in launch.counters.finish(duration_ns) {
            trace.set_metric(name, value);
        }
        for (name, value) in &launch.metrics {
            trace.set_metric(name, *value);
        }
        Ok(())
    }
}

/// `None` for the row of units, ncu's messages and the program's own output, which may lie among the rows.
fn launch_id(table: &Table) -> Result<Option<u64>> {
    check_log_line(&table.cell(0)).with_context(|| format!("line {}", table.line()))?;
    let [id, kernel] = ["id", "kernel_name"].map(|key| table.cell(table.header.column(key)));
    // A spreadsheet may have written `1,024` or `7.0`.
    let number = id.trim_end_matches(".0").replace([',', '.', ' '], "").parse().ok().filter(|_| !kernel.is_empty());
    // Only a details row's trailing rule columns are ever left off.
    let is_row = table.width() > table.header.column("metric_value").unwrap_or(table.header.keys.len() - 1);
    if number.is_none() && is_row && !(id.is_empty() && kernel.is_empty()) && !table.repeats_header() {
        bail!("line {}: the row lacks its `ID` or its `Kernel Name`; export the file again", table.line());
    }
    Ok(number)
}

pub fn read_details(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let [name, unit, value, rule, advice] =
        ["metric_name", "metric_unit", "metric_value", "rule_name", "rule_description"]
            .map(|key| table.header.column(key));
    let mut captures = Captures::default();
    // By ID, since a spreadsheet may have sorted the rows by metric.
    let mut launches = std::collections::BTreeMap::<u64, Pending>::new();
    loop {
        let more = table.advance()?;
        if !more || table.repeats_header() {
            for launch in std::mem::take(&mut launches).into_values() {
                captures.add(launch)?;
            }
            captures.ended = !options.one_run;
        }
        if !more {
            return Ok(captures.runs);
        }
        if let Some(id) = launch_id(table)? {
            let launch = launches.entry(id).or_insert_with(|| Pending::start(table));
            launch.counters.read_advice(&table.cell(rule), &table.cell(advice));
            launch.take(
                &Metric::new(&table.cell(name), options),
                &table.cell(unit),
                &table.cell(value),
                table.line(),
                numbers,
            )?;
        }
    }
}

pub fn read_raw(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let titles = table.header.titles.clone();
    let metrics: Vec<_> = titles
        .iter()
        .enumerate()
        .map(|(column, title)| (column, Metric::new(title, options)))
        .filter(|(_, metric)| metric.name.contains("__") || metric.counter.is_some())
        .collect();
    let mut units = Vec::new();
    let mut captures = Captures::default();
    while table.advance()? {
        if table.repeats_header() {
            units.clear();
            captures.ended = !options.one_run;
        } else if launch_id(table)?.is_some() {
            if units.is_empty() {
                bail!("line {}: the row of units under the header is missing; export the file again", table.line());
            }
            let mut launch = Pending::start(table);
            for (column, metric) in &metrics {
                let unit: &String = &units[*column];
                launch.take(metric, unit, &table.cell(*column), table.line(), numbers)?;
            }
            captures.add(launch)?;
        } else if units.is_empty() && table.cell(table.header.column("id")).is_empty() {
            units = (0..titles.len()).map(|column| table.cell(column).into_owned()).collect();
        }
    }
    Ok(captures.runs)
}
