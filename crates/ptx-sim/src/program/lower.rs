//! A function's statements as basic blocks.

use rustc_hash::FxHashSet;

use super::names::{Meaning, Names};
use super::rows::{self, Assignment};
use super::{Block, End, Instruction, Layout, Routine, flow};
use crate::Fault;
use crate::address::Space;
use crate::number::Type;
use crate::ops::{self, Action, Operands};
use crate::ptx::{self, Function, Operand, Statement};

/// Consecutive instructions, each with its scope. Only the last can be a branch.
#[derive(Default)]
struct Segment<'a> {
    instructions: Vec<(usize, &'a ptx::Instruction)>,
    no_unroll: bool,
}

fn leaves(instruction: &ptx::Instruction) -> bool {
    matches!(instruction.opcode.split('.').next(), Some("bra" | "brx" | "ret" | "exit"))
}

/// `next_id` numbers the instructions of the whole program.
///
/// Decoding fixes each operand's rows, and choosing those needs the decoded function. So it is decoded twice.
pub fn routine(function: &Function, layout: &Layout, next_id: &mut usize) -> Result<Routine, Fault> {
    let draft = decoded(function, layout, Assignment::default(), &mut next_id.clone())?;
    decoded(function, layout, rows::assign(&draft), next_id)
}

fn decoded(
    function: &Function,
    layout: &Layout,
    assignment: Assignment,
    next_id: &mut usize,
) -> Result<Routine, Fault> {
    let mut names = Names::new(layout, &assignment.registers);
    let (mut parameters, mut results) = (Vec::new(), Vec::new());
    if function.is_kernel {
        for (parameter, slot) in function.parameters.iter().zip(&layout.parameters) {
            names.define(&parameter.name, Meaning::Address(Space::Constant.generic(slot.offset)));
        }
    } else {
        parameters.extend(function.parameters.iter().map(|parameter| names.declare_in_frame(parameter)));
        results.extend(function.results.iter().map(|result| names.declare_in_frame(result)));
    }
    let mut blocks = match &function.body {
        Some(body) => flow::ordered(blocks(&split(body, &mut names), &mut names, function.line, next_id)?),
        None => Vec::new(),
    };
    mark_unused_results(&mut blocks);
    let Names { ids, presets, predicates, frame_bytes, .. } = names;
    let Assignment { rows, undefined, .. } = assignment;
    Ok(Routine {
        name: function.name.clone(),
        blocks,
        ids,
        rows,
        undefined,
        presets,
        predicates,
        frame_bytes,
        parameters,
        results,
    })
}

/// nvcc writes `atom` even where `red` would do.
fn mark_unused_results(blocks: &mut [Block]) {
    let mut read: FxHashSet<_> = blocks.iter().filter_map(|block| block.end.reads()).collect();
    read.extend(blocks.iter().flat_map(|block| &block.instructions).flat_map(|instruction| &instruction.reads));
    for instruction in blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        if let Action::Atomic(atomic) = &mut instruction.action {
            atomic.is_result_used = instruction.writes.iter().any(|result| read.contains(result));
        }
    }
}

/// Declares every name first, since a branch may lead to a later label.
fn split<'a>(body: &'a [Statement], names: &mut Names) -> Vec<Segment<'a>> {
    let (mut segments, mut current) = (Vec::new(), Segment::default());
    for statement in body {
        match statement {
            Statement::OpenScope => names.open_scope(),
            Statement::CloseScope => names.close_scope(),
            Statement::Declare(variable) => names.declare(variable),
            Statement::Targets(name, labels) => names.define(name, Meaning::Targets(labels.clone())),
            Statement::NoUnroll => current.no_unroll = true,
            Statement::Label(name) => {
                segments.push(std::mem::take(&mut current));
                names.define(name, Meaning::Label(segments.len()));
            }
            Statement::Instruction(instruction) => {
                current.instructions.push((names.current, instruction));
                if leaves(instruction) {
                    segments.push(std::mem::take(&mut current));
                }
            }
        }
    }
    segments.push(current);
    segments
}

/// Makes a block for each segment, then one that returns, then one for each guarded `ret`, `exit` or `brx`.
fn blocks(segments: &[Segment], names: &mut Names, mut line: u32, next_id: &mut usize) -> Result<Vec<Block>, Fault> {
    let mut id = || std::mem::replace(next_id, *next_id + 1);
    let (mut blocks, mut added) = (Vec::new(), vec![(End::Return, line)]);
    for (index, segment) in segments.iter().enumerate() {
        let (mut instructions, mut end) = (Vec::new(), End::Jump(index + 1));
        for &(scope, written) in &segment.instructions {
            names.current = scope;
            line = written.line;
            let fault = |reason: String| Fault::at(line, format!("`{}` is not valid: {reason}", written.opcode));
            let guard = written.guard.as_ref().map(|guard| ops::condition(guard, names)).transpose().map_err(fault)?;
            if !leaves(written) {
                let (action, Operands { mut reads, writes, controls }) = ops::decode(written, names)
                    .unwrap_or_else(|reason| (Action::Unsupported(reason), Operands::default()));
                reads.extend(guard.map(|guard| guard.predicate));
                let (opcode, scratches) = (written.opcode.clone(), std::mem::take(&mut names.scratches));
                instructions.push(Instruction {
                    id: id(),
                    line,
                    opcode,
                    guard,
                    steers: false,
                    action,
                    reads,
                    writes,
                    controls,
                    scratches,
                });
                continue;
            }
            end = match (ending(written, names).map_err(fault)?, guard) {
                (end, None) => end,
                (End::Jump(taken), Some(condition)) => End::Branch { condition, taken, otherwise: index + 1 },
                (end, Some(condition)) => {
                    added.push((end, line));
                    End::Branch { condition, taken: segments.len() + added.len() - 1, otherwise: index + 1 }
                }
            };
        }
        blocks.push(Block { instructions, end, id: id(), line, may_unroll: !segment.no_unroll });
    }
    let bare = |(end, line)| Block { instructions: Vec::new(), end, id: id(), line, may_unroll: false };
    blocks.extend(added.into_iter().map(bare));
    Ok(blocks)
}

fn ending(instruction: &ptx::Instruction, names: &mut Names) -> Result<End, String> {
    let label = |names: &Names, name: &str| match names.find(name) {
        Some((_, Meaning::Label(block))) => Ok(*block),
        _ => Err(format!("there is no label `{name}`")),
    };
    match (instruction.opcode.split('.').next(), &instruction.operands[..]) {
        (Some("ret"), []) => Ok(End::Return),
        (Some("exit"), []) => Ok(End::Exit),
        (Some("bra"), [Operand::Name(name)]) => label(names, name).map(End::Jump),
        (Some("brx"), [index, Operand::Name(table)]) => {
            let Some((_, Meaning::Targets(labels))) = names.find(table) else {
                return Err(format!("there is no table `{table}`"));
            };
            let targets = labels.iter().map(|name| label(names, name)).collect::<Result<_, _>>()?;
            Ok(End::Indexed { index: names.source(index, Type::U32)?, targets })
        }
        _ => Err("its operands are wrong".to_owned()),
    }
}
