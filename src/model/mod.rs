//! The types that every other module shares. This module uses none of them.

pub mod bisection;
pub mod calibration;
pub mod diagnosis;
pub mod history;
pub mod inspection;
pub mod measurement;
pub mod policy;
pub mod report;
pub mod run;
pub mod selection;
pub mod shard;
pub mod target;
pub mod trend;
