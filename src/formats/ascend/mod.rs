//! Huawei's tools for Ascend: `msprof op`, its simulator, whole-network `msprof` and torch_npu, and msTuner.

pub mod console;
mod counters;
pub mod network;
pub mod operator;
pub mod simulator;
pub mod tuner;
