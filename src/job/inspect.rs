//! `inspect`: what a capture holds, with the checklists of its hot kernels.

use std::path::PathBuf;

use anyhow::Result;

use super::compare::{self, Input};
use crate::manifest::{self, Layer};
use crate::model::inspection::Inspection;
use crate::reduce::{self, inspection};
use crate::{diagnose, gate};

pub fn inspect(path: PathBuf) -> Result<Inspection> {
    let (reduce_options, policy) = manifest::without_manifest(&Layer::default())?;
    let (mut found, measurements) = match compare::read(&[path])? {
        // Runs of several targets are listed, but get no checklist.
        Input::Captured(runs) => {
            (inspection::of_runs(&runs), reduce::reduce("", &runs, &reduce_options).into_iter().collect())
        }
        Input::Stored(stored) => (inspection::of_measurements(&stored.workloads), stored.workloads),
    };
    for measurement in &measurements {
        let mut report = gate::judge_alone(measurement, &policy);
        diagnose::explain(&mut report, &[]);
        for row in report.kernels.into_iter().filter(|row| row.tuning.is_some()) {
            if let Some(kernel) = found.kernels.iter_mut().find(|kernel| kernel.symbol == row.symbol) {
                kernel.tuning = row.tuning;
            }
        }
    }
    Ok(found)
}
