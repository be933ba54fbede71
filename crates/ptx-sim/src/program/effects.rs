//! Which buffers a kernel can touch, judged from its code alone.
//!
//! Each register gets the set of origins that can flow into it, whatever the path. Shared and local memory are each one
//! more register. An answer may be too wide, which only costs time.

use std::ops::Range;

use super::{Instruction, Preset, Program, Routine};
use crate::address::{self, Space};
use crate::ops::{Action, Place, Transfer};
use crate::registers::Register;

/// A set of origins. Each bit above the named ones is a word of the parameters, and the last is all the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origins(u128);

/// Any value from global or constant memory.
const DATA: u128 = 1;
/// Such a value, if it may be a pointer.
const LOADED_POINTER: u128 = 1 << 1;
/// The address of a global variable.
const VARIABLE: u128 = 1 << 2;
/// Anything that an address can be based on.
const BASE: u128 = 1 << 3;
const FIRST_WORD: usize = 4;

impl Origins {
    fn of_parameters(bytes: Range<usize>) -> u128 {
        (bytes.start / 4..bytes.end.div_ceil(4)).fold(0, |bits, word| bits | 1 << (FIRST_WORD + word).min(127))
    }

    /// Whether any of these bytes of the parameters is among the origins.
    pub fn has_parameters(self, bytes: Range<usize>) -> bool {
        self.0 & Self::of_parameters(bytes) != 0
    }

    pub fn has_variables(self) -> bool {
        self.0 & VARIABLE != 0
    }

