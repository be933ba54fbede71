//! Streams and events.

use rustc_hash::FxHashMap;

use super::commands::Command;
use super::error::{Code, Error, Result, require};
use super::runtime::Runtime;
use super::timeline::{Awaited, Stream};

const LEGACY_HANDLE: u64 = 1;
const PER_THREAD_HANDLE: u64 = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const RECORD_EXTERNAL: u32 = 1;
const GREATEST_PRIORITY: i32 = -5;

#[derive(Default)]
pub struct Streams {
    /// Each comes with its priority.
    created: FxHashMap<u64, (Stream, i32)>,
    of_threads: FxHashMap<u64, Stream>,
    count: u32,
    /// Whether each event keeps its time.
    events: FxHashMap<u64, bool>,
}

impl Runtime<'_> {
    pub fn stream(&mut self, handle: u64) -> Result<Stream> {
        let Streams { created, of_threads, count, .. } = &mut self.streams;
        if handle == PER_THREAD_HANDLE || (handle == 0 && self.caller.has_own_default_stream) {
            return Ok(*of_threads.entry(self.caller.thread).or_insert_with(|| {
                *count += 1;
                Stream { number: *count, is_blocking: true }
            }));
        }
        if handle <= LEGACY_HANDLE {
            return Ok(Stream { number: 0, is_blocking: true });
        }
        Ok(created.get(&handle).ok_or(Code::InvalidResourceHandle)?.0)
    }

    pub fn stream_call(&mut self, name: &str, words: &[u64]) -> Result {
        match (name, words) {
            ("cudaDeviceSynchronize" | "cudaThreadSynchronize", []) => self.synchronize(Awaited::Device),
            ("cudaStreamSynchronize" | "cudaStreamQuery", &[handle]) => {
                let stream = self.stream(handle)?;
                require(!self.graphs.is_capturing(stream), Code::StreamCaptureUnsupported)?;
                self.wait_or_poll(name, Awaited::Stream(stream))
            }
            ("cudaStreamCreate", &[out]) => self.create_stream(out, 0, 0),
            ("cudaStreamCreateWithFlags", &[out, flags]) => self.create_stream(out, flags as u32, 0),
            ("cudaStreamCreateWithPriority", &[out, flags, priority]) => {
                self.create_stream(out, flags as u32, priority as i32)
            }
            ("cudaStreamDestroy", [handle]) => {
                require(self.streams.created.remove(handle).is_some(), Code::InvalidResourceHandle)
            }
            ("cudaStreamGetFlags", &[handle, out]) => {
                let flags = if self.stream(handle)?.is_blocking { 0 } else { NON_BLOCKING };
                self.process.put_int(out, flags)
            }
            ("cudaStreamGetPriority", &[handle, out]) => {
                self.process.put_int(out, self.streams.created.get(&handle).map_or(0, |(_, priority)| *priority as u32))
            }
            ("cudaStreamGetId", &[handle, out]) => {
                let number = self.stream(handle)?.number;
                self.process.put_word(out, u64::from(number) + 1)
            }
            ("cudaStreamGetDevice", &[_, out]) => self.process.put_int(out, 0),
            ("cudaStreamSetAttribute" | "cudaStreamCopyAttributes", []) => Ok(()),
            ("cudaDeviceGetStreamPriorityRange", &[least, greatest]) => {
                let wanted =
                    [(least, 0), (greatest, GREATEST_PRIORITY as u32)].into_iter().filter(|(out, _)| *out != 0);
                wanted.into_iter().try_for_each(|(out, priority)| self.process.put_int(out, priority))
            }
            ("cudaLaunchHostFunc", &[handle, function, data]) => {
                self.submit(handle, Command::Invoke([function, data, 0, 0]))
            }
            ("cudaStreamAddCallback", &[handle, function, data]) => {
                self.submit(handle, Command::Invoke([function, handle, 0, data]))
            }
            _ => self.event_call(name, words),
        }
    }

    fn event_call(&mut self, name: &str, words: &[u64]) -> Result {
        match (name, words) {
            ("cudaEventCreate", &[out]) => self.create_event(out, 0),
            ("cudaEventCreateWithFlags", &[out, flags]) => self.create_event(out, flags as u32),
            ("cudaEventDestroy", [event]) => {
                require(self.streams.events.remove(event).is_some(), Code::InvalidResourceHandle)
            }
            ("cudaEventRecord", &[event, handle]) => self.record(event, handle, 0),
            ("cudaEventRecordWithFlags", &[event, handle, flags]) => self.record(event, handle, flags as u32),
            ("cudaStreamWaitEvent", &[handle, event]) => {
                let stream = self.stream(handle)?;
                self.keeps_time(event)?;
                if self.graphs.join(stream, event) { Ok(()) } else { self.submit(handle, Command::Wait(event)) }
            }
            ("cudaEventSynchronize" | "cudaEventQuery", &[event]) => {
                self.keeps_time(event)?;
                self.wait_or_poll(name, Awaited::Event(event))
            }
            ("cudaEventElapsedTime" | "cudaEventElapsedTime_v2", &[out, start, end]) => {
                require(self.keeps_time(start)? && self.keeps_time(end)?, Code::InvalidResourceHandle)?;
                self.settle()?;
                let times = self.timeline.event_ns(start).zip(self.timeline.event_ns(end));
                let (start_ns, end_ns) = times.ok_or(Code::InvalidResourceHandle)?;
                self.process.put(out, &(((end_ns - start_ns) / 1e6) as f32).to_ne_bytes())
            }
            _ => Err(Error::Unknown),
        }
    }

    fn wait_or_poll(&mut self, name: &str, awaited: Awaited) -> Result {
        if !name.ends_with("Query") {
            return self.synchronize(awaited);
        }
        self.settle()?;
        require(!self.timeline.is_busy(awaited), Code::NotReady)?;
        self.wait_for(awaited)
    }

    fn create_stream(&mut self, out: u64, flags: u32, priority: i32) -> Result {
        let handle = self.new_handle();
        self.streams.count += 1;
        let stream = Stream { number: self.streams.count, is_blocking: flags & NON_BLOCKING == 0 };
        self.streams.created.insert(handle, (stream, priority.clamp(GREATEST_PRIORITY, 0)));
        self.process.put_word(out, handle)
    }

    fn create_event(&mut self, out: u64, flags: u32) -> Result {
        let handle = self.new_handle();
        self.streams.events.insert(handle, flags & DISABLE_TIMING == 0);
        self.process.put_word(out, handle)
    }

    fn keeps_time(&self, event: u64) -> Result<bool> {
        Ok(*self.streams.events.get(&event).ok_or(Code::InvalidResourceHandle)?)
    }

    fn record(&mut self, event: u64, handle: u64, flags: u32) -> Result {
        let stream = self.stream(handle)?;
        self.keeps_time(event)?;
        if flags & RECORD_EXTERNAL == 0 && self.graphs.mark(stream, event) {
            return Ok(());
        }
        self.submit(handle, Command::Record(event))
    }
}
