//! A launch that someone wrote down, and that starts from fresh buffers.

use super::arguments::{self, Files};
use super::kernel::{self, Assembled, Limits, Linked, Simulated};
use super::machine::{Origin, Setup};
use super::memory::{Buffer, Memory};
use super::program::Globals;
use super::ptx::{Function, Module};
use super::{Device, Fault, Launch, address};

/// A kernel that is decoded and ready for such launches.
pub struct Kernel<'a> {
    function: &'a Function,
    pub(crate) linked: Linked,
    demangle: fn(&str) -> String,
}

impl<'a> Kernel<'a> {
    /// Decodes the kernel with this symbol, and the functions and variables that it can reach.
    ///
    /// `demangle` gives a variable's name in the source code. A launch may use that name or the symbol.
    pub fn link(module: &'a Module, symbol: &str, demangle: fn(&str) -> String) -> Result<Self, Fault> {
        let function = kernel::find(module, symbol)?;
        Ok(Self { function, linked: Linked::new(module, function, Globals::FirstBuffers)?, demangle })
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.linked.program.layout.static_shared_bytes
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
        let compiled = self.linked.compile(device, assembled, launch.block.into_iter().map(u64::from).product());
        let (setup, memory) = self.set_up(launch, files, device, compiled.registers)?;
        Ok(self.linked.time(&compiled, &setup, &memory, device, limits)?.0)
    }

    pub(crate) fn set_up(
        &self,
        launch: &Launch,
        files: &Files,
        device: &Device,
        registers: u32,
    ) -> Result<(Setup, Memory), Fault> {
        let mut thread = self.linked.thread(launch.grid, launch.block, launch.dynamic_shared_bytes, device);
        self.linked.fit(&thread, registers, device)?;
        let layout = &self.linked.program.layout;
        let (mut memory, constant) = arguments::bind(self.function, layout, launch, files, &self.demangle)?;
        // Any kernel that asks for its grid's barrier is taken to be launched cooperatively.
        thread.workspace = address::of_buffer(memory.buffers.len());
        memory.buffers.push(Buffer::workspace());
        Ok((Setup { origin: Origin::Described, thread, constant }, memory))
    }
}
