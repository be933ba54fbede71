//! The calls about the one device, and about the runtime itself.

use super::error::{Code, Error, Result, require};
use super::properties;
use super::runtime::Runtime;
use super::timeline::Awaited;

const BUS_ID: &[u8] = b"0000:00:00.0\0";

/// These change nothing in the simulator, and are only kept for the program to read back.
pub struct Settings {
    flags: u32,
    /// This is indexed by `cudaLimit`.
    limits: [u64; 7],
}

impl Default for Settings {
    fn default() -> Self {
        Self { flags: 0, limits: [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0] }
    }
}

fn the_device(ordinal: u64) -> Result {
    require(ordinal as u32 == 0, Code::InvalidDevice)
}

impl Runtime<'_> {
    pub fn device_call(&mut self, name: &str, words: &[u64]) -> Result {
        let (process, call) = (&mut self.process, self.timeline.call);
        match (name, words) {
            ("cudaGetDeviceCount", &[out]) => process.put_int(out, 1),
            (
                "cudaGetDevice"
                | "cudaChooseDevice"
                | "cudaDeviceCanAccessPeer"
                | "cudaDeviceGetCacheConfig"
                | "cudaDeviceGetSharedMemConfig",
                &[out],
            ) => process.put_int(out, 0),
            ("cudaSetDevice" | "cudaInitDevice", &[ordinal]) => the_device(ordinal),
            ("cudaGetDeviceProperties" | "cudaGetDeviceProperties_v2", &[out, ordinal]) => {
                the_device(ordinal)?;
                process.put(out, &properties::properties(self.gpu.device(), process.runtime_major).0)
            }
            ("cudaDeviceGetAttribute", &[out, attribute, ordinal]) => {
                the_device(ordinal)?;
                let found =
                    properties::figures(self.gpu.device()).into_iter().find(|own| own.attribute.0 == attribute as u32);
                process.put_int(out, found.map_or(0, |figure| figure.value as u32))
            }
            ("cudaDeviceGetPCIBusId", &[out, room, ordinal]) => {
                the_device(ordinal)?;
                require(room as i32 >= BUS_ID.len() as i32, Code::InvalidValue)?;
                process.put(out, BUS_ID)
            }
            ("cudaDriverGetVersion" | "cudaRuntimeGetVersion", &[out]) => {
                process.put_int(out, if process.runtime_major == 12 { 12090 } else { 13000 })
            }
            ("cudaGetDeviceFlags", &[out]) => process.put_int(out, self.settings.flags),
            ("cudaSetDeviceFlags", &[flags]) => {
                self.settings.flags = flags as u32;
                Ok(())
            }
            ("cudaDeviceGetLimit", &[out, limit]) => {
                process.put_word(out, *self.settings.limits.get(limit as u32 as usize).ok_or(Code::UnsupportedLimit)?)
            }
            ("cudaDeviceSetLimit", &[limit, value]) => {
                *self.settings.limits.get_mut(limit as u32 as usize).ok_or(Code::UnsupportedLimit)? = value;
                Ok(())
            }
            ("cudaDeviceSetCacheConfig" | "cudaDeviceSetSharedMemConfig" | "cudaCtxResetPersistingL2Cache", []) => {
                Ok(())
            }
            ("cudaDeviceReset" | "cudaThreadExit", []) => {
                self.wait_for(Awaited::Device)?;
                self.modules.unload();
                self.free_device_memory()
            }
            ("cudaProfilerStart" | "cudaProfilerStop", []) => {
                let open = self.trace.marked.last_mut().filter(|last| last.end == u32::MAX);
                match (name, open) {
                    ("cudaProfilerStart", None) => self.trace.marked.push(call..u32::MAX),
                    ("cudaProfilerStop", Some(open)) => open.end = call,
                    _ => {}
                }
                Ok(())
            }
            _ => Err(Error::Unknown),
        }
    }
}
