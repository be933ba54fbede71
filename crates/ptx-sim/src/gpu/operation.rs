//! One piece of a program's work on the device, and how its values are computed.

use std::sync::Arc;

use super::buffers::{Area, Buffers, Extent, WORKSPACE, digest};
use super::launches::Bound;
use super::{Caveats, Options};
use crate::memory::Buffer;
use crate::{Fault, grid};

/// Copying this many bytes takes about as long as one warp instruction.
const BYTES_PER_INSTRUCTION: u64 = 32;

/// A device has far more memory than a CI runner, and running out would end perfgate with no report.
const MAX_STORED_BYTES: u64 = 16 << 30;

/// Work that the CPU does in a kernel's place. It gets its inputs' rows and its output's, packed.
pub struct Task {
    pub name: String,
    /// Two tasks with the same key and areas compute the same function.
    pub key: Vec<u8>,
    pub inputs: Vec<Area>,
    pub output: Area,
    pub reads_output: bool,
    /// It counts against the budget as this many warp instructions.
    pub instructions: u64,
    pub run: Run,
}

type Run = Box<dyn Fn(&[Vec<u8>], &mut [u8]) + Send + Sync>;

enum Work {
    Write(Extent, Arc<Vec<u8>>),
    Fill(Extent, u8),
    Copy { to: Extent, from: Extent },
    Launch(Arc<Bound>),
    Task { task: Task, inputs: Vec<Extent>, output: Extent },
}

pub struct Operation {
    /// Operations with one key do the same to the same memory.
    pub key: u64,
    /// The buffers that it may read, and those that it may write.
    pub reads: Arc<[usize]>,
    pub writes: Arc<[usize]>,
    /// It certainly leaves nothing of this buffer's content.
    pub replaces: Option<usize>,
    work: Work,
}

/// What an operation really did.
pub struct Done {
    pub read: Vec<usize>,
    pub written: Vec<usize>,
    /// The written buffers whose content may not be what it was.
    pub altered: Vec<usize>,
    pub instructions: u64,
    /// Doing it again on the same memory would add nothing.
    pub is_repeatable: bool,
}

impl Operation {
    fn transfer(key: u64, reads: &[usize], to: Extent, work: Work) -> Self {
        let replaces = Some(to.buffer).filter(|buffer| to.is_whole && !reads.contains(buffer));
        Self { key, reads: reads.into(), writes: [to.buffer].into(), replaces, work }
    }

    pub fn write(to: Extent, data_digest: u64, data: Arc<Vec<u8>>) -> Self {
        Self::transfer(digest(("write", to, data_digest)), &[], to, Work::Write(to, data))
    }

    pub fn fill(to: Extent, byte: u8) -> Self {
        Self::transfer(digest(("fill", to, byte)), &[], to, Work::Fill(to, byte))
    }

    pub fn copy(to: Extent, from: Extent) -> Self {
        Self::transfer(digest(("copy", to, from)), &[from.buffer], to, Work::Copy { to, from })
    }

    pub fn task(task: Task, buffers: &Buffers) -> Result<Self, Fault> {
        let inputs = task.inputs.iter().map(|area| buffers.extent(*area)).collect::<Result<Vec<_>, _>>()?;
        let output = buffers.extent(task.output)?;
        let reads: Vec<_> =
            inputs.iter().chain(Some(&output).filter(|_| task.reads_output)).map(|own| own.buffer).collect();
        let key = digest(("task", &task.key, &inputs, output));
        Ok(Self::transfer(key, &reads, output, Work::Task { task, inputs, output }))
    }

    pub fn launch(bound: Arc<Bound>) -> Self {
        let (key, reads, writes) = (bound.key, bound.reads.clone(), bound.writes.clone());
        Self { key, reads, writes, replaces: None, work: Work::Launch(bound) }
    }

    pub fn buffers(&self) -> impl Iterator<Item = usize> {
        self.reads.iter().chain(self.writes.iter()).copied()
    }

    /// What it copies from the host.
    pub fn data(&self) -> Option<&Arc<Vec<u8>>> {
        if let Work::Write(_, data) = &self.work { Some(data) } else { None }
    }

