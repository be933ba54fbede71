//! Each backend runs a workload once under its collector, and hands the output to `input`.

mod ascend;
mod capabilities;
mod command;
pub mod counters;
mod cuda;
mod musa;
mod ncu;
mod nsys;
pub mod nvml;
mod rocprof;
mod sim;
mod smi;
mod tool;

use std::path::{Path, PathBuf};

use clap::ValueEnum;

pub use self::capabilities::{Capabilities, CounterSource, Vendor};
use crate::failure::Failure;
use crate::formats::ReadOptions;
use crate::input;
use crate::manifest::{BackendKind, Workload};
use crate::model::run::Run;
use crate::process::Invocation;

pub trait Backend {
    fn measure(&self, attempt: &Attempt) -> Result<Run, Failure>;
}

pub fn capabilities(kind: BackendKind) -> Capabilities {
    match kind {
        BackendKind::Cuda => cuda::CAPABILITIES,
        BackendKind::Ncu => ncu::CAPABILITIES,
        BackendKind::Sim => sim::CAPABILITIES,
        BackendKind::Nsys => nsys::CAPABILITIES,
        BackendKind::MsprofOp => ascend::OPERATOR,
        BackendKind::MsprofSim => ascend::SIMULATOR,
        BackendKind::Msprof | BackendKind::Mstuner => ascend::WHOLE_PROGRAM,
        BackendKind::Mcu => musa::MCU,
        BackendKind::Msys => musa::MSYS,
        BackendKind::Rocprof => rocprof::CAPABILITIES,
        BackendKind::Command => command::CAPABILITIES,
    }
}

/// Where counters could come from, for times that `collector` took.
pub fn counter_source(collector: &str) -> Option<CounterSource> {
    match BackendKind::from_str(collector, false) {
        Ok(kind) => capabilities(kind).counters,
        // PyTorch's profiler is no backend: perfgate only reads its files.
        Err(_) if collector == "pytorch" => Some(CounterSource::NcuCapture),
        Err(_) => None,
    }
}

pub fn open(workload: &Workload) -> Result<Box<dyn Backend>, Failure> {
    Ok(match workload.backend {
        BackendKind::Cuda => Box::new(cuda::Cuda::new(workload)?),
        BackendKind::Ncu => Box::new(ncu::Ncu::new(workload)),
        BackendKind::Sim => Box::new(sim::Sim::new(workload)?),
        BackendKind::Nsys => Box::new(nsys::Nsys::new(workload)),
        BackendKind::MsprofOp | BackendKind::MsprofSim | BackendKind::Msprof | BackendKind::Mstuner => {
            Box::new(ascend::Ascend::new(workload))
        }
        BackendKind::Mcu => Box::new(musa::Mcu::new(workload)),
        BackendKind::Msys => Box::new(musa::Msys::new(workload)),
        BackendKind::Rocprof => Box::new(rocprof::Rocprof::new(workload)),
        BackendKind::Command => Box::new(command::Command),
    })
}

/// One process run that is about to be made.
pub struct Attempt {
    /// The workload's command, as it would run with no collector.
    pub program: Invocation,
    /// What `PERFGATE_OUTPUT` names.
    pub output: PathBuf,
    /// What `{checkout}` stands for.
    pub checkout: PathBuf,
    pub read_options: ReadOptions,
}

impl Attempt {
    /// A file of this run's, beside its log.
    fn file(&self, extension: &str) -> PathBuf {
        self.program.log.with_extension(extension)
    }

    fn read(&self, path: &Path) -> Result<Run, Failure> {
        let runs =
            input::read_runs(path, &self.read_options).map_err(|error| self.program.failure(format!("{error:#}")))?;
        match <[Run; 1]>::try_from(runs) {
            Ok([run]) => Ok(run),
            Err(_) => Err(self.program.failure(format!("{} holds several captures; write one file", path.display()))),
        }
    }

    fn read_output(&self) -> Result<Option<Run>, Failure> {
        // Opening a pipe would wait for ever, with no timeout and deaf to signals.
        if self.output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(self.program.failure(format!("{} is a pipe or a device; write a file", self.output.display())));
        }
        self.output.exists().then(|| self.read(&self.output)).transpose()
    }

    /// Adds what the program wrote of itself to what a collector saw.
    fn with_reported(&self, mut run: Run) -> Result<Run, Failure> {
        if let Some(reported) = self.read_output()? {
            run.add_reported(reported);
        }
        Ok(run)
    }
}
