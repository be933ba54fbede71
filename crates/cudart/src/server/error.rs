//! The errors that a program is told of, and the problems that end it.

use std::io;

use ptx_sim::Fault;

use crate::protocol;

/// Why the program cannot be simulated.
#[derive(Debug)]
pub enum Problem {
    /// The program called this function, or used this feature.
    Unsupported(String),
    /// `ptx` names the text that the fault's line is in.
    Kernel {
        fault: Box<Fault>,
        ptx: String,
    },
    /// It has loaded this library, which needs a real device.
    Library(String),
    /// It was built for a runtime other than CUDA 12 or 13.
    Version,
    Toolkit(String),
    Connection(io::Error),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

pub enum Error {
    /// The call fails as it would on a device.
    Code(Code),
    /// The call is for another family, or for none.
    Unknown,
    Fatal(Problem),
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Self::Code(code)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Fatal(problem)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fatal(Problem::Kernel { fault: Box::new(fault), ptx: String::new() })
    }
}

pub fn unsupported(what: &str) -> Error {
    Error::Fatal(Problem::Unsupported(what.to_owned()))
}

pub fn require(holds: bool, otherwise: Code) -> Result {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

macro_rules! codes {
    ($($name:ident = $number:expr, $text:literal;)*) => {
        /// Each has the name and the number of a `cudaError_t`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Code { $($name = $number),* }

        pub const CODES: &[(Code, &str)] = &[$((Code::$name, $text)),*];
    };
}

codes! {
    InvalidValue = 1, "invalid argument";
    MemoryAllocation = 2, "out of memory";
    InvalidConfiguration = 9, "invalid configuration argument";
    InvalidPitchValue = 12, "invalid pitch argument";
    InvalidSymbol = 13, "invalid device symbol";
    MissingConfiguration = protocol::MISSING_CONFIGURATION, "the launch is not configured";
    InvalidDeviceFunction = 98, "invalid device function";
    InvalidDevice = 101, "invalid device ordinal";
    UnsupportedLimit = 215, "the device has no such limit";
    InvalidResourceHandle = 400, "invalid resource handle";
    IllegalState = 401, "the operation is not valid in this state";
    NotReady = protocol::NOT_READY, "device not ready";
    LaunchOutOfResources = 701, "too many resources requested for launch";
    HostMemoryAlreadyRegistered = 712, "the memory is registered already";
    HostMemoryNotRegistered = 713, "the memory is not registered";
    CooperativeLaunchTooLarge = 720, "too many blocks in cooperative launch";
    NotPermitted = protocol::NOT_PERMITTED, "operation not permitted";
    StreamCaptureUnsupported = 900, "operation not permitted when stream is capturing";
    GraphExecUpdateFailure = 910, "the graph cannot be updated, since its shape differs";
    InvalidClusterSize = 912, "invalid cluster size";
}

/// The name and the description of a status.
pub fn describe(status: u32) -> (String, &'static str) {
    match CODES.iter().find(|(code, _)| *code as u32 == status) {
        Some((code, text)) => (format!("cudaError{code:?}"), text),
        None if status == 0 => ("cudaSuccess".to_owned(), "no error"),
        None => (format!("cudaError {status}"), "unrecognized error code"),
    }
}
