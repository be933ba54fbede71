//! The work that a stream or a graph can hold, and how it is carried out.

use ptx_sim::gpu::Area;

use super::error::Result;
use super::gemm::Gemm;
use super::kernels::Launch;
use super::runtime::Runtime;
use super::timeline::{Awaited, Step, Stream};
use super::trace::Transfer;
use crate::protocol::Kind;

#[derive(Clone)]
pub enum Command {
    Launch(Launch),
    Copy {
        to: Area,
        from: Area,
    },
    /// The area is filled with this pattern of 1, 2 or 4 bytes.
    Fill {
        to: Area,
        pattern: Vec<u8>,
    },
    /// A host function, and its three arguments.
    Invoke([u64; 4]),
    Gemm(Gemm),
    Record(u64),
    Wait(u64),
    Sequence(Vec<Command>),
}

impl Runtime<'_> {
    /// Gives the command to the stream with this handle, or to the graph that the stream is captured into.
    pub fn submit(&mut self, handle: u64, command: Command) -> Result {
        let stream = self.stream(handle)?;
        if self.graphs.is_capturing(stream) {
            let node = self.new_handle();
            return self.graphs.capture(stream, node, command);
        }
        self.perform(stream, &command)
    }

    pub fn perform(&mut self, stream: Stream, command: &Command) -> Result {
        let step = match command {
            Command::Launch(launch) => self.launch(launch)?,
            Command::Copy { to, from } => return self.copy(stream, *to, *from),
            Command::Fill { to, pattern } => {
                self.fill(*to, pattern)?;
                Step::Transfer { kind: Transfer::Memset, bytes: to.width * to.height, is_pinned: false }
            }
            Command::Invoke(words) => {
                self.gpu.synchronize()?;
                self.process.ask(Kind::Invoke, words, &[])?;
                Step::Other
            }
            Command::Gemm(gemm) => {
                *self.trace.not_modelled.entry(gemm.name.clone()).or_default() += 1;
                gemm.tasks().try_for_each(|task| self.gpu.compute(task))?;
                Step::Other
            }
            Command::Record(event) => Step::Record(*event),
            Command::Wait(event) => Step::Wait(*event),
            Command::Sequence(commands) => return commands.iter().try_for_each(|own| self.perform(stream, own)),
        };
        self.timeline.add(stream, step);
        Ok(())
    }

    /// The host waits, and can then see all that it shares with the device.
    pub fn wait_for(&mut self, awaited: Awaited) -> Result {
        self.timeline.wait(awaited);
        Ok(self.gpu.synchronize()?)
    }

    /// As [`Self::wait_for`], in a call that counts as a blocking sync.
    pub fn synchronize(&mut self, awaited: Awaited) -> Result {
        if self.trace.syncs.last() != Some(&self.timeline.call) {
            self.trace.syncs.push(self.timeline.call);
        }
        self.wait_for(awaited)
    }
}