    /// Whether an address of these origins may lie in any buffer at all.
    pub fn has_loaded_pointer(self) -> bool {
        self.0 & LOADED_POINTER != 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effects {
    /// The origins of the addresses in global memory that it reads, and of those that it writes.
    pub reads: Origins,
    pub writes: Origins,
    pub prints: bool,
    /// It writes in a way that is meant for the host to see while it runs.
    pub signals: bool,
}

#[derive(Clone, PartialEq)]
struct Analysis {
    /// This is indexed by routine, and then by id.
    registers: Vec<Vec<u128>>,
    shared: u128,
    local: u128,
    effects: Effects,
}

impl Effects {
    pub fn analyse(program: &Program) -> Self {
        let prints = program.routines.iter().any(|routine| routine.name == "vprintf");
        let mut analysis = Analysis {
            registers: program.routines.iter().map(|routine| preset_origins(routine, program)).collect(),
            shared: 0,
            local: 0,
            effects: Self { prints, ..Self::default() },
        };
        loop {
            let before = analysis.clone();
            for (index, routine) in program.routines.iter().enumerate() {
                for block in &routine.blocks {
                    block.instructions.iter().for_each(|instruction| analysis.learn(program, index, instruction));
                }
            }
            if analysis == before {
                return analysis.effects;
            }
        }
    }
}

fn parameter_start(program: &Program) -> u64 {
    Space::Constant.generic(program.layout.parameters.first().map_or(program.layout.constant_bytes, |slot| slot.offset))
}

fn preset_origins(routine: &Routine, program: &Program) -> Vec<u128> {
    let mut origins = vec![0; routine.ids as usize];
    let parameters = parameter_start(program)..Space::Constant.generic(program.layout.constant_bytes);
    for (register, preset) in &routine.presets {
        origins[register.id as usize] = match *preset {
            Preset::Constant(bits) if parameters.contains(&bits) => BASE | u128::MAX << FIRST_WORD,
            Preset::Constant(bits) if address::is_of_host(bits) => 0,
            Preset::Constant(_) => BASE | VARIABLE,
            Preset::Frame(_) | Preset::Special(crate::ops::Special::Workspace(_)) => BASE,
            Preset::Special(_) => 0,
        };
    }
    origins
}

impl Analysis {
    fn of(&self, routine: usize, registers: &[Register]) -> u128 {
        registers.iter().fold(0, |origins, register| origins | self.registers[routine][register.id as usize])
    }

    fn learn(&mut self, program: &Program, routine: usize, instruction: &Instruction) {
        self.effects.signals |= match &instruction.action {
            Action::Load(_) => false,
            Action::Store(store) => store.is_volatile && matches!(store.place.space, None | Some(Space::Global)),
            _ => instruction.has("sys"),
        };
        let operands = self.of(routine, &instruction.reads);
        let result = match &instruction.action {
            Action::Load(load) if load.is_parameter => self.parameter(program, routine, load),
            Action::Compute(_) | Action::Collective(_) => match instruction.name() {
                "mul" | "shl" | "setp" => operands & !(LOADED_POINTER | BASE),
                "mad" => operands & !LOADED_POINTER | self.of(routine, instruction.reads.get(2..).unwrap_or_default()),
                // A pointer that was copied word by word is put together again.
                "mov" if instruction.reads.len() > 1 && operands & DATA != 0 => operands | LOADED_POINTER,
                "cvta" if !instruction.has("global") => operands | BASE,
                _ => operands,
            },
            action => self.access(routine, instruction, action),
        };
        for register in &instruction.writes {
            self.registers[routine][register.id as usize] |= result;
        }
    }

    fn parameter(&mut self, program: &Program, routine: usize, load: &Transfer) -> u128 {
        let presets = &program.routines[routine].presets;
        let base = if load.element.bits == 64 || load.values.len() > 1 { BASE } else { 0 };
        match presets.iter().find(|(register, _)| *register == load.place.base) {
            Some((_, Preset::Constant(address))) => {
                let offset = address.wrapping_add(load.place.offset).wrapping_sub(parameter_start(program));
                let offset = offset.min(u32::MAX.into()) as usize;
                base | Origins::of_parameters(offset..offset + load.bytes())
            }
            Some(_) => self.local,
            None => self.local | self.of(routine, &[load.place.base]),
        }
    }

    /// Returns the origins of the result.
    fn access(&mut self, routine: usize, instruction: &Instruction, action: &Action) -> u128 {
        let operands = self.of(routine, &instruction.reads);
        // The address is the first operand, even where a matrix access has it in a scratch register.
        let (address, values) = instruction.reads.split_at(instruction.reads.len().min(1));
        let (address, values) = (self.of(routine, address), self.of(routine, values));
        match action {
            Action::Load(load) => {
                self.read(load.place, operands, load.element.bits == 64 && load.element.format().is_none())
            }
            Action::Store(store) => {
                self.write(store.place, address, values);
                0
            }
            Action::Atomic(atomic) => {
                self.write(atomic.transfer.place, address, values);
                self.read(atomic.transfer.place, address, atomic.transfer.element.bits == 64)
            }
            Action::Copy(copy) => {
                let copied = self.read(copy.from, values, false);
                self.write(copy.to, address, copied);
                0
            }
            Action::Sequence(steps) => {
                steps.iter().fold(operands, |origins, step| origins | self.access(routine, instruction, step))
            }
            _ => operands,
        }
    }

    fn read(&mut self, place: Place, address: u128, may_be_pointer: bool) -> u128 {
        let loaded = if may_be_pointer { DATA | LOADED_POINTER } else { DATA };
        match place.space {
            Some(Space::Shared) => self.shared | if self.shared & DATA != 0 { loaded } else { 0 },
            Some(Space::Local) => self.local,
            Some(Space::Constant) => loaded,
            Some(Space::Global) => {
                self.effects.reads.0 |= targets(address);
                loaded
            }
            None => {
                self.effects.reads.0 |= targets(address);
                loaded | self.shared | self.local | address & !BASE
            }
        }
    }

    fn write(&mut self, place: Place, address: u128, values: u128) {
        if matches!(place.space, None | Some(Space::Shared)) {
            self.shared |= values;
        }
        if matches!(place.space, None | Some(Space::Local)) {
            self.local |= values;
        }
        if matches!(place.space, None | Some(Space::Global)) {
            self.effects.writes.0 |= targets(address);
        }
    }
}

/// An address with no other base must have come from memory.
fn targets(address: u128) -> u128 {
    if address & (BASE | DATA) == DATA { address | LOADED_POINTER } else { address }
}
