//! Makes a workload's runs: on which devices, in how many rounds, and with which pass for counters.

mod counters;
pub mod devices;
mod measured;
mod rounds;
mod sampler;
mod sides;
mod workspace;

pub use self::counters::for_baseline as kernels_for_baseline;
pub use self::measured::{Measured, Note, Warning};
pub use self::rounds::{Goal, sample_until_decided};
pub use self::sampler::Sampler;
pub use self::sides::{Base, Sides};
pub use self::workspace::Workspace;
