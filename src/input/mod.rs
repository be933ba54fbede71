//! Paths in, runs out: files, folders, gzip and text encodings.

mod ascend;
mod gzip;
pub mod native;
mod text;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use self::text::{decode, open_text, read_text};
use crate::formats::{self, ReadOptions, rocprof, trace};
use crate::model::run::{Device, Run};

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
    let best = entries.iter().map(|entry| standing(entry)).min();
    entries.retain(|entry| Some(standing(entry)) == best);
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

/// Of what a folder holds, only the first kind that it has is read. The rest repeats it, or is about it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    ToolsOwn,
    Plain,
    NativeReport,
    Log,
}

fn standing(entry: &Path) -> Standing {
    let is_vendors_folder = entry.is_dir()
        && (has_name(entry, "OPPROF_", "") || has_name(entry, "PROF_", "") || has_name(entry, "", "_ascend_pt"));
    match () {
        _ if is_vendors_folder || has_name(entry, "", "kernel_trace.csv") => Standing::ToolsOwn,
        _ if native::is_report(entry) => Standing::NativeReport,
        _ if has_extension(entry, &["log"]) || ABOUT_THE_HOST.iter().any(|end| has_name(entry, "", end)) => {
            Standing::Log
        }
        _ => Standing::Plain,
    }
}

fn read_file(path: &Path, options: &ReadOptions) -> Result<Vec<Run>> {
    if native::is_report(path) {
        return native::read(path, options).with_context(|| path.display().to_string());
    }
    let mut runs = formats::read(&|| open_text(path), options).with_context(|| path.display().to_string())?;
    // rocprofv3 names its devices in a file of their own.
    let agents = file_name(path)
        .split_once("kernel_trace.csv")
        .map(|(start, _)| path.with_file_name(format!("{start}agent_info.csv")));
    let models = agents.and_then(|agents| rocprof::gpu_models(open_text(&agents).ok()?)).unwrap_or_default();
    for run in &mut runs {
        run.devices.extend(models.iter().map(|model| Device { model: Some(model.clone()), ..Device::default() }));
    }
    Ok(runs)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// In any letter case, and gzipped or not.
pub fn has_name(path: &Path, start: &str, end: &str) -> bool {
    let name = file_name(path).to_lowercase();
    name.starts_with(&start.to_lowercase()) && name.trim_end_matches(".gz").ends_with(&end.to_lowercase())
}

/// The files in a folder and up to `depth` folders below it, in the order of [`entries`].
pub fn files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in entries(folder)? {
        match depth.checked_sub(1) {
            _ if !entry.is_dir() => files.push(entry),
            // `dump` holds msprof's raw data, which can be vast.
            Some(depth) if !entry.is_symlink() && file_name(&entry) != "dump" => {
                files.extend(files_under(&entry, depth)?)
            }
            _ => {}
        }
    }
    Ok(files)
}

/// The traces of one run, a file a process.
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

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// What a folder holds, but for hidden files, with `run-2` before `run-10`.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    entries.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    entries.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(entries)
}
