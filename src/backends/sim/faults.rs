//! What stops the simulator, and how that is worded.

use std::time::{Duration, Instant};

use ptx_sim::{Fault, FaultKind};

use crate::interrupt;

pub const SKIP: &str = "To leave this workload to hardware, set `skip = \"needs a GPU\"` in it, or in its \
                    `[workload.profile.NAME]` for the profile that selects the simulator";

/// The simulator's `check`, which stops it after `timeout` from now, or at a signal.
pub fn deadline(timeout: Duration) -> impl Fn() -> Result<(), String> + Send + Sync + 'static {
    let began = Instant::now();
    move || match interrupt::received() {
        Some(_) => Err("interrupted".to_owned()),
        None if began.elapsed() > timeout => {
            Err(format!("timed out after {}; raise `timeout` if it needs longer", humantime::format_duration(timeout)))
        }
        None => Ok(()),
    }
}

/// `ptx` names the text that the fault's line is in.
pub fn explained(fault: &Fault, ptx: &str, kernel: Option<&str>) -> String {
    let line = fault.line.map(|line| format!("line {line}"));
    let kernel = kernel.map(|kernel| format!("kernel `{kernel}`"));
    let place: Vec<_> =
        [Some(ptx.to_owned()).filter(|name| !name.is_empty()), line, kernel].into_iter().flatten().collect();
    let advice = match fault.kind {
        FaultKind::Unsupported => format!(". {SKIP}"),
        FaultKind::InstructionLimit => ". If it is only long, raise `sim.max_instructions`".to_owned(),
        FaultKind::Invalid | FaultKind::Stopped => String::new(),
    };
    let colon = if place.is_empty() { "" } else { ": " };
    format!("{}{colon}{}{advice}", place.join(", "), fault.message)
}
