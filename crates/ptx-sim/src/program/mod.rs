//! One kernel and all that it can call, with names resolved and instructions decoded.

mod flow;
mod layout;
mod lower;
pub mod names;

pub use self::layout::{Layout, Slot};
use super::Fault;
use super::ops::{self, Action};
use super::ptx::{Function, Module};
use super::registers::{Condition, Register};

pub struct Program {
    /// The first routine is the kernel.
    pub routines: Vec<Routine>,
    pub layout: Layout,
    /// The number of instructions, including the blocks' ends. Each has an `id` below this.
    pub instructions: usize,
}

pub struct Routine {
    pub name: String,
    /// A function that is only declared has no blocks. Otherwise the entry comes first, and each join after its
    /// branches.
    pub blocks: Vec<Block>,
    pub rows: u32,
    pub presets: Vec<(Register, Preset)>,
    pub predicates: Vec<Register>,
    /// The size of its frame on a thread's stack, which holds local variables and the arguments of calls.
    pub frame_bytes: u64,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// What a register holds from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Special(ops::Special),
    /// The address of this offset in the frame.
    Frame(u64),
}

pub struct Block {
    pub instructions: Vec<Instruction>,
    pub end: End,
    /// The id and the line are those of the block's end.
    pub id: usize,
    pub line: u32,
    pub may_unroll: bool,
}

pub enum End {
    Jump(usize),
    Branch { condition: Condition, taken: usize, otherwise: usize },
    Indexed { index: Register, targets: Vec<usize> },
    Return,
    Exit,
}

impl End {
    pub fn successors(&self) -> Vec<usize> {
        match self {
            Self::Jump(target) => vec![*target],
            Self::Branch { taken, otherwise, .. } => vec![*otherwise, *taken],
            Self::Indexed { targets, .. } => targets.clone(),
            Self::Return | Self::Exit => Vec::new(),
        }
    }

    fn retarget(&mut self, place: &[usize]) {
        match self {
            Self::Jump(target) => *target = place[*target],
            Self::Branch { taken, otherwise, .. } => {
                *taken = place[*taken];
                *otherwise = place[*otherwise];
            }
            Self::Indexed { targets, .. } => targets.iter_mut().for_each(|target| *target = place[*target]),
            Self::Return | Self::Exit => {}
        }
    }

    pub fn reads(&self) -> Option<Register> {
        match self {
            Self::Branch { condition, .. } => Some(condition.predicate),
            Self::Indexed { index, .. } => Some(*index),
            _ => None,
        }
    }
}

pub struct Instruction {
    pub id: usize,
    pub line: u32,
    pub opcode: String,
    pub guard: Option<Condition>,
    pub action: Action,
    /// The registers that it reads, in the order of the operands and then the guard.
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
}

impl Instruction {
    /// The opcode without its modifiers.
    pub fn name(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.opcode.split('.').skip(1).any(|own| own == modifier)
    }
}

impl Program {
    pub fn uses_reserved_shared_memory(&self) -> bool {
        let mut presets = self.routines.iter().flat_map(|routine| &routine.presets);
        presets.any(|(_, preset)| matches!(preset, Preset::Special(ops::Special::Reserved(_))))
    }

    pub fn link(module: &Module, kernel: &Function, demangle: &dyn Fn(&str) -> String) -> Result<Self, Fault> {
        let (functions, variables) = layout::reachable(module, kernel);
        let layout = Layout::new(&functions, &variables, demangle)?;
        let mut instructions = 0;
        let routines = functions.iter().map(|function| lower::routine(function, &layout, &mut instructions));
        Ok(Self { routines: routines.collect::<Result<_, _>>()?, layout, instructions })
    }
}
