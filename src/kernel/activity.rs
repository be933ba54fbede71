//! What a launch does with its time, as far as the vendors' and libraries' own names tell.

use super::key::{Kind, RowKey};

/// Collective libraries start their kernels' names with these, in some case.
const COLLECTIVE_PREFIXES: [&str; 7] = ["nccl", "rccl", "mccl", "hccl", "hcom_", "msccl", "cross_device_reduce"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Compute,
    /// A memset, or a copy within one device.
    DeviceCopy,
    /// A collective's time depends on the other ranks.
    Collective,
    /// A copy to the host, which usually makes the host wait.
    CopyToHost,
    /// A copy from the host or between devices.
    OtherCopy,
    /// The row is no launch.
    None,
}

impl Activity {
    pub fn of(key: &RowKey) -> Self {
        match key.kind {
            Kind::Kernel if is_collective(&key.name.function) => Self::Collective,
            Kind::Kernel => Self::Compute,
            Kind::Transfer => of_transfer(key.symbol()),
            _ => Self::None,
        }
    }

    /// Whether its time depends on the host or on other devices.
    pub fn waits(self) -> bool {
        matches!(self, Self::Collective | Self::CopyToHost | Self::OtherCopy)
    }
}

fn is_collective(function: &str) -> bool {
    let function = function.to_ascii_lowercase();
    COLLECTIVE_PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

/// Each profiler spells the direction in its own way: `DtoD`, `Device-to-Device`, `DEVICE_TO_DEVICE`.
fn of_transfer(name: &str) -> Activity {
    let letters: String = name.to_ascii_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    let has = |spellings: &[&str]| spellings.iter().any(|spelling| letters.contains(spelling));
    if has(&["memset", "devicetodevice", "dtod", "d2d"]) {
        Activity::DeviceCopy
    } else if has(&["devicetohost", "dtoh", "d2h"]) {
        Activity::CopyToHost
    } else {
        Activity::OtherCopy
    }
}

/// Whether the kernel is one with which harnesses empty the L2 cache. Triton and Inductor zero a tensor of integers.
pub fn may_flush_cache(key: &RowKey) -> bool {
    let name = key.name.qualified.to_ascii_lowercase();
    let fills_integers = ["fillfunctor<int>", "fillfunctor<signed char>"].iter().any(|fill| name.contains(fill));
    let has = |words: [&str; 2]| words.iter().all(|word| name.contains(word));
    let says_so = has(["flush", "l2"]) || has(["clear", "l2"]) || has(["flush", "cache"]);
    key.is_kernel() && (fills_integers || says_so)
}

/// Whether the kernel is one with which XLA's autotuner delays, guards or compares its trials.
pub fn checks_trials(key: &RowKey) -> bool {
    let function = key.name.function.to_ascii_lowercase();
    let is_xlas = key.name.qualified.starts_with("stream_executor::") || function.contains("xla_");
    key.is_kernel()
        && (function.contains("redzone") || is_xlas && (function.contains("delay") || function.contains("comparison")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_profilers_spelling_gives_the_same_activity() {
        for (kind, name, activity) in [
            (Kind::Transfer, "copy device to device", Activity::DeviceCopy),
            (Kind::Transfer, "Memcpy DtoD (Device -> Device)", Activity::DeviceCopy),
            (Kind::Transfer, "[CUDA memset]", Activity::DeviceCopy),
            (Kind::Transfer, "[CUDA memcpy Device-to-Host]", Activity::CopyToHost),
            (Kind::Transfer, "Memcpy HtoD (Pageable -> Device)", Activity::OtherCopy),
            (Kind::Transfer, "copy peer to peer", Activity::OtherCopy),
            (Kind::Kernel, "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL8Pv", Activity::Collective),
            (Kind::Kernel, "all_reduce_rows", Activity::Compute),
        ] {
            assert_eq!(Activity::of(&RowKey::new(kind, name)), activity, "{name}");
        }
    }
}
