//! One launch from start to end: links the kernel, checks the launch, runs the sample and models the rest.

use super::cost::{Observed, Occupancy};
use super::machine::{self, Files, Machine, Memory};
use super::meter::{BlockTally, Count, Counts, Meter};
use super::ops::Thread;
use super::program::Program;
use super::ptx::{Function, Module};
use super::sample::{self, Sampled};
use super::sass::{self, Cost, Pressure};
use super::{Counter, Device, Fault, Launch};

/// The sample grows by this factor if its blocks differ in their work by more than `MAX_WORK_RATIO`.
const UNEVEN_SAMPLE_FACTOR: u64 = 8;
const MAX_WORK_RATIO: f64 = 1.02;
/// Blocks at an edge may differ more, since they skip halos and the like.
const MAX_EDGE_WORK_RATIO: f64 = 1.25;

pub struct Limits<'a> {
    pub sample_blocks: u64,
    pub max_block_instructions: u64,
    /// The simulator calls this often, and stops with its error as the reason.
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

/// The result of a launch.
#[derive(Clone, Debug)]
pub struct Simulated {
    pub duration_ns: f64,
    /// A ratio whose denominator is zero is left out.
    pub counters: Vec<(Counter, f64)>,
}

/// A kernel that is decoded and ready to launch.
pub struct Kernel<'a> {
    function: &'a Function,
    program: Program,
}

/// A launch that is known to fit the device.
struct Prepared<'a> {
    launch: &'a Launch,
    device: &'a Device,
    costs: Vec<Cost>,
    occupancy: Occupancy,
    registers: u32,
    spilled_registers: u32,
    memory: Memory,
}

impl<'a> Kernel<'a> {
    /// Decodes the kernel with this symbol, and the functions and variables that it can reach.
    ///
    /// `demangle` gives a variable's name in the source code. A launch may use that name or the symbol.
    pub fn link(module: &'a Module, symbol: &str, demangle: impl Fn(&str) -> String) -> Result<Self, Fault> {
        let function = module.kernels().find(|function| function.name == symbol);
        let function = function.ok_or_else(|| format!("the source has no kernel `{symbol}`"))?;
        Ok(Self { function, program: Program::link(module, function, &demangle)? })
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.program.layout.static_shared_bytes
    }

    /// `assembled` is absent for PTX that no compiler has seen, whose registers are then estimated.
    pub fn simulate(
        &self,
        launch: &Launch,
        files: &Files,
        device: &Device,
        assembled: Option<Assembled>,
        limits: &Limits,
    ) -> Result<Simulated, Fault> {
        let prepared = self.prepare(launch, files, device, assembled)?;
        let mut sample = self.run(&prepared, limits.sample_blocks, limits)?;
        let (blocks, _) = &sample;
        if blocks.iter().any(|(block, _)| block.weight > 1.0) && is_uneven(launch.grid, blocks) {
            sample = self.run(&prepared, limits.sample_blocks * UNEVEN_SAMPLE_FACTOR, limits)?;
        }
        let (blocks, machine) = sample;
        let mut total = Counts::default();
        for (block, tally) in &blocks {
            total.add(&tally.counts, block.weight);
        }
        let stack_bytes =
            assembled.map_or(self.program.routines[0].frame_bytes, |assembled| assembled.stack_bytes.into());
        let observed = Observed {
            device,
            grid: launch.grid,
            occupancy: prepared.occupancy,
            stack_bytes: stack_bytes as f64,
            blocks,
            total,
            max_atomics_per_line: machine.meter.max_atomics_per_line(),
        };
        let (duration_ns, mut counters) = observed.model();
        if assembled.is_none() {
            counters.push((Counter::EstimatedRegisters, prepared.registers.into()));
            counters.push((Counter::EstimatedSpilledRegisters, prepared.spilled_registers.into()));
        }
        Ok(Simulated { duration_ns, counters })
    }

    fn prepare<'p>(
        &self,
        launch: &'p Launch,
        files: &Files,
        device: &'p Device,
        assembled: Option<Assembled>,
    ) -> Result<Prepared<'p>, String> {
        let (layout, bounds) = (&self.program.layout, self.function.bounds);
        let threads: u64 = launch.block.into_iter().map(u64::from).product();
        if let Some(required) = bounds.required_block
            && required != launch.block.map(u64::from)
        {
            return Err(format!("it was compiled for `block = {required:?}` alone"));
        }
        if let Some(max) = bounds.max_threads
            && threads > max
        {
            return Err(format!("its launch bounds allow {max} threads, but `block` has {threads}"));
        }
        let pressure = Pressure::analyse(&self.program);
        let mut costs = sass::costs(&self.program, device);
        let (registers, spilled_registers) =
            assembled.map_or_else(|| pressure.estimate(bounds, threads, device), |assembled| (assembled.registers, 0));
        let spilled_words = assembled.map(|own| [own.spill_store_bytes / 4, own.spill_load_bytes / 4]);
        pressure.add_spills(&mut costs, spilled_words.unwrap_or([spilled_registers; 2]).map(f64::from));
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
            spilled_registers,
            memory: machine::bind(self.function, &self.program, launch, files)?,
        })
    }

    fn run<'m>(
        &'m self,
        prepared: &'m Prepared,
        wanted: u64,
        limits: &Limits,
    ) -> Result<(Vec<(Sampled, BlockTally)>, Machine<'m>), Fault> {
        let Prepared { launch: &Launch { grid, block, dynamic_shared_bytes, .. }, device, occupancy, .. } = *prepared;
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

    /// Runs the launch, and returns the contents of the buffer that was passed as this argument.
    #[cfg(test)]
    pub(super) fn output(
        &self,
        launch: &Launch,
        files: &Files,
        argument: usize,
        limits: &Limits,
    ) -> Result<Vec<u8>, Fault> {
        let device = Device::built_in("h100")?;
        let prepared = self.prepare(launch, files, &device, None)?;
        let (_, machine) = self.run(&prepared, limits.sample_blocks, limits)?;
        let buffer = machine.memory.buffers.iter().find(|buffer| buffer.label == format!("argument {}", argument + 1));
        let Some(buffer) = buffer else { return Ok(Vec::new()) };
        let mut bytes = vec![0; buffer.bytes as usize];
        for (at, byte) in bytes.chunks_mut(1).enumerate() {
            buffer.read(at, byte);
        }
        Ok(bytes)
    }
}

/// Whether the sampled blocks differ in their work. The far edges of a grid may be ragged, so they are left out. In a
/// one-dimensional grid the first block is included, because a grid-stride loop gives the early blocks one more
/// iteration than the late ones.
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
    of_work.into_iter().any(|count| differs(count, MAX_WORK_RATIO, sample::is_line(grid)))
        || differs(Count::Instructions, MAX_EDGE_WORK_RATIO, true)
}
