//! `inspect`: what a capture holds, with the checklists of its hot kernels.

use std::path::PathBuf;

use anyhow::Result;

use super::compare::{self, Input};
use crate::inspect::Inspection;
use crate::manifest::{self, Layer};
use crate::{escape, reduce, report, terminal};

pub fn inspect(path: PathBuf, as_json: bool) -> Result<()> {
    let (reduce_options, policy) = manifest::without_manifest(&Layer::default())?;
    let inspection = match compare::read(&[path])? {
        Input::Captured(runs) => {
            // Runs of several targets make no measurement. They are listed, but get no checklist.
            let measurement = reduce::reduce("", &runs, &reduce_options).ok();
            Inspection::of_runs(&runs).with_checklists(measurement.as_slice(), &policy)
        }
        Input::Stored(stored) => {
            Inspection::of_measurements(&stored.workloads).with_checklists(&stored.workloads, &policy)
        }
    };
    terminal::show(&if as_json { escape::json(&inspection)? } else { report::inspection::render(&inspection) });
    Ok(())
}
