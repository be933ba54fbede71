//! Copies and memsets. The kind of a copy follows from its addresses, as it does with `cudaMemcpyDefault`.

use ptx_sim::gpu::Area;

use super::commands::Command;
use super::error::{Code, Error, Result, require, unsupported};
use super::layouts::{Field, memcpy_3d};
use super::memory::Memory;
use super::runtime::Runtime;
use super::timeline::{Awaited, Step, Stream};
use super::trace::Transfer;

const MAX_DEPTH: u64 = 1 << 24;

/// The slices of a box, as one area where they follow each other with no gap.
fn slices(first: Area, slice_rows: u64, depth: u64, may_join: bool) -> Result<Vec<Area>> {
    require(depth <= MAX_DEPTH, Code::InvalidValue)?;
    if may_join {
        return Ok(vec![Area { height: first.height.saturating_mul(depth), ..first }]);
    }
    let start = |slice: u64| first.address.wrapping_add(slice.wrapping_mul(slice_rows).wrapping_mul(first.pitch));
    Ok((0..depth).map(|slice| Area { address: start(slice), ..first }).collect())
}

impl Runtime<'_> {
    pub fn copy_call(&mut self, name: &str, words: &[u64]) -> Result {
        let (name, words, stream) = match (name.strip_suffix("Async"), words.split_last()) {
            (Some(name), Some((stream, words))) => (name, words, Some(*stream)),
            _ => (name, words, None),
        };
        let flat = |to, from, bytes| Command::Copy { to: Area::flat(to, bytes), from: Area::flat(from, bytes) };
        let command = match (name, words) {
            ("cudaMemcpy", &[to, from, bytes, ..]) | ("cudaMemcpyPeer", &[to, _, from, _, bytes]) => {
                flat(to, from, bytes)
            }
            ("cudaMemcpyToSymbol", &[symbol, from, bytes, offset, ..]) => {
                flat(self.variable(symbol)?.wrapping_add(offset), from, bytes)
            }
            ("cudaMemcpyFromSymbol", &[to, symbol, bytes, offset, ..]) => {
                flat(to, self.variable(symbol)?.wrapping_add(offset), bytes)
            }
            ("cudaMemcpy2D", &[to, to_pitch, from, from_pitch, width, height, ..]) => Command::Copy {
                to: Area { address: to, width, height, pitch: to_pitch },
                from: Area { address: from, width, height, pitch: from_pitch },
            },
            ("cudaMemcpy3D", &[parameters]) => self.copy_3d(parameters)?,
            ("cudaMemset", &[to, byte, bytes]) => {
                Command::Fill { to: Area::flat(to, bytes), pattern: vec![byte as u8] }
            }
            ("cudaMemset2D", &[address, pitch, byte, width, height]) => {
                Command::Fill { to: Area { address, width, height, pitch }, pattern: vec![byte as u8] }
            }
            ("cudaMemset3D", &[address, pitch, _, slice_rows, byte, width, height, depth]) => {
                let areas = slices(Area { address, width, height, pitch }, slice_rows, depth, slice_rows == height)?;
                Command::Sequence(areas.into_iter().map(|to| Command::Fill { to, pattern: vec![byte as u8] }).collect())
            }
            _ => return Err(Error::Unknown),
        };
        match stream {
            Some(handle) => self.submit(handle, command),
            None => self.submit_and_wait(command),
        }
    }

    /// Work that stays on the device returns at once, even from a call without `Async`.
    pub fn submit_and_wait(&mut self, command: Command) -> Result {
        let stream = self.stream(0)?;
        let first = if let Command::Sequence(parts) = &command { parts.first() } else { Some(&command) };
        let (to, from) = match first {
            Some(Command::Copy { to, from }) => (self.memory_at(to.address), self.memory_at(from.address)),
            Some(Command::Fill { to, .. }) => (self.memory_at(to.address), Memory::Device),
            _ => return Ok(()),
        };
        self.perform(stream, &command)?;
        match (to, from) {
            (Memory::Device, Memory::Device) => Ok(()),
            (Memory::Device | Memory::Managed, _) => self.wait_for(Awaited::Stream(stream)),
            _ => self.synchronize(Awaited::Stream(stream)),
        }
    }

    /// `parameters` is the address of a `cudaMemcpy3DParms`.
    pub fn copy_3d(&mut self, parameters: u64) -> Result<Command> {
        use memcpy_3d::*;
        let fields = self.fields(parameters, BYTES)?;
        if fields.get(FROM_ARRAY) != 0 || fields.get(TO_ARRAY) != 0 {
            return Err(unsupported("a copy of a CUDA array"));
        }
        let [width, height, depth] = [WIDTH, HEIGHT, DEPTH].map(|field| fields.get(field));
        let may_join = depth == 1 || (fields.get(FROM_ROWS) == height && fields.get(TO_ROWS) == height);
        let side = |side: [Field; 6]| {
            let [x, y, z, start, pitch, rows] = side.map(|field| fields.get(field));
            let pitch = if height == 1 && depth == 1 { pitch.max(width) } else { pitch };
            let address = start.wrapping_add(z.wrapping_mul(rows).wrapping_add(y).wrapping_mul(pitch)).wrapping_add(x);
            slices(Area { address, width, height, pitch }, rows, depth, may_join)
        };
        let to = side([TO_X, TO_Y, TO_Z, TO, TO_PITCH, TO_ROWS])?;
        let from = side([FROM_X, FROM_Y, FROM_Z, FROM, FROM_PITCH, FROM_ROWS])?;
        let mut copies: Vec<_> = to.into_iter().zip(from).map(|(to, from)| Command::Copy { to, from }).collect();
        Ok(if copies.len() == 1 { copies.remove(0) } else { Command::Sequence(copies) })
    }

    /// The kind of memory, and whether the simulated device holds it.
    pub fn locate(&self, area: Area) -> Result<(Memory, bool)> {
        require(area.width <= area.pitch, Code::InvalidPitchValue)?;
        let kind = self.memory_at(area.address);
        if matches!(kind, Memory::Pageable | Memory::Registered) {
            return Ok((kind, false));
        }
        let room = self.gpu.allocation(area.address).map(|own| own.address + own.bytes - area.address);
        require(room >= Some(area.span()), Code::InvalidValue)?;
        Ok((kind, true))
    }

    pub fn copy(&mut self, stream: Stream, to: Area, from: Area) -> Result {
        if to.width == 0 || to.height == 0 {
            return Ok(());
        }
        let ((target, holds_target), (source, holds_source)) = (self.locate(to)?, self.locate(from)?);
        if holds_target && holds_source {
            self.gpu.copy(to, from)?;
        } else {
            let bytes = if holds_source { self.gpu.read(from)? } else { self.process.read(from)? };
            if holds_target { self.gpu.write(to, bytes)? } else { self.process.write(to, &bytes)? }
        }
        let kind = match [target, source].map(|kind| matches!(kind, Memory::Device | Memory::Managed)) {
            [true, true] => Transfer::DeviceToDevice,
            [true, false] => Transfer::HostToDevice,
            [false, true] => Transfer::DeviceToHost,
            [false, false] => return Ok(self.gpu.synchronize()?),
        };
        let is_pinned = target != Memory::Pageable && source != Memory::Pageable;
        self.timeline.add(stream, Step::Transfer { kind, bytes: to.width * to.height, is_pinned });
        // The driver stages pageable memory, so even an asynchronous copy to it waits.
        if target == Memory::Pageable { self.synchronize(Awaited::Stream(stream)) } else { Ok(()) }
    }

    pub fn fill(&mut self, to: Area, pattern: &[u8]) -> Result {
        if to.width == 0 || to.height == 0 {
            return Ok(());
        }
        let repeated = || pattern.iter().copied().cycle().take((to.width * to.height) as usize).collect::<Vec<_>>();
        match (self.locate(to)?, pattern) {
            ((_, true), [first, rest @ ..]) if rest.iter().all(|byte| byte == first) => {
                Ok(self.gpu.fill(to, *first)?)
            }
            ((_, true), _) => Ok(self.gpu.write(to, repeated())?),
            ((Memory::Registered, _), _)
                if self.memory_at(to.address.saturating_add(to.span() - 1)) == Memory::Registered =>
            {
                self.process.write(to, &repeated())
            }
            _ => Err(Code::InvalidValue.into()),
        }
    }
}
