//! Paths in, runs out: files, folders, gzip and text encodings.

mod ascend;
mod file;
mod gzip;
pub mod native;
mod paths;
mod text;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::file::read_file;
pub use self::paths::{entries, files_under, has_extension, has_name};
pub use self::text::{decode, open_text, read_text};
use crate::formats::{ReadOptions, trace};
use crate::model::run::Run;

/// What lies beside captures without being one.
const NOT_CAPTURES: [&str; 5] = ["md", "html", "sqlite", "db", "bin"];
const ABOUT_THE_HOST: [&str; 5] = ["hip_stats.csv", "hsa_stats.csv", "api_stats.csv", "api_sum.csv", "sysinfo.txt"];

/// Reads a capture, or a folder of them. A capture is one run, unless it tells runs apart itself.
pub fn read_runs(path: &Path, options: &ReadOptions) -> Result<Vec<Run>> {
    if is_trace(path) {
        return Ok(vec![read_traces(&[path.to_owned()])?]);
    }
    if !path.is_dir() {
        return read_file(path, options);
    }
    let entries = entries(path)?;
    let traces: Vec<_> = entries.iter().filter(|entry| is_trace(entry)).cloned().collect();
    if !traces.is_empty() {
        return Ok(vec![read_traces(&traces)?]);
    }
    if let Some(run) = ascend::read_capture(path, options)? {
        return Ok(vec![run]);
    }
    // A link to a folder could lead back here.
    let mut entries: Vec<_> = entries
        .iter()
        .filter(|entry| !(has_extension(entry, &NOT_CAPTURES) || entry.is_symlink() && entry.is_dir()))
        .collect();
    let best = entries.iter().map(|entry| priority(entry)).min();
    entries.retain(|entry| Some(priority(entry)) == best);
    if entries.is_empty() {
        bail!("{}: the folder holds no profiler file", path.display());
    }
    let mut runs = entries.into_iter().map(|entry| read_runs(entry, options)).collect::<Result<Vec<_>>>()?.concat();
    // A summary beside a trace repeats it.
    if runs.iter().any(|run| run.summarised.is_none()) {
        runs.retain(|run| run.summarised.is_none());
    }
    Ok(runs)
}

/// Only the first of these kinds that a folder has is read, since its other files repeat or describe those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    ToolsOwn,
    Plain,
    NativeReport,
    Log,
}

fn priority(entry: &Path) -> Priority {
    let is_vendors_folder = entry.is_dir()
        && (has_name(entry, "OPPROF_", "") || has_name(entry, "PROF_", "") || has_name(entry, "", "_ascend_pt"));
    if is_vendors_folder || has_name(entry, "", "kernel_trace.csv") {
        Priority::ToolsOwn
    } else if native::is_report(entry) {
        Priority::NativeReport
    } else if has_extension(entry, &["log"]) || ABOUT_THE_HOST.iter().any(|end| has_name(entry, "", end)) {
        Priority::Log
    } else {
        Priority::Plain
    }
}

/// The traces of one run, with a file per process.
pub fn read_traces(files: &[PathBuf]) -> Result<Run> {
    let mut reader = trace::Reader::default();
    for path in files {
        let read = |reader: &mut trace::Reader| reader.add(&mut BufReader::new(File::open(path)?));
        read(&mut reader).with_context(|| path.display().to_string())?;
    }
    Ok(reader.finish())
}

pub fn is_trace(path: &Path) -> bool {
    has_extension(path, &[trace::EXTENSION])
}
