//! What is measured: runs, measurements and their history. Nothing here judges or is stored as it is.

pub mod history;
pub mod measurement;
pub mod reading;
pub mod run;
pub mod selection;
pub mod series;
pub mod shard;
pub mod target;
