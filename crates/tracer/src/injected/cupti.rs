//! The part of CUPTI's API that the tracer uses.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::abi::{activity_flag, callback, domain, driver_call, graph_launch, resource, site, status};
use super::records;
use super::system::Library;

pub type OnCall = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
type OnBufferWanted = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type OnBufferFull = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

/// The calls that tell how many records there should be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Launch,
    GraphLaunch,
    BeginCapture,
    EndCapture,
    ContextCreated,
}

const DRIVER_CALLS: [(Call, &[u32]); 4] = [
    (
        Call::Launch,
        &[
            driver_call::cuLaunchKernel,
            driver_call::cuLaunchKernel_ptsz,
            driver_call::cuLaunchCooperativeKernel,
            driver_call::cuLaunchCooperativeKernel_ptsz,
            driver_call::cuLaunchKernelEx,
            driver_call::cuLaunchKernelEx_ptsz,
        ],
    ),
    (Call::GraphLaunch, &[driver_call::cuGraphLaunch, driver_call::cuGraphLaunch_ptsz]),
    (
        Call::BeginCapture,
        &[
            driver_call::cuStreamBeginCapture,
            driver_call::cuStreamBeginCapture_ptsz,
            driver_call::cuStreamBeginCapture_v2,
            driver_call::cuStreamBeginCapture_v2_ptsz,
            driver_call::cuStreamBeginCaptureToGraph,
            driver_call::cuStreamBeginCaptureToGraph_ptsz,
        ],
    ),
    (Call::EndCapture, &[driver_call::cuStreamEndCapture, driver_call::cuStreamEndCapture_ptsz]),
];

/// The executable graph and the correlation id of a [`Call::GraphLaunch`].
///
/// # Safety
/// `data` must be the callback data of that call.
pub unsafe fn graph_launch(data: *const c_void) -> (usize, u32) {
    // SAFETY: the parameters are null or those of `cuGraphLaunch`.
    unsafe {
        let parameters = callback::PARAMETERS.read(data.cast());
        let graph = if parameters.is_null() { 0 } else { graph_launch::GRAPH.read(parameters) };
        (graph, callback::CORRELATION.read(data.cast()))
    }
}

impl Call {
    /// The call that a callback reports, if it has returned and taken effect.
    ///
    /// # Safety
    /// The arguments must be those of a CUPTI callback.
    pub unsafe fn completed(domain: u32, id: u32, data: *const c_void) -> Option<Self> {
        if domain == domain::RESOURCE && id == resource::CONTEXT_CREATED {
            return Some(Self::ContextCreated);
        }
        if domain != domain::DRIVER_API || data.is_null() {
            return None;
        }
        let (call, _) = DRIVER_CALLS.into_iter().find(|(_, ids)| ids.contains(&id))?;
        // SAFETY: a driver callback gets a `CUpti_CallbackData`, whose result is set on exit.
        let result = unsafe {
            if callback::SITE.read(data.cast()) != site::EXIT {
                return None;
            }
            *callback::RESULT.read(data.cast()).as_ref()?
        };
        // A capture that failed is over too.
        (result == 0 || call == Self::EndCapture).then_some(call)
    }
}

