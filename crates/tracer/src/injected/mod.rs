//! The library that the CUDA driver loads into a workload through `CUDA_INJECTION64_PATH`.
//!
//! It must never harm its host: every entry point catches panics, and whatever goes wrong is written to the trace
//! for perfgate to report.

mod abi;
mod buffers;
mod cupti;
mod driver;
#[cfg(test)]
mod header_check;
mod records;
mod search;
mod sink;
mod system;

use std::ffi::c_void;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use self::buffers::Buffers;
use self::cupti::{Call, Cupti};
use self::sink::Sink;
use crate::layout::{self, Counter};
use crate::protocol;

const FLUSH_PERIOD: Duration = Duration::from_millis(100);

static SINK: OnceLock<Sink> = OnceLock::new();
static CUPTI: OnceLock<Cupti> = OnceLock::new();
static BUFFERS: Buffers = Buffers::new();
/// Whether the process is exiting, after which CUPTI must be left alone. The lock is held during a flush.
static EXITING: Mutex<bool> = Mutex::new(false);
/// The number of graph captures under way. A launch that is captured does not run.
static CAPTURES: AtomicI64 = AtomicI64::new(0);

/// The driver calls this during `cuInit`. It always succeeds, since a failure would fail the workload.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Ordering::SeqCst) {
        let _ = catch_unwind(start);
    }
    1
}

fn start() {
    let Some(folder) = std::env::var_os(protocol::TRACE_FOLDER) else { return };
    let sink = match Sink::create(folder.as_ref()) {
        Ok(sink) => SINK.get_or_init(|| sink),
        Err(error) => return drop(writeln!(std::io::stderr(), "{} {error}", protocol::CANNOT_WRITE)),
    };
    guarded(|_| {
        let (cupti, path) = match search::subscribe(on_call) {
            Ok(found) => found,
            Err(message) => return sink.error(&message),
        };
        let cupti = CUPTI.get_or_init(|| cupti);
        sink.line(format_args!("{}\tcupti\t{}", layout::TOOL, cupti.version()));
        if let Err(message) = cupti.start(on_buffer_wanted, on_buffer_full) {
            return sink.error(&format!("{message} ({})", path.display()));
        }
        system::at_exit(on_exit);
        // CUPTI delivers only full buffers by itself.
        let _ = std::thread::Builder::new().name("perfgate-flush".to_owned()).spawn(flush_periodically);
    });
}

/// Runs `work` in the process that the trace belongs to. In a forked child, CUPTI's locks may be held for ever.
fn guarded(work: impl FnOnce(&Sink)) {
    if let Some(sink) = SINK.get().filter(|sink| sink.is_ours())
        && catch_unwind(AssertUnwindSafe(|| work(sink))).is_err()
    {
        sink.add(Counter::Lost, 1);
    }
}

fn flush_periodically() {
    system::block_signals();
    loop {
        std::thread::sleep(FLUSH_PERIOD);
        let exiting = EXITING.lock().unwrap_or_else(PoisonError::into_inner);
        match CUPTI.get() {
            Some(cupti) if !*exiting => cupti.flush(false),
            _ => return,
        };
    }
}

extern "C" fn on_exit() {
    guarded(|sink| {
        *EXITING.lock().unwrap_or_else(PoisonError::into_inner) = true;
        let Some(cupti) = CUPTI.get() else { return };
        if !cupti.is_subscribed() || !cupti.flush(true) {
            return sink.error("another CUPTI client shut tracing down; turn other profilers off");
        }
        sink.add(Counter::Lost, cupti.dropped());
        sink.line(format_args!("{}", layout::END));
    });
}

unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: CUPTI passes the data that belongs to the domain.
    let (Some(call), Some(sink)) = (unsafe { Call::completed(domain, id, data) }, SINK.get()) else { return };
    match call {
        Call::Launch if CAPTURES.load(Ordering::Relaxed) <= 0 => sink.add(Counter::Launches, 1),
        Call::Launch => {}
        Call::GraphLaunch => guarded(|sink| {
            sink.add(Counter::GraphLaunches, 1);
            // SAFETY: the data is a graph launch's.
            let (graph, correlation) = unsafe { cupti::graph_launch(data) };
            sink.defer(format_args!("{}\t{graph}\t{correlation}", layout::GRAPH));
        }),
        Call::BeginCapture => drop(CAPTURES.fetch_add(1, Ordering::Relaxed)),
        Call::EndCapture => {
            let _ = CAPTURES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |open| Some((open - 1).max(0)));
        }
        Call::ContextCreated => guarded(|sink| {
            sink.add(Counter::Contexts, 1);
            static DESCRIBED: AtomicBool = AtomicBool::new(false);
            if !DESCRIBED.swap(true, Ordering::SeqCst) {
                driver::describe(sink);
            }
        }),
    }
}

unsafe extern "C" fn on_buffer_wanted(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let mut lent = None;
    guarded(|_| lent = BUFFERS.lend());
    // SAFETY: CUPTI passes valid pointers. Given no buffer, it counts the records as dropped.
    unsafe {
        *start = lent.map_or(std::ptr::null_mut(), |buffer| buffer.as_ptr());
        *size = if lent.is_some() { buffers::LAYOUT.size() } else { 0 };
        *max_records = 0;
    }
}

unsafe extern "C" fn on_buffer_full(_: *mut c_void, _: u32, start: *mut u8, _: usize, valid_bytes: usize) {
    guarded(|sink| {
        let Some(cupti) = CUPTI.get() else { return };
        let Some(buffer) = BUFFERS.reclaim(start) else {
            // The buffer's owner may have freed it already, so it is not read, and the trace lacks its records.
            if valid_bytes > 0 {
                sink.error("some records went to another CUPTI client's buffer; turn other profilers off");
            }
            return;
        };
        sink.records(|text, names| {
            // SAFETY: CUPTI filled `valid_bytes` of the buffer, and each record is of the kind that it states.
            let is_whole =
                unsafe { cupti.each_record(buffer.start(), valid_bytes, |record| records::write(record, text, names)) };
            if !is_whole {
                sink.add(Counter::Lost, 1);
            }
            sink.add(Counter::Lost, cupti.dropped());
        });
    });
}
