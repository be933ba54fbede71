//! The types that every other module shares. This module uses none of them.

pub mod bisection;
pub mod calibration;
pub mod diagnosis;
pub mod filter;
pub mod history;
pub mod inspection;
pub mod kernel_name;
pub mod measurement;
pub mod metric;
pub mod policy;
pub mod report;
pub mod run;
pub mod shard;
pub mod sim_launch;
pub mod target;
pub mod trend;
pub mod words;
