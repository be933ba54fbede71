//! What the commands that write no report say about a workload.

use anyhow::{Result, ensure};

use crate::manifest::Workload;
use crate::model::measurement::Measurement;
use crate::report::json::Problem;
use crate::{escape, report, terminal};

pub fn problem(workload: &str, problem: &Problem) {
    terminal::say(&format!("Workload {}", escape::one_line(workload)));
    terminal::show(&report::terminal::render_problem(problem));
}

/// Names the workloads that the manifest skips, and returns the others.
pub fn unskipped(workloads: &[Workload]) -> Result<Vec<&Workload>> {
    let mut unskipped = Vec::new();
    for workload in workloads {
        match &workload.skip {
            Some(reason) => terminal::say(&format!("Skipped {}: {reason}", workload.name)),
            None => unskipped.push(workload),
        }
    }
    ensure!(!unskipped.is_empty(), "every workload is skipped, so there is nothing to measure");
    Ok(unskipped)
}

/// What the collector said of a measurement that goes into no report.
pub fn notes(measurement: &Measurement) {
    for note in &measurement.notes {
        terminal::say(&format!("  note: {}", escape::one_line(note)));
    }
}