pub enum Refusal {
    /// This libcupti does not work, but another may.
    Unusable(String),
    /// No libcupti can work in this process.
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
        // SAFETY: the pointer is valid, and the callback lives as long as the process.
        match unsafe { subscribe(&raw mut cupti.subscriber, on_call, null_mut()) } {
            status::SUCCESS => Ok(cupti),
            status @ (status::ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED | status::ERROR_INSUFFICIENT_PRIVILEGES) => {
                Err(Refusal::Final(explain(status)))
            }
            status => Err(Refusal::Unusable(explain(status))),
        }
    }

    pub fn start(&self, on_buffer_wanted: OnBufferWanted, on_buffer_full: OnBufferFull) -> Result<(), String> {
        let check = |status| if status == status::SUCCESS { Ok(()) } else { Err(explain(status)) };
        // SAFETY: the subscriber is ours, and the callbacks live as long as the process.
        unsafe {
            check((self.enable_callback)(1, self.subscriber, domain::RESOURCE, resource::CONTEXT_CREATED))?;
            for id in DRIVER_CALLS.into_iter().flat_map(|(_, ids)| ids) {
                // An older CUPTI refuses the calls that it does not know.
                (self.enable_callback)(1, self.subscriber, domain::DRIVER_API, *id);
            }
            check((self.register_callbacks)(on_buffer_wanted, on_buffer_full))?;
            records::KINDS.into_iter().try_for_each(|kind| check((self.enable_activity)(kind)))
        }
    }

    /// Returns false after another client's `cuptiFinalize`.
    pub fn is_subscribed(&self) -> bool {
        // SAFETY: CUPTI refuses a subscriber that it no longer knows.
        unsafe {
            (self.enable_callback)(1, self.subscriber, domain::RESOURCE, resource::CONTEXT_CREATED) == status::SUCCESS
        }
    }

    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: the pointer is valid.
        unsafe { (self.get_version)(&raw mut version) };
        version
    }

    /// A forced flush also delivers launches that have not finished.
    pub fn flush(&self, forced: bool) -> bool {
        let flag = if forced { activity_flag::FLUSH_FORCED } else { activity_flag::NONE };
        // SAFETY: the call takes no pointer.
        unsafe { (self.flush_all)(flag) == status::SUCCESS }
    }

    /// The number of records dropped since the last call.
    pub fn dropped(&self) -> u64 {
        let mut dropped = 0;
        // SAFETY: a null context means all of them, and the pointer is valid.
        unsafe { (self.dropped_records)(null_mut(), 0, &raw mut dropped) };
        dropped as u64
    }

    /// Returns false if CUPTI could not step through the whole buffer.
    ///
    /// # Safety
    /// CUPTI must have filled `valid_bytes` of `buffer`.
    pub unsafe fn each_record(&self, buffer: *mut u8, valid_bytes: usize, mut visit: impl FnMut(*const u8)) -> bool {
        let mut record = std::ptr::null();
        if valid_bytes == 0 {
            return true;
        }
        loop {
            // SAFETY: the caller guarantees that these bytes are filled.
            match unsafe { (self.next_record)(buffer, valid_bytes, &raw mut record) } {
                status::SUCCESS if !record.is_null() => visit(record),
                status => return status == status::ERROR_MAX_LIMIT_REACHED,
            }
        }
    }
}

fn explain(status: u32) -> String {
    match status {
        status::ERROR_NOT_INITIALIZED => {
            "CUPTI could not start (error 15), which usually means that it is newer than the driver".to_owned()
        }
        status::ERROR_INSUFFICIENT_PRIVILEGES => {
            "the driver restricts CUPTI to administrators (error 35); upgrade CUDA, or lift the restriction".to_owned()
        }
        status::ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            "another CUPTI client, such as a profiler or a monitoring agent, holds this process (error 39); turn it off"
                .to_owned()
        }
        _ => format!("CUPTI failed with error {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn driver_callback(id: u32, site: u32, result: u32) -> Option<Call> {
        let mut data = [0u8; 128];
        data[callback::SITE.offset..][..4].copy_from_slice(&site.to_ne_bytes());
        let address = (&raw const result).expose_provenance().to_ne_bytes();
        data[callback::RESULT.offset..][..address.len()].copy_from_slice(&address);
        // SAFETY: the data has the fields that are read, and `result` outlives the call.
        unsafe { Call::completed(domain::DRIVER_API, id, data.as_ptr().cast()) }
    }

    #[test]
    fn a_call_counts_once_it_has_succeeded_but_any_end_closes_a_capture() {
        assert_eq!(driver_callback(driver_call::cuLaunchKernelEx_ptsz, site::EXIT, 0), Some(Call::Launch));
        assert_eq!(driver_callback(driver_call::cuLaunchKernel, 0, 0), None);
        assert_eq!(driver_callback(driver_call::cuLaunchKernel, site::EXIT, 1), None);
        assert_eq!(driver_callback(driver_call::cuStreamEndCapture, site::EXIT, 1), Some(Call::EndCapture));
        assert_eq!(driver_callback(1, site::EXIT, 0), None);
    }
}
