//! The part of CUPTI's API that the tracer uses.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::records;
use crate::system::Library;

pub type OnCall = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
type OnBufferWanted = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type OnBufferFull = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

const NO_MORE_RECORDS: u32 = 12;
const NOT_INITIALIZED: u32 = 15;
const INSUFFICIENT_PRIVILEGES: u32 = 35;
const ALREADY_SUBSCRIBED: u32 = 39;

const DRIVER_DOMAIN: u32 = 1;
const RESOURCE_DOMAIN: u32 = 3;
const CONTEXT_CREATED: u32 = 1;

/// The calls that tell how many records there should be.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Launch,
    GraphLaunch,
    BeginCapture,
    EndCapture,
    ContextCreated,
}

/// By `CUpti_driver_api_trace_cbid`, whose values never change. Each has a twin for per-thread streams.
const DRIVER_CALLS: [(Call, &[u32]); 4] = [
    (Call::Launch, &[307, 442, 477, 478, 652, 653]),
    (Call::GraphLaunch, &[514, 515]),
    (Call::BeginCapture, &[495, 496, 539, 540, 720, 721]),
    (Call::EndCapture, &[497, 498]),
];

/// The start of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    site: u32,
    name: *const c_void,
    parameters: *const c_void,
    result: *const u32,
    unused: [usize; 4],
    correlation: u32,
}

/// The executable graph and the correlation id of a [`Call::GraphLaunch`].
///
/// # Safety
/// `data` must be that call's.
pub unsafe fn graph_launch(data: *const c_void) -> (usize, u32) {
    // SAFETY: the graph is `cuGraphLaunch`'s first parameter.
    unsafe {
        let data = &*data.cast::<CallbackData>();
        (data.parameters.cast::<usize>().as_ref().copied().unwrap_or(0), data.correlation)
    }
}

impl Call {
    /// A call that has taken effect.
    ///
    /// # Safety
    /// The arguments must be those of a CUPTI callback.
    pub unsafe fn of(domain: u32, id: u32, data: *const c_void) -> Option<Self> {
        const EXIT: u32 = 1;
        if domain != DRIVER_DOMAIN {
            return (domain == RESOURCE_DOMAIN && id == CONTEXT_CREATED).then_some(Self::ContextCreated);
        }
        let (call, _) = DRIVER_CALLS.into_iter().find(|(_, ids)| ids.contains(&id))?;
        // SAFETY: a driver callback gets a `CUpti_CallbackData`, whose result is set on exit.
        let result =
            unsafe { *data.cast::<CallbackData>().as_ref().filter(|data| data.site == EXIT)?.result.as_ref()? };
        // A capture that failed is over too.
        (result == 0 || call == Self::EndCapture).then_some(call)
    }
}

pub enum Refusal {
    /// Another libcupti may do better.
    Unusable(String),
    Final(String),
}

pub struct Cupti {
    subscriber: usize,
    get_version: unsafe extern "C" fn(*mut u32) -> u32,
    enable_callback: unsafe extern "C" fn(u32, usize, u32, u32) -> u32,
    register_callbacks: unsafe extern "C" fn(OnBufferWanted, OnBufferFull) -> u32,
    enable_activity: unsafe extern "C" fn(u32) -> u32,
    flush_all: unsafe extern "C" fn(u32) -> u32,
    next_record: unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> u32,
    dropped_records: unsafe extern "C" fn(*mut c_void, u32, *mut usize) -> u32,
}

