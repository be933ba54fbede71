//! One launch from start to end: finds the kernel, checks the launch, runs the sample and models the rest.

use super::cost::{Observed, Occupancy};
use super::machine::{self, Files, Machine, Memory};
use super::meter::{BlockTally, Count, Counts, Meter};
use super::native::{self, Cost, Pressure};
use super::ops::Thread;
use super::program::Program;
use super::ptx::{Function, Module};
use super::sample::{self, Sampled};
use super::{Device, Fault};
use crate::kernel::{KernelName, Pattern, short_names};
use crate::model::run::LaunchConfig;
use crate::model::sim_launch::SimLaunch;
use crate::{metric, words};

/// The sample grows this many times where its blocks differ in their work by more than `EVEN`.
const UNEVEN_GROWTH: u64 = 8;
const EVEN: f64 = 1.02;
/// Blocks at an edge skip halos and the like.
const EVEN_AT_EDGES: f64 = 1.25;

pub struct Limits<'a> {
    pub sample_blocks: u64,
    pub block_instructions: u64,
    /// Asked often whether to go on. Its error is the reason to stop.
    pub check: &'a dyn Fn() -> Result<(), String>,
}

/// What `ptxas -v` says of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Assembled {
    pub registers: u32,
    pub stack_bytes: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
}

pub struct Simulated {
    pub shape: LaunchConfig,
    pub duration_ns: f64,
    pub counters: Vec<(&'static str, f64)>,
}

pub struct Kernel<'a> {
    function: &'a Function,
    program: Program,
}

/// A launch that is known to fit the device.
struct Prepared<'a> {
    launch: &'a SimLaunch,
    device: &'a Device,
    costs: Vec<Cost>,
    occupancy: Occupancy,
    registers: u32,
    lacking_registers: u32,
    memory: Memory,
}

impl<'a> Kernel<'a> {
    pub fn find(module: &'a Module, name: &str) -> Result<Self, Fault> {
        let kernels = module.functions.iter().filter(|function| function.is_kernel && function.body.is_some());
        let named: Vec<_> = kernels.map(|function| (function, KernelName::parse(&function.name))).collect();
        let pattern = Pattern::Exact(KernelName::parse(name));
        let mut found: Vec<_> = named.iter().filter(|(function, _)| function.name == name).collect();
        if found.is_empty() {
            found.extend(named.iter().filter(|(_, own)| pattern.matches(own)));
        }
        let listed = |kernels: &[&(&Function, KernelName)]| short_names(kernels.iter().map(|(_, name)| name));
        match found[..] {
            [(function, _)] => Ok(Self { function, program: Program::link(module, function)? }),
            [] if named.is_empty() => {
                Err("the source has no kernel; a template needs an explicit instance".to_owned().into())
            }
            [] => {
                let all = listed(&named.iter().collect::<Vec<_>>());
                Err(match words::nearest(name, all.iter().map(String::as_str)) {
                    Some((nearest, 0.6..)) => format!("the source has no such kernel; did you mean `{nearest}`?"),
                    _ => format!("the source has no such kernel, only {}", words::list(&all, 10)),
                }
                .into())
            }
            _ => {
                Err(format!("several kernels have this name; write one of {}", words::list(listed(&found), 10)).into())
            }
        }
    }

    pub fn symbol(&self) -> &str {
        &self.function.name
    }

    /// `assembled` is absent for PTX that no compiler has seen, whose registers are then estimated.
    pub fn simulate(
        &self,
        launch: &SimLaunch,
        files: &Files,
        device: &Device,
        assembled: Option<Assembled>,
        limits: &Limits,
    ) -> Result<Simulated, Fault> {
        let prepared = self.prepare(launch, files, device, assembled)?;
        let mut run = self.run(&prepared, limits.sample_blocks, limits)?;
        if run.0.iter().any(|(block, _)| block.weight > 1.0) && is_uneven(launch.grid, &run.0) {
            run = self.run(&prepared, limits.sample_blocks * UNEVEN_GROWTH, limits)?;
        }
        let (blocks, machine) = run;
        let mut total = Counts::default();
        blocks.iter().for_each(|(block, tally)| total.add(&tally.counts, block.weight));
        let stack_bytes =
            assembled.map_or(self.program.routines[0].frame_bytes, |assembled| assembled.stack_bytes.into());
        let observed = Observed {
            device,
            grid: launch.grid,
            occupancy: prepared.occupancy,
            stack_bytes: stack_bytes as f64,
            blocks,
            total,
            most_atomics_on_a_line: machine.meter.most_atomics_on_a_line(),
        };
        let (duration_ns, mut counters) = observed.model();
        let estimates = [
            (metric::ESTIMATED_REGISTERS, prepared.registers),
            (metric::SPILLED_REGISTERS, prepared.lacking_registers),
        ];
        counters
            .extend(estimates.into_iter().filter(|_| assembled.is_none()).map(|(name, count)| (name, count.into())));
        let shape = LaunchConfig {
            grid: Some(launch.grid),
            block: Some(launch.block),
            registers: assembled.map(|assembled| assembled.registers),
            static_shared_bytes: Some(self.program.layout.static_shared_bytes as u32),
            dynamic_shared_bytes: Some(launch.dynamic_shared_bytes),
            inputs: None,
        };
        Ok(Simulated { shape, duration_ns, counters })
    }

