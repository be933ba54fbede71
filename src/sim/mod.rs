//! The simulator: PTX and a launch in, counters and a modelled time out. It opens no file.
//!
//! `ptx` parses, `program` and `ops` decode, `machine` executes a `sample` of the blocks, `meter` counts what
//! `native` says that each instruction costs, and `cost` extends that to the launch.

mod address;
mod cost;
mod device;
mod launch;
mod machine;
mod meter;
mod native;
mod number;
mod ops;
mod program;
mod ptx;
mod registers;
mod sample;
mod spans;

pub use self::device::Device;
pub use self::launch::{Assembled, Kernel, Limits};
pub use self::machine::Files;
pub use self::ptx::parse;

/// Part of the target. Raise it with any change that moves a counter or a time, so that old baselines are not compared.
pub const MODEL: u32 = 1;

#[derive(Debug)]
pub struct Fault {
    /// In the PTX. Absent for a mistake in the launch.
    pub line: Option<u32>,
    pub message: String,
    /// The kernel may be sound, but the simulator cannot run it.
    pub is_unsupported: bool,
}

impl Fault {
    fn at(line: u32, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into(), is_unsupported: false }
    }

    fn unsupported(line: u32, what: &str) -> Self {
        Self { is_unsupported: true, ..Self::at(line, format!("the simulator does not support {what}")) }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { line: None, message, is_unsupported: false }
    }
}

#[cfg(test)]
mod tests;
