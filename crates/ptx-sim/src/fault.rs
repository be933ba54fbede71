//! Why a kernel could not be simulated.

use std::fmt;

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    /// The line of the PTX. A mistake in the launch has none.
    pub line: Option<u32>,
    pub message: String,
    /// The kernel's symbol, where the caller cannot know which kernel was running.
    pub kernel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The PTX or the launch is wrong.
    Invalid,
    /// The kernel may be sound, but the simulator cannot run it.
    Unsupported,
    /// A block ran more instructions than [`Limits`](crate::Limits) allows.
    InstructionLimit,
    /// The caller's `check` asked to stop.
    Stopped,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, line: u32, message: impl Into<String>) -> Self {
        Self { kind, line: Some(line), message: message.into(), kernel: None }
    }

    pub(crate) fn at(line: u32, message: impl Into<String>) -> Self {
        Self::new(FaultKind::Invalid, line, message)
    }

    pub(crate) fn in_kernel(self, symbol: &str) -> Self {
        Self { kernel: Some(symbol.to_owned()), ..self }
    }

    pub(crate) fn stopped(reason: String) -> Self {
        Self { kind: FaultKind::Stopped, line: None, message: reason, kernel: None }
    }

    pub(crate) fn unsupported(line: u32, what: &str) -> Self {
        Self::new(FaultKind::Unsupported, line, format!("the simulator does not support {what}"))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { kind: FaultKind::Invalid, line: None, message, kernel: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(out, "line {line}: ")?;
        }
        out.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