    fn prepare<'p>(
        &self,
        launch: &'p SimLaunch,
        files: &Files,
        device: &'p Device,
        assembled: Option<Assembled>,
    ) -> Result<Prepared<'p>, String> {
        let (layout, bounds) = (&self.program.layout, self.function.bounds);
        let threads: u64 = launch.block.into_iter().map(u64::from).product();
        if let Some(required) = bounds.required_block.filter(|required| *required != launch.block.map(u64::from)) {
            return Err(format!("it was compiled for `block = {required:?}` alone"));
        }
        if let Some(most) = bounds.most_threads.filter(|most| threads > *most) {
            return Err(format!("its launch bounds allow {most} threads, but `block` has {threads}"));
        }
        let (pressure, mut costs) = (Pressure::of(&self.program), native::costs(&self.program, device));
        let (registers, lacking_registers) =
            assembled.map_or_else(|| pressure.estimate(bounds, threads, device), |assembled| (assembled.registers, 0));
        let spilt_words = assembled.map(|own| [own.spill_store_bytes / 4, own.spill_load_bytes / 4]);
        pressure.add_spills(&mut costs, spilt_words.unwrap_or([lacking_registers; 2]).map(f64::from));
        let shared_bytes = layout.dynamic_shared_offset.min(1 << 40) + u64::from(launch.dynamic_shared_bytes);
        let occupancy = Occupancy::new(device, threads, registers, shared_bytes);
        if occupancy.blocks() == 0 {
            return Err(format!(
                "a block of {threads} threads with {registers} registers each and {shared_bytes} bytes of shared \
                 memory does not fit on the device; lower `block` or `dynamic_shared_bytes`"
            ));
        }
        Ok(Prepared {
            launch,
            device,
            costs,
            occupancy,
            registers,
            lacking_registers,
            memory: machine::bind(self.function, &self.program, launch, files)?,
        })
    }

    fn run<'m>(
        &'m self,
        prepared: &'m Prepared,
        wanted: u64,
        limits: &Limits,
    ) -> Result<(Vec<(Sampled, BlockTally)>, Machine<'m>), Fault> {
        let Prepared { launch: &SimLaunch { grid, block, dynamic_shared_bytes, .. }, device, occupancy, .. } =
            *prepared;
        let l1 = occupancy.l1(device, grid.into_iter().map(f64::from).product());
        let (warps, buffers) = (occupancy.warps_per_block as usize, prepared.memory.buffers.len());
        let meter = Meter::new(&self.program, &prepared.costs, device, warps, l1, buffers);
        let multiprocessors = device.multiprocessors;
        let thread = Thread { number: 0, block_index: [0; 3], block, grid, dynamic_shared_bytes, multiprocessors };
        let mut machine = Machine::new(&self.program, prepared.memory.clone(), meter, thread);
        let mut blocks = Vec::new();
        for block in sample::choose(grid, wanted) {
            machine.run_block(block, limits)?;
            blocks.push((block, machine.meter.end_block()));
        }
        Ok((blocks, machine))
    }

    /// What the buffer that is this argument holds after the launch.
    #[cfg(test)]
    pub(super) fn output(
        &self,
        launch: &SimLaunch,
        files: &Files,
        argument: usize,
        limits: &Limits,
    ) -> Result<Vec<u8>, Fault> {
        let device = Device::built_in("h100")?;
        let prepared = self.prepare(launch, files, &device, None)?;
        let (_, machine) = self.run(&prepared, limits.sample_blocks, limits)?;
        let buffer = machine.memory.buffers.iter().find(|buffer| buffer.label == format!("argument {}", argument + 1));
        let mut bytes = vec![0; buffer.map_or(0, |buffer| buffer.bytes as usize)];
        buffer
            .into_iter()
            .for_each(|buffer| bytes.chunks_mut(1).enumerate().for_each(|(at, byte)| buffer.read(at, byte)));
        Ok(bytes)
    }
}

/// A grid's far edges may be ragged, and say nothing of the rest. In a line of blocks, a loop over the grid gives all up
/// to some point one more round, which the first block and the last but one show.
fn is_uneven(grid: [u32; 3], blocks: &[(Sampled, BlockTally)]) -> bool {
    let differs = |count: Count, ratio: f64, with_near_edges: bool| {
        let is_compared = |index: [u32; 3]| {
            (0..3).all(|axis| grid[axis] <= 2 || (index[axis] + 1 < grid[axis] && (index[axis] > 0 || with_near_edges)))
        };
        let counts =
            || blocks.iter().filter(|(block, _)| is_compared(block.index)).map(|(_, tally)| tally.counts[count]);
        counts().fold(0.0, f64::max) > ratio * counts().fold(f64::INFINITY, f64::min)
    };
    let of_work = [Count::Instructions, Count::GlobalSectors, Count::SharedWavefronts];
    of_work.into_iter().any(|count| differs(count, EVEN, sample::is_line(grid)))
        || differs(Count::Instructions, EVEN_AT_EDGES, true)
}
