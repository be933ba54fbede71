//! `measurement.json`: all that one job measured.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{baseline, json, write_atomically};
use crate::model::measurement::Measurement;
use crate::{formats, input};

pub const FILE_NAME: &str = "measurement.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Measurements {
    pub workloads: Vec<Measurement>,
    #[serde(default)]
    pub unmeasured: Vec<Fault>,
    /// Measured, but not fit to become a baseline.
    #[serde(default)]
    pub disturbed: Vec<Fault>,
}

impl Measurements {
    /// Of all workloads, measured or not.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        let measured = self.workloads.iter().map(|measurement| measurement.workload.as_str());
        measured.chain(self.unmeasured.iter().map(|fault| fault.workload.as_str()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub workload: String,
    pub reason: String,
}

pub fn write(out: &Path, measurements: &Measurements) -> Result<()> {
    write_atomically(&out.join(FILE_NAME), &json::render(measurements)?)
}

/// `path` is the file, or the folder that holds it.
pub fn read(path: &Path) -> Result<Measurements> {
    let file = if path.is_file() { path.to_owned() } else { path.join(FILE_NAME) };
    let read = || {
        let measurements: Measurements = json::parse(&input::read_text(&file)?)?;
        measurements.workloads.iter().try_for_each(json::validate)?;
        anyhow::Ok(measurements)
    };
    read().with_context(|| file.display().to_string())
}

/// The runs' folders at or a little below `path`, where downloading artifacts puts them.
pub fn folders_under(path: &Path) -> Result<Vec<PathBuf>> {
    const DEPTH: usize = 3;
    let (mut found, mut level) = (Vec::new(), vec![path.to_owned()]);
    for _ in 0..=DEPTH {
        let (runs, others): (Vec<_>, Vec<_>) =
            level.into_iter().filter(|folder| folder.is_dir()).partition(|folder| is_run(folder));
        found.extend(runs);
        level = others.iter().map(|folder| input::entries(folder)).collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(found)
}

/// What perfgate stored at `path`: a run's folder, a baseline, or a folder of baselines.
/// `None` where the path holds something else, such as a profiler's files.
pub fn read_stored(path: &Path) -> Result<Option<Measurements>> {
    if is_run(path) {
        return read(path).map(Some);
    }
    let files = json_files(path, 2)?;
    if let [file] = &files[..]
        && holds_workloads(file)
    {
        return read(file).map(Some);
    }
    let workloads = files.iter().map(|file| baseline::read(file)).collect::<Result<Vec<_>>>()?;
    Ok((!workloads.is_empty()).then(|| Measurements { workloads, ..Measurements::default() }))
}

/// The baseline of a workload called `measurement` has the same name as a run's file.
fn is_run(folder: &Path) -> bool {
    let file = folder.join(FILE_NAME);
    file.is_file() && baseline::read(&file).is_err()
}

fn holds_workloads(file: &Path) -> bool {
    let value = input::read_text(file).ok().and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
    value.is_some_and(|value| value.get("workloads").is_some())
}

fn json_files(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        // A profiler's JSON can be vast, so its start must tell.
        let is_ours = |start: &[u8]| formats::json::has_key(start, "format") && !formats::json::recognises(start);
        let ours = || input::open_text(path).is_ok_and(|mut text| text.fill_buf().is_ok_and(is_ours));
        return Ok(if input::has_extension(path, &["json"]) && ours() { vec![path.to_owned()] } else { Vec::new() });
    }
    let mut files = Vec::new();
    for entry in input::entries(path)?.iter().filter(|_| depth > 0) {
        files.extend(json_files(entry, depth - 1)?);
    }
    Ok(files)
}
