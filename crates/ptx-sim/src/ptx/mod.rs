//! Parses PTX into a syntax tree. Opcodes stay text, so that an unknown one fails only the kernels that reach it.

mod lexer;
mod link;
mod operands;
mod parser;

use std::collections::HashMap;

pub use self::parser::parse;

/// A parsed PTX file.
#[derive(Debug, Default)]
pub struct Module {
    pub(crate) functions: Vec<Function>,
    pub(crate) variables: Vec<Variable>,
    linkages: HashMap<String, Linkage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Linkage {
    Internal,
    /// Other modules can see it.
    Visible,
    /// Another module defines it.
    External,
}

impl Module {
    /// The symbols of the kernels that the file defines, in its order.
    pub fn kernel_symbols(&self) -> impl Iterator<Item = &str> {
        self.kernels().map(|kernel| kernel.name.as_str())
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel && function.body.is_some())
    }
}

#[derive(Debug, Default)]
pub struct Function {
    pub name: String,
    pub line: u32,
    pub is_kernel: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    pub bounds: Bounds,
    /// This is `None` for a function that is only declared.
    pub body: Option<Vec<Statement>>,
}

/// What `__launch_bounds__` and the like become.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub max_threads: Option<u64>,
    pub required_block: Option<[u64; 3]>,
    pub required_cluster: Option<[u64; 3]>,
    pub min_blocks: Option<u64>,
    pub max_registers: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    Parameter,
    Local,
    Shared,
    Constant,
    Global,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub line: u32,
    pub storage: Storage,
    /// The type's name, such as `f32`.
    pub type_name: String,
    pub element_bytes: u64,
    /// The size is zero for an array of no stated length.
    pub bytes: u64,
    pub alignment: u64,
    /// `%r<8>` declares `%r0` to `%r7`.
    pub numbered: Option<u64>,
    pub initial: Vec<Operand>,
}

#[derive(Debug)]
pub enum Statement {
    OpenScope,
    CloseScope,
    Declare(Variable),
    Label(String),
    /// The table of an indexed branch.
    Targets(String, Vec<String>),
    NoUnroll,
    Instruction(Instruction),
}

#[derive(Debug)]
pub struct Instruction {
    pub line: u32,
    pub guard: Option<Operand>,
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub opcode: String,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Name(String),
    Integer(u64),
    Single(u32),
    Double(u64),
    Not(Box<Operand>),
    Plus(Box<Operand>, u64),
    /// `p|q`
    Pair(Box<Operand>, Box<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `[a]`, and with coordinates for textures and tensors.
    Address(Vec<Operand>),
    /// `(a, b)`
    List(Vec<Operand>),
    /// `generic(a)`, or a mask as in `0xFF00(a)`.
    Applied(Box<Operand>, Box<Operand>),
}

impl Operand {
    pub fn each_name<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        match self {
            Self::Name(name) => visit(name),
            Self::Integer(_) | Self::Single(_) | Self::Double(_) => {}
            Self::Not(inner) | Self::Plus(inner, _) | Self::Applied(_, inner) => inner.each_name(visit),
            Self::Pair(first, second) => [first, second].into_iter().for_each(|part| part.each_name(visit)),
            Self::Vector(parts) | Self::Address(parts) | Self::List(parts) => {
                parts.iter().for_each(|part| part.each_name(visit));
            }
        }
    }
}
