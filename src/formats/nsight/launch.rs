//! One launch while its metrics are gathered, in whichever layout they come.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::metrics::{self, Counters};
use crate::formats::duration::{checked_duration, nanoseconds_in};
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::formats::summary;
use crate::kernel::Kind;
use crate::metric::MULTIPROCESSORS;
use crate::model::run::{Device, Launch, LaunchConfig, Run};

/// What a metric of ncu's is to perfgate.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// If a launch has several durations, the one of the lowest rank counts.
    Duration(u8),
    Blocks,
    Threads,
    GreenContext,
    Registers,
    StaticShared,
    DynamicShared,
    DeviceName,
    Pci(usize),
}

fn field(metric: &str) -> Option<Field> {
    Some(match metric.to_lowercase().as_str() {
        // The page's own duration is rounded.
        "gpu__time_duration.sum" => Field::Duration(0),
        "gpu__time_duration.avg" | "gpu__time_duration.max" | "gpu_time_duration.max" | "gpu_time_duration.sum" => {
            Field::Duration(1)
        }
        "duration" => Field::Duration(2),
        "gpu__time_active.avg" | "gpu__time_active.sum" => Field::Duration(3),
        "grid size" | "launch__grid_size" => Field::Blocks,
        "block size" | "launch__block_size" => Field::Threads,
        "uses green context" | "launch__uses_green_context" => Field::GreenContext,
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
    let prefixed = [("K", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)].into_iter().find_map(|(prefix, factor)| {
        matches!(numerator.strip_prefix(prefix)?, "byte" | "bytes" | "hz" | "Hz").then_some(factor)
    });
    prefixed.or_else(|| nanoseconds_in(numerator)).unwrap_or(1.0)
        * nanoseconds_in(denominator).map_or(1.0, |ns| 1e9 / ns)
}

fn number(text: &str, unit: &str, line: u64, numbers: &mut Numbers) -> Option<f64> {
    // Some of ncu's numbers come from printf's `%f`, which ignores the locale that the others follow.
    if is_printf(text) {
        return text.replace(',', "").parse().ok();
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
pub struct Pending {
    line: u64,
    symbol: String,
    context: (String, String),
    config: LaunchConfig,
    /// How many launches these figures are the mean of, on a summary page.
    pub invocations: Option<f64>,
    pub device: Device,
    uses_green_context: bool,
    duration: Option<(u8, f64)>,
    first_duration: Option<(String, Option<f64>)>,
    metrics: Vec<(String, f64)>,
    pub counters: Counters,
}

pub struct Metric<'a> {
    name: &'a str,
    field: Option<Field>,
    counter: Option<&'static str>,
    wanted: bool,
}

impl<'a> Metric<'a> {
    pub fn new(name: &'a str, options: &ReadOptions) -> Self {
        Self {
            name,
            field: field(name),
            counter: metrics::key(name),
            wanted: options.vendor_metrics.iter().any(|wanted| wanted == name),
        }
    }
}

impl Pending {
    /// `context` is the process and the device.
    pub fn new(symbol: &str, [grid, block]: [Option<[u32; 3]>; 2], context: (String, String), line: u64) -> Self {
        Self {
            line,
            symbol: symbol.to_owned(),
            context,
            config: LaunchConfig { grid, block, ..LaunchConfig::default() },
            ..Self::default()
        }
    }

    /// A second launch whose own name or ID was lost would otherwise vanish into this one.
    fn check_single(&mut self, metric: &str, value: Option<f64>, line: u64) -> Result<()> {
        let (first, first_value) = self.first_duration.get_or_insert_with(|| (metric.to_owned(), value));
        if first == metric && first_value.map(f64::to_bits) != value.map(f64::to_bits) {
            bail!(
                "line {line}: one launch of `{}` has two values of `{metric}`. Lines were wrapped, or captures were \
                 merged under one header; save each capture as a CSV file of its own",
                self.symbol
            );
        }
        Ok(())
    }

    pub fn take(&mut self, metric: &Metric, unit: &str, text: &str, line: u64, numbers: &mut Numbers) -> Result<()> {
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
        let value = match metric.field {
            Some(Field::Blocks | Field::Threads) if !is_printf(text) => numbers.read_whole(text, line),
            _ => number(text, unit, line, numbers),
        };
        let in_base_unit = value.map(|value| value * to_base_unit(unit));
        let count = in_base_unit.filter(|value| value.is_finite()).map(|value| value.round() as u32);
        if let Some(Field::Duration(_)) = metric.field {
            self.check_single(metric.name, in_base_unit, line)?;
        }
        match metric.field {
            Some(Field::Duration(rank)) if self.duration.is_none_or(|(best, _)| rank < best) => {
                let scale = if value.is_some() { nanoseconds_in(unit) } else { Some(1.0) };
                let scale = scale.with_context(|| format!("line {line}: `{unit}` is not a unit of time"))?;
                let duration =
                    checked_duration(value, scale, text, &self.symbol).with_context(|| format!("line {line}"))?;
                self.duration = Some((rank, duration));
            }
            Some(Field::Blocks) => self.config.grid = self.config.grid.or(count.map(|blocks| [blocks, 1, 1])),
            Some(Field::Threads) => self.config.block = self.config.block.or(count.map(|threads| [threads, 1, 1])),
            Some(Field::GreenContext) => self.uses_green_context = count.is_some_and(|uses| uses != 0),
            // mcu prints 0 where it does not know.
            Some(Field::Registers) => self.config.registers = count.filter(|registers| *registers > 0),
            Some(Field::StaticShared) => self.config.static_shared_bytes = count,
            Some(Field::DynamicShared) => self.config.dynamic_shared_bytes = count,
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
pub struct Captures {
    runs: Vec<Run>,
    contexts: HashMap<(String, String), u32>,
    pub ended: bool,
}

impl Captures {
    pub fn add(&mut self, launch: Pending) -> Result<()> {
        let Some((_, duration_ns)) = launch.duration else {
            bail!(
                "line {}: a launch of `{}` has no duration. The file was cut short, or the profiler was not asked for \
                 `--metrics gpu__time_duration.sum` (mcu: `.max`) or the section `SpeedOfLight`",
                launch.line,
                launch.symbol
            );
        };
        if self.runs.is_empty() || std::mem::take(&mut self.ended) {
            self.runs.push(Run::default());
        }
        let next_context = self.contexts.len() as u32;
        let context = *self.contexts.entry(launch.context).or_insert(next_context);
        let run = self.runs.last_mut().context("there is no run")?;
        run.devices.insert(launch.device);
        let counters: Vec<_> = launch.counters.finish(duration_ns).collect();
        if launch.uses_green_context {
            let size =
                counters.iter().find(|(name, _)| *name == MULTIPROCESSORS).map(|(_, count)| format!("of {count}"));
            run.modes.insert("green context".to_owned(), size.unwrap_or_else(|| "on".to_owned()));
        }
        let index = run.trace_index(&launch.symbol, Kind::Kernel);
        let repeats = launch.invocations.map(|count| summary::repeats(run, count)).transpose()?;
        for _ in 0..repeats.unwrap_or(1) {
            let trace = run.push(index, launch.config, Launch { duration_ns, context, ..Launch::default() });
            let own = launch.metrics.iter().map(|(name, value)| (name.as_str(), *value));
            counters.iter().copied().chain(own).for_each(|(name, value)| trace.set_metric(name, value));
        }
        Ok(())
    }

    pub fn finish(mut self, is_mcu: bool) -> Vec<Run> {
        self.runs.iter_mut().for_each(|run| run.collector = if is_mcu { "mcu" } else { "ncu" }.to_owned());
        self.runs
    }
}