impl Cupti {
    /// Subscribing first keeps other clients, such as `torch.profiler`, from taking over the buffers.
    pub fn subscribe(library: &Library, on_call: OnCall) -> Result<Self, Refusal> {
        // SAFETY: the types are those of CUPTI's headers.
        let load = || unsafe {
            let cupti = Self {
                subscriber: 0,
                get_version: library.function(c"cuptiGetVersion")?,
                enable_callback: library.function(c"cuptiEnableCallback")?,
                register_callbacks: library.function(c"cuptiActivityRegisterCallbacks")?,
                enable_activity: library.function(c"cuptiActivityEnable")?,
                flush_all: library.function(c"cuptiActivityFlushAll")?,
                next_record: library.function(c"cuptiActivityGetNextRecord")?,
                dropped_records: library.function(c"cuptiActivityGetNumDroppedRecords")?,
            };
            Ok((
                cupti,
                library.function::<unsafe extern "C" fn(*mut usize, OnCall, *mut c_void) -> u32>(c"cuptiSubscribe")?,
            ))
        };
        let (mut cupti, subscribe) = load().map_err(Refusal::Unusable)?;
        // SAFETY: the handle's place is valid, and the callback lives for good.
        match unsafe { subscribe(&raw mut cupti.subscriber, on_call, null_mut()) } {
            0 => Ok(cupti),
            status @ (ALREADY_SUBSCRIBED | INSUFFICIENT_PRIVILEGES) => Err(Refusal::Final(explain(status))),
            status => Err(Refusal::Unusable(explain(status))),
        }
    }

    pub fn start(&self, on_buffer_wanted: OnBufferWanted, on_buffer_full: OnBufferFull) -> Result<(), String> {
        let check = |status| if status == 0 { Ok(()) } else { Err(explain(status)) };
        // SAFETY: plain values, and callbacks that live for good.
        unsafe {
            check((self.enable_callback)(1, self.subscriber, RESOURCE_DOMAIN, CONTEXT_CREATED))?;
            for id in DRIVER_CALLS.into_iter().flat_map(|(_, ids)| ids) {
                // An older CUPTI refuses the calls that it does not know.
                (self.enable_callback)(1, self.subscriber, DRIVER_DOMAIN, *id);
            }
            check((self.register_callbacks)(on_buffer_wanted, on_buffer_full))?;
            records::KINDS.into_iter().try_for_each(|kind| check((self.enable_activity)(kind)))
        }
    }

    /// False after another client's `cuptiFinalize`.
    pub fn is_subscribed(&self) -> bool {
        // SAFETY: plain values.
        unsafe { (self.enable_callback)(1, self.subscriber, RESOURCE_DOMAIN, CONTEXT_CREATED) == 0 }
    }

    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: the place is valid.
        unsafe { (self.get_version)(&raw mut version) };
        version
    }

    /// A forced flush also delivers launches that have not finished.
    pub fn flush(&self, forced: bool) -> bool {
        // SAFETY: a plain value.
        unsafe { (self.flush_all)(u32::from(forced)) == 0 }
    }

    /// Records dropped since the last call.
    pub fn dropped(&self) -> u64 {
        let mut dropped = 0;
        // SAFETY: a null context means all of them, and the place is valid.
        unsafe { (self.dropped_records)(null_mut(), 0, &raw mut dropped) };
        dropped as u64
    }

    /// False if CUPTI could not step through the whole buffer.
    ///
    /// # Safety
    /// CUPTI must have filled `valid` bytes of `buffer`.
    pub unsafe fn each_record(&self, buffer: *mut u8, valid: usize, mut visit: impl FnMut(*const u8)) -> bool {
        let mut record = std::ptr::null();
        if valid == 0 {
            return true;
        }
        loop {
            // SAFETY: as the caller vouches.
            match unsafe { (self.next_record)(buffer, valid, &raw mut record) } {
                0 if !record.is_null() => visit(record),
                status => return status == NO_MORE_RECORDS,
            }
        }
    }
}

fn explain(status: u32) -> String {
    match status {
        NOT_INITIALIZED => {
            "CUPTI could not start (error 15), which usually means that it is newer than the driver".to_owned()
        }
        INSUFFICIENT_PRIVILEGES => {
            "the driver restricts CUPTI to administrators (error 35); upgrade CUDA, or lift the restriction".to_owned()
        }
        ALREADY_SUBSCRIBED => {
            "another CUPTI client, such as a profiler or a monitoring agent, holds this process (error 39); turn it off"
                .to_owned()
        }
        _ => format!("CUPTI failed with error {status}"),
    }
}
