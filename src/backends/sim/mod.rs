//! The `sim` backend. It runs the workload's own program, or else the launches that the manifest describes.

mod described;
mod faults;
mod metrics;
mod model;
mod program;
mod ptxas;

use std::path::Path;

use self::described::Described;
use self::model::Model;
use self::program::Program;
use super::attempt::Backend;
use super::capabilities::Capabilities;
use crate::failure::Failure;
use crate::manifest::Workload;

pub const CAPABILITIES: Capabilities =
    Capabilities { is_exact: true, ignored_keys: &["sim.flags", "result", "server"], ..Capabilities::SIMULATOR };

pub fn open(workload: &Workload, logs: &Path) -> Result<Box<dyn Backend>, Failure> {
    let model = Model::new(workload.sim.clone())?;
    Ok(match &workload.program.simulation {
        Some(simulation) => Box::new(Described::new(workload, simulation.clone(), model)),
        None => Box::new(Program::new(workload, logs, model)?),
    })
}