    pub fn prints(&self) -> bool {
        matches!(&self.work, Work::Launch(bound) if bound.kernel.effects.prints)
    }
}

/// The account of all values that were computed.
#[derive(Default)]
pub struct Values {
    pub instructions: u64,
    pub printed: Vec<u8>,
    pub caveats: Caveats,
}

impl Values {
    pub fn note_read(&mut self, buffers: &mut Buffers, read: &[usize]) {
        for &buffer in read {
            let state = &mut buffers.states[buffer];
            self.caveats.has_read_unreal_values |= state.is_unreal;
            let earlier = state.read_version.replace(state.version);
            self.caveats.has_polled_unreal_values |= state.is_unreal && earlier.is_some_and(|own| own != state.version);
        }
    }

    /// Returns `None` if the work was left undone.
    pub fn execute(
        &mut self,
        operation: &Operation,
        buffers: &mut Buffers,
        options: &Options,
    ) -> Result<Option<Done>, Fault> {
        let left = options.value_budget.saturating_sub(self.instructions);
        let is_lazy = matches!(&operation.work, Work::Fill(to, _) if to.is_whole);
        if !is_lazy && buffers.stored_bytes_with(&operation.writes) > MAX_STORED_BYTES {
            let message = format!(
                "its values would take over {} GiB; give the program a smaller problem",
                MAX_STORED_BYTES >> 30
            );
            return Err(message.into());
        }
        let instructions = match &operation.work {
            Work::Write(to, data) => {
                buffers.write(*to, data);
                to.bytes() / BYTES_PER_INSTRUCTION
            }
            Work::Fill(to, byte) => {
                buffers.fill(*to, *byte);
                to.bytes() / BYTES_PER_INSTRUCTION
            }
            Work::Copy { to, from } => {
                buffers.write(*to, &Arc::new(buffers.read(*from)));
                to.bytes() / BYTES_PER_INSTRUCTION
            }
            _ if self.caveats.out_of_budget.is_some() => return Ok(None),
            Work::Task { task, .. } if task.instructions > left => {
                self.caveats.out_of_budget = Some(task.name.clone());
                return Ok(None);
            }
            Work::Task { task, inputs, output } => {
                let (inputs, mut result): (Vec<_>, _) =
                    (inputs.iter().map(|own| buffers.read(*own)).collect(), buffers.read(*output));
                (task.run)(&inputs, &mut result);
                buffers.write(*output, &Arc::new(result));
                self.instructions += task.instructions;
                task.instructions
            }
            Work::Launch(bound) => return self.launch(bound, buffers, left, options),
        };
        let (read, written) = (operation.reads.to_vec(), operation.writes.to_vec());
        Ok(Some(Done { read, altered: written.clone(), written, instructions, is_repeatable: true }))
    }

    fn launch(
        &mut self,
        bound: &Bound,
        buffers: &mut Buffers,
        budget: u64,
        options: &Options,
    ) -> Result<Option<Done>, Fault> {
        let (kernel, setup) = (&bound.kernel, bound.setup(&buffers.memory));
        let computed =
            grid::compute(&kernel.linked.program, &setup, &mut buffers.memory, bound.capacity, budget, &*options.check);
        let mut computed = computed.map_err(|fault| fault.in_kernel(&kernel.symbol))?;
        buffers.memory.buffers[WORKSPACE] = Buffer::workspace();
        self.instructions += computed.instructions;
        let is_repeatable = computed.printed.is_empty();
        self.printed.append(&mut computed.printed);
        if let Some(stray) = computed.stray {
            self.caveats.stray.get_or_insert((kernel.symbol.clone(), stray));
        }
        if computed.is_cut_short {
            self.caveats.out_of_budget = Some(kernel.symbol.clone());
            return Ok(None);
        }
        computed.read.extend(kernel.constants.iter().map(|(buffer, _)| buffer));
        let [read, written, altered] = [computed.read, computed.written, computed.altered]
            .map(|all| all.into_iter().filter(|own| *own != WORKSPACE).collect());
        Ok(Some(Done { read, written, altered, instructions: computed.instructions, is_repeatable }))
    }
}
