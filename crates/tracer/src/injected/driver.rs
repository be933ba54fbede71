//! Asks the driver which devices the process sees. Their UUIDs, unlike indices, mean the same to NVML.

use std::ffi::{c_char, c_int};
use std::path::Path;

use super::sink::Sink;
use super::system::{self, Library};
use crate::layout;

pub fn describe(sink: &Sink) {
    // SAFETY: the types are those of cuda.h, and every pointer is to a value of the size that the call needs.
    let ask = || unsafe {
        let driver = Library::open(Path::new("libcuda.so.1"))?;
        let get_version: unsafe extern "C" fn(*mut c_int) -> u32 = driver.function(c"cuDriverGetVersion")?;
        let get_count: unsafe extern "C" fn(*mut c_int) -> u32 = driver.function(c"cuDeviceGetCount")?;
        let get_device: unsafe extern "C" fn(*mut c_int, c_int) -> u32 = driver.function(c"cuDeviceGet")?;
        let get_name: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> u32 = driver.function(c"cuDeviceGetName")?;
        let get_memory: unsafe extern "C" fn(*mut usize, c_int) -> u32 = driver.function(c"cuDeviceTotalMem_v2")?;
        // The second version gives a MIG slice its own UUID.
        let get_uuid: unsafe extern "C" fn(*mut [u8; 16], c_int) -> u32 =
            driver.function(c"cuDeviceGetUuid_v2").or_else(|_| driver.function(c"cuDeviceGetUuid"))?;

        let (mut version, mut count) = (0, 0);
        if get_version(&raw mut version) == 0 {
            sink.line(format_args!("{}\tcuda\t{}.{}", layout::TOOL, version / 1000, version % 1000 / 10));
        }
        get_count(&raw mut count);
        for ordinal in 0..count {
            let (mut device, mut name, mut uuid) = (0, [0; 256], [0; 16]);
            if get_device(&raw mut device, ordinal) == 0
                && get_name(name.as_mut_ptr(), 255, device) == 0
                && get_uuid(&raw mut uuid, device) == 0
            {
                let name = system::text(name.as_ptr());
                let prefix = if name.contains("MIG") { "MIG" } else { "GPU" };
                sink.line(format_args!("{}\t{ordinal}\t{prefix}-{}\t{name}", layout::DEVICE, uuid_text(uuid)));
                let mut bytes = 0;
                if get_memory(&raw mut bytes, device) == 0 {
                    sink.line(format_args!("{}\t{ordinal}\t{bytes}", layout::MEMORY));
                }
            }
        }
        Ok::<(), String>(())
    };
    if let Err(message) = ask() {
        sink.error(&format!("the CUDA driver could not be asked for its devices: {message}"));
    }
}

fn uuid_text(uuid: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid));
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}
