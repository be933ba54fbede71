//! A stand-in for the CUDA runtime, under which an unmodified program runs its kernels in the simulator.
//!
//! It has two halves. The program loads `injected`, which build.rs compiles into a shared library, and which passes
//! each call on over a socket. In perfgate's own process, [`serve`] answers the calls from a simulated device, and
//! returns a [`Trace`] of them on modelled time.
//!
//! Only the documented runtime interface is imitated, with what nvcc's own headers declare.

// Cargo compiles the injected code only for its tests, which is also how clippy sees it.
#[cfg(any(injected, test))]
mod injected;
pub mod protocol;

#[cfg(not(injected))]
mod server;
#[cfg(not(injected))]
pub use self::server::*;
