//! Nsight Compute's pages, and those of Moore Threads' mcu, which mirror them.

pub mod console;
mod launch;
mod metrics;
pub mod source;
pub mod tables;
