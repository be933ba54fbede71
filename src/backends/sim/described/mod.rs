//! Launches that the manifest describes: reads or compiles their source, and runs each in the simulator.

mod code;
mod lookup;
mod nvcc;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ptx_sim::{Fault, Files, Kernel, Limits, Module, Simulated};
use rayon::prelude::*;

use self::code::{Code, read_ptx};
use super::faults::{deadline, explained};
use super::model::{Model, set_counters};
use super::ptxas;
use crate::backends::attempt::{Attempt, Backend};
use crate::code::Tools;
use crate::failure::{Failure, FailureKind};
use crate::kernel::{KernelName, Kind};
use crate::manifest::{SimSettings, Simulation, Workload};
use crate::model::run::{Launch, LaunchConfig, Run};

pub struct Described {
    simulation: Simulation,
    model: Model,
    folder: PathBuf,
    tools: Option<PathBuf>,
}

impl Described {
    pub fn new(workload: &Workload, simulation: Simulation, model: Model) -> Self {
        Self { simulation, model, folder: workload.program.folder.clone(), tools: workload.code_tools.clone() }
    }

    fn path(&self, written: &str, attempt: &Attempt) -> PathBuf {
        self.folder.join(attempt.with_checkout(written))
    }

    /// nvcc has counted the registers of a `.cu` source already.
    fn assembles_ptx(&self) -> bool {
        self.model.settings.real_registers && !self.simulation.is_cuda()
    }

    fn code(&self, attempt: &Attempt) -> Result<Code, Failure> {
        let (name, path) = (&self.simulation.source, self.path(&self.simulation.source, attempt));
        if !path.is_file() {
            return Err(Failure::of_kind(
                FailureKind::NotFound,
                format!(
                    "`{name}` was not found in {}; correct `sim.source`, or add a `build` that makes it",
                    self.folder.display()
                ),
            ));
        }
        if self.simulation.is_cuda() {
            let compiler =
                nvcc::Compiler { nvcc: &self.model.settings.nvcc, folder: &self.folder, device: &self.model.device };
            return nvcc::compile(&compiler, &self.simulation, &path, attempt);
        }
        let (text, tools) = (read_ptx(&path)?, Tools::new(&attempt.program, self.tools.as_deref()));
        let assembled = if self.assembles_ptx() {
            nvcc::assemble(&text, &self.model.device, &tools, attempt)?
        } else {
            BTreeMap::new()
        };
        Ok(Code { name: name.clone(), text, assembled })
    }

    fn files(&self, attempt: &Attempt) -> Result<Files, Failure> {
        let read = |name: &str| match std::fs::read(self.path(name, attempt)) {
            Ok(bytes) => Ok((name.to_owned(), bytes.into())),
            Err(error) => Err(Failure::new(format!("cannot read `{name}`, which a launch's `file` names: {error}"))),
        };
        self.simulation.launches.iter().flat_map(ptx_sim::Launch::files).map(read).collect()
    }

    fn simulate<'a>(
        &self,
        launch: &ptx_sim::Launch,
        (code, module): (&Code, &'a Module),
        files: &Files,
        limits: &Limits,
    ) -> Result<(&'a str, LaunchConfig, Simulated), Fault> {
        let symbol = lookup::kernel_symbol(module, &launch.kernel)?;
        let kernel = Kernel::link(module, symbol, |variable| KernelName::parse(variable).function)?;
        let assembled = code.assembled.get(symbol).copied();
        let config = LaunchConfig {
            grid: Some(launch.grid),
            block: Some(launch.block),
            registers: assembled.map(|assembled| assembled.registers),
            static_shared_bytes: Some(kernel.static_shared_bytes() as u32),
            dynamic_shared_bytes: Some(launch.dynamic_shared_bytes),
            inputs: None,
        };
        Ok((symbol, config, kernel.simulate(launch, files, &self.model.device, assembled, limits)?))
    }
}

impl Backend for Described {
    fn measure(&self, attempt: &Attempt) -> Result<Run, Failure> {
        let (code, files) = (self.code(attempt)?, self.files(attempt)?);
        let failed = |fault: Fault, kernel: Option<&str>| Failure::new(explained(&fault, &code.name, kernel));
        let module = ptx_sim::parse(&code.text).map_err(|fault| failed(fault, None))?;
        let SimSettings { sample_blocks, max_instructions, .. } = self.model.settings;
        let limits = Limits {
            sample_blocks,
            max_block_instructions: max_instructions,
            check: &deadline(attempt.program.timeout),
        };
        let launches = &self.simulation.launches;
        let results: Vec<_> = launches
            .par_iter()
            .with_max_len(1)
            .map(|launch| self.simulate(launch, (&code, &module), &files, &limits))
            .collect();

        let mut run = self.model.empty_run();
        if self.assembles_ptx() {
            run.modes.insert("registers".to_owned(), "ptxas".to_owned());
        }
        run.tools.extend(ptxas::version(&code.text).map(|version| ("nvcc".to_owned(), version.to_owned())));
        for (launch, result) in launches.iter().zip(results) {
            let (symbol, config, simulated) = result.map_err(|fault| failed(fault, Some(&launch.kernel)))?;
            let index = run.trace_index(symbol, Kind::Kernel);
            set_counters(
                run.push(index, config, Launch { duration_ns: simulated.duration_ns, ..Launch::default() }),
                &simulated,
            );
        }
        Ok(run)
    }
}
