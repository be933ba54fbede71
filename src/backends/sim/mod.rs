//! The `sim` backend. It runs the workload's own program, or else the launches that the manifest describes.

mod described;
mod metrics;
mod program;
mod ptxas;

use std::path::Path;
use std::time::{Duration, Instant};

use ptx_sim::{Device, Fault, FaultKind, Simulated};

use self::described::Described;
use self::program::Program;
use super::attempt::Backend;
use super::capabilities::Capabilities;
use crate::failure::Failure;
use crate::hash::stable_hash;
use crate::manifest::{SimSettings, Workload};
use crate::model::run::{self, Run, Trace};
use crate::model::target::SIMULATOR;
use crate::{input, interrupt};

pub const CAPABILITIES: Capabilities =
    Capabilities { is_exact: true, ignored_keys: &["sim.flags", "result", "server"], ..Capabilities::SIMULATOR };

const SKIP: &str = "To leave this workload to hardware, set `skip = \"needs a GPU\"` in it, or in its \
                    `[workload.profile.NAME]` for the profile that selects the simulator";

pub fn open(workload: &Workload, logs: &Path) -> Result<Box<dyn Backend>, Failure> {
    let settings = workload.sim.clone();
    let device = match &settings.device_file {
        None => Device::built_in(&settings.device),
        Some(file) => input::read_text(file)
            .map_err(|error| format!("{error:#}"))
            .and_then(|text| Device::parse(&text))
            .map_err(|reason| format!("the device file {}: {reason}", settings.device)),
    };
    let model = Model { device: device.map_err(Failure::new)?, settings };
    Ok(match &workload.program.simulation {
        Some(simulation) => Box::new(Described::new(workload, simulation.clone(), model)),
        None => Box::new(Program::new(workload, logs, model)?),
    })
}

struct Model {
    device: Device,
    settings: SimSettings,
}

impl Model {
    fn empty_run(&self) -> Run {
        let mut run = Run::new(SIMULATOR);
        run.devices.insert(run::Device { model: Some(self.device.name().to_owned()), ..run::Device::default() });
        run.modes.insert("model".to_owned(), ptx_sim::MODEL.to_string());
        // The figures are part of the target, or editing the device file would look like a change in the kernels.
        if self.settings.device_file.is_some() {
            run.modes.insert("figures".to_owned(), format!("{:08x}", stable_hash(&self.device.stable_description())));
        }
        run
    }
}

/// Gives the latest launch of `trace` its counters.
fn set_counters(trace: &mut Trace, simulated: &Simulated) {
    for (counter, value) in &simulated.counters {
        trace.set_metric(metrics::name(*counter), *value);
    }
}

/// The simulator's `check`, which stops it after `timeout` from now, or at a signal.
fn deadline(timeout: Duration) -> impl Fn() -> Result<(), String> + Send + Sync + 'static {
    let began = Instant::now();
    move || match interrupt::received() {
        Some(_) => Err("interrupted".to_owned()),
        None if began.elapsed() > timeout => {
            Err(format!("timed out after {}; raise `timeout` if it needs longer", humantime::format_duration(timeout)))
        }
        None => Ok(()),
    }
}

/// `ptx` names the text that the fault's line is in.
fn explained(fault: &Fault, ptx: &str, kernel: Option<&str>) -> String {
    let line = fault.line.map(|line| format!("line {line}"));
    let kernel = kernel.map(|kernel| format!("kernel `{kernel}`"));
    let place: Vec<_> =
        [Some(ptx.to_owned()).filter(|name| !name.is_empty()), line, kernel].into_iter().flatten().collect();
    let advice = match fault.kind {
        FaultKind::Unsupported => format!(". {SKIP}"),
        FaultKind::InstructionLimit => ". If it is only long, raise `sim.max_instructions`".to_owned(),
        FaultKind::Invalid | FaultKind::Stopped => String::new(),
    };
    let colon = if place.is_empty() { "" } else { ": " };
    format!("{}{colon}{}{advice}", place.join(", "), fault.message)
}
