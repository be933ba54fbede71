//! The conductor: which processes run, how many and in which order, and what is stored afterwards.

pub mod accept;
pub mod against;
pub mod bisect;
pub mod calibrate;
mod checkpoints;
pub mod compare;
mod copy;
mod devices;
mod guard;
pub mod init;
pub mod inspect;
mod installs;
mod interleaved;
mod isolation;
mod looks;
pub mod merge;
mod output;
pub mod plan;
mod profiling;
pub mod publish;
pub mod record;
pub mod run;
mod sampler;
pub mod trend;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::output::claim_folder;
use crate::git::Checkout;
use crate::manifest::{self, Workload};
use crate::model::report::Problem;
use crate::{report, terminal};

/// Where a command measures.
pub struct Job {
    /// Relative to the root of the checkout.
    pub manifest: String,
    pub out: PathBuf,
    pub checkout: Checkout,
}

impl Job {
    /// `baseline` and `out` are perfgate's to write, so changes there do not count as changes of the code.
    pub fn new(manifest: &Path, baseline: &Path, out: &Path) -> Result<Self> {
        let folder = manifest::folder_of(manifest)?;
        let checkout = Checkout::around(&folder, &[baseline, out]);
        if let Some(reason) = &checkout.unreadable {
            terminal::tell(&format!("note: the commit is not recorded, since the repository cannot be read: {reason}"));
        }
        output::prepare(out)?;
        let within =
            folder.strip_prefix(&checkout.root).unwrap_or(&folder).join(manifest.file_name().unwrap_or_default());
        Ok(Self { manifest: within.display().to_string(), out: out.to_owned(), checkout })
    }
}

fn show_problem(workload: &str, problem: &Problem) {
    terminal::say(&format!("Workload {}", crate::escape::one_line(workload)));
    terminal::show(&report::terminal::render_problem(problem));
}

/// The workloads that the manifest does not skip. Says which it does.
fn unskipped(workloads: &[Workload]) -> Result<Vec<&Workload>> {
    for (workload, reason) in workloads.iter().filter_map(|workload| Some((workload, workload.skip.as_ref()?))) {
        terminal::say(&format!("Skipped {}: {reason}", workload.name));
    }
    let unskipped: Vec<_> = workloads.iter().filter(|workload| workload.skip.is_none()).collect();
    anyhow::ensure!(!unskipped.is_empty(), "every workload is skipped, so there is nothing to measure");
    Ok(unskipped)
}

fn unused_note(workload: &Workload) -> Option<String> {
    let keys = crate::backends::capabilities(workload.backend).unused_keys(workload);
    let case = if keys.contains(&"sim.flags") { " for a PTX source" } else { "" };
    let listed = crate::words::list(&keys, usize::MAX);
    (!keys.is_empty()).then(|| format!("the `{}` backend does not use {listed}{case}", workload.backend.name()))
}
