//! One process run, launch by launch, as a collector saw it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::target::Target;

/// What a row of a measurement or a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Kernel,
    /// Copies and memsets.
    Transfer,
    /// A time that the program wrote to `PERFGATE_OUTPUT` beside a profiler's kernels.
    Reported,
    Group,
    Total,
}

/// How a kernel was launched, as far as the collector tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub registers: Option<u32>,
    pub static_shared_bytes: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
}

pub type GridAndBlock = (Option<[u32; 3]>, Option<[u32; 3]>);

/// Kept small: a trace holds millions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Launch {
    pub duration_ns: f64,
    /// On the lane's clock; 0 where the collector has none.
    pub start_ns: u64,
    /// Index into [`Run::shapes`].
    pub shape: u32,
    /// One process on one device. Each lane warms up by itself.
    pub lane: u32,
}

/// The launches of one symbol, in order.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub symbol: String,
    pub kind: Kind,
    pub launches: Vec<Launch>,
    /// A value a launch. NaN, or a column that ends early, means that the launch had none.
    pub metrics: BTreeMap<String, Vec<f64>>,
}

impl Trace {
    /// Sets a metric of the latest launch.
    pub fn set_metric(&mut self, name: &str, value: f64) {
        if !self.metrics.contains_key(name) {
            self.metrics.insert(name.to_owned(), Vec::new());
        }
        if let Some(column) = self.metrics.get_mut(name) {
            column.resize(self.launches.len().saturating_sub(1), f64::NAN);
            column.push(value);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub model: Option<String>,
    pub uuid: Option<String>,
    /// Domain, bus and device: how ncu tells cards apart.
    pub pci: Option<[u32; 3]>,
}

/// What the driver said about the card during a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The driver showed this run's processes on the card, and no others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbance: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub power_capped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sm_clock_mhz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The backend whose times these are.
    pub collector: String,
    pub modes: BTreeMap<String, String>,
    pub tools: BTreeMap<String, String>,
    pub devices: BTreeSet<Device>,
    /// How many of the run's processes used a device, where the collector tells.
    pub processes: Option<usize>,
    /// The collector was told to leave kernels out, so the whole device time is unknown.
    pub partial: bool,
    pub health: Health,
    pub traces: Vec<Trace>,
    pub shapes: Vec<Shape>,
    trace_of: HashMap<String, usize>,
    shape_of: HashMap<Shape, u32>,
}

impl Run {
    pub fn new(collector: &str) -> Self {
        Self { collector: collector.to_owned(), ..Self::default() }
    }

    /// The index in [`Self::traces`] of a symbol's trace, which is started if it is new.
    pub fn trace_index(&mut self, symbol: &str, kind: Kind) -> usize {
        if let Some(&index) = self.trace_of.get(symbol) {
            return index;
        }
        self.traces.push(Trace { symbol: symbol.to_owned(), kind, ..Trace::default() });
        self.trace_of.insert(symbol.to_owned(), self.traces.len() - 1);
        self.traces.len() - 1
    }

    /// Adds a launch to a trace; `launch.shape` is filled in from `shape`.
    pub fn push(&mut self, trace: usize, shape: Shape, launch: Launch) -> &mut Trace {
        let previous = self.traces[trace].launches.last().map(|launch| launch.shape);
        let repeated = previous.filter(|&index| self.shapes[index as usize] == shape);
        let shape = repeated.unwrap_or_else(|| self.shape_index(shape));
        let trace = &mut self.traces[trace];
        trace.launches.push(Launch { shape, ..launch });
        trace
    }

    fn shape_index(&mut self, shape: Shape) -> u32 {
        *self.shape_of.entry(shape).or_insert_with(|| {
            self.shapes.push(shape);
            self.shapes.len() as u32 - 1
        })
    }

    /// Takes in what the program said of itself, to be judged beside the kernels.
    pub fn add_reported(&mut self, reported: Run) {
        for mut trace in reported.traces {
            trace.kind = Kind::Reported;
            for launch in &mut trace.launches {
                launch.shape = self.shape_index(reported.shapes[launch.shape as usize]);
            }
            self.traces.push(trace);
        }
    }

    pub fn size_of(&self, launch: &Launch) -> GridAndBlock {
        let shape = &self.shapes[launch.shape as usize];
        (shape.grid, shape.block)
    }

    pub fn target(&self) -> Target {
        let device = joined(self.devices.iter().filter_map(|device| device.model.as_deref()));
        Target { backend: self.collector.clone(), device, modes: self.modes.clone() }
    }

    /// The physical card, or set of cards, that the run used.
    pub fn card(&self) -> Option<String> {
        joined(self.devices.iter().filter_map(|device| device.uuid.as_deref()))
    }
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: BTreeSet<_> = names.collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(" + "))
}
