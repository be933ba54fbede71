//! The backends that a manifest can name, and whose devices each uses.

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum BackendKind {
    /// perfgate's own CUPTI tracer
    #[default]
    Cuda,
    /// Nsight Compute
    Ncu,
    /// What the program writes to $PERFGATE_OUTPUT, or else its wall time
    Command,
    /// perfgate's own PTX simulator, which needs no GPU
    Sim,
    /// Nsight Systems
    Nsys,
    /// Ascend: `msprof op`, for single operators
    MsprofOp,
    /// Ascend: `msprof op simulator`, which needs no NPU
    MsprofSim,
    /// Ascend: `msprof`, for whole networks
    Msprof,
    /// Ascend: the best configuration that msTuner_CATLASS finds
    Mstuner,
    /// Moore Threads: Moore Perf Compute
    Mcu,
    /// Moore Threads: Moore Perf System
    Msys,
    /// AMD: rocprofv3
    Rocprof,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Ascend,
    MooreThreads,
    Amd,
}

impl BackendKind {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Absent for a simulator. A plain command is taken to use NVIDIA's cards, if there are any.
    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Sim | Self::MsprofSim => None,
            Self::Cuda | Self::Ncu | Self::Nsys | Self::Command => Some(Vendor::Nvidia),
            Self::MsprofOp | Self::Msprof | Self::Mstuner => Some(Vendor::Ascend),
            Self::Mcu | Self::Msys => Some(Vendor::MooreThreads),
            Self::Rocprof => Some(Vendor::Amd),
        }
    }
}

impl Vendor {
    /// The variable that chooses a program's devices.
    pub fn visible_devices(self) -> &'static str {
        match self {
            Self::Nvidia => "CUDA_VISIBLE_DEVICES",
            Self::Ascend => "ASCEND_RT_VISIBLE_DEVICES",
            Self::MooreThreads => "MUSA_VISIBLE_DEVICES",
            Self::Amd => "ROCR_VISIBLE_DEVICES",
        }
    }
}
