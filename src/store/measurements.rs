//! `measurement.json`: all that one job measured.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::atomic::write_atomically;
use super::baseline;
use super::format::{self, FileKind, latest};
use crate::model::measurement::Measurement;
use crate::{formats, input};

pub const FILE_NAME: &str = "measurement.json";

#[derive(Clone, Debug, Default)]
pub struct Measurements {
    pub workloads: Vec<Measurement>,
    pub unmeasured: Vec<Fault>,
    /// These were measured, but are not fit to become a baseline.
    pub disturbed: Vec<Fault>,
}

impl Measurements {
    /// The names of all workloads, measured or not.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        let measured = self.workloads.iter().map(|measurement| measurement.workload.as_str());
        measured.chain(self.unmeasured.iter().map(|fault| fault.workload.as_str()))
    }

    pub fn extend(&mut self, other: Self) {
        self.workloads.extend(other.workloads);
        self.unmeasured.extend(other.unmeasured);
        self.disturbed.extend(other.disturbed);
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub workload: String,
    pub reason: String,
}

pub fn write(out: &Path, measurements: &Measurements) -> Result<()> {
    let faults = |faults: &[Fault]| {
        faults.iter().cloned().map(|Fault { workload, reason }| latest::Fault { workload, reason }).collect()
    };
    let stored = latest::Measurements {
        workloads: measurements.workloads.iter().cloned().map(Into::into).collect(),
        unmeasured: faults(&measurements.unmeasured),
        disturbed: faults(&measurements.disturbed),
    };
    write_atomically(&out.join(FILE_NAME), &format::render(FileKind::Measurements, &stored)?)
}

/// `path` is the file, or the folder that holds it.
pub fn read(path: &Path) -> Result<Measurements> {
    let file = if path.is_file() { path.to_owned() } else { path.join(FILE_NAME) };
    input::read_text(&file).and_then(|text| parse(&text)).with_context(|| file.display().to_string())
}

fn parse(text: &str) -> Result<Measurements> {
    let stored = format::parse_measurements(text)?;
    let faults = |faults: Vec<latest::Fault>| {
        faults.into_iter().map(|latest::Fault { workload, reason }| Fault { workload, reason }).collect()
    };
    Ok(Measurements {
        workloads: stored.workloads.into_iter().map(Measurement::try_from).collect::<Result<_>>()?,
        unmeasured: faults(stored.unmeasured),
        disturbed: faults(stored.disturbed),
    })
}

/// The runs' folders at or a little below `path`, where downloading artifacts puts them.
pub fn folders_under(path: &Path) -> Result<Vec<PathBuf>> {
    const MAX_DEPTH: usize = 3;
    let (mut found, mut level) = (Vec::new(), vec![path.to_owned()]);
    for _ in 0..=MAX_DEPTH {
        let (runs, others): (Vec<_>, Vec<_>) =
            level.into_iter().filter(|folder| folder.is_dir()).partition(|folder| is_run(folder));
        found.extend(runs);
        level = others.iter().map(|folder| input::entries(folder)).collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(found)
}

/// What perfgate stored at `path`: a run's folder, a baseline, or a folder of baselines.
/// It is `None` where the path holds something else, such as a profiler's files.
pub fn read_stored(path: &Path) -> Result<Option<Measurements>> {
    if is_run(path) {
        return read(path).map(Some);
    }
    let files = json_files(path, 2)?;
    if let [file] = &files[..]
        && kind_of(file) == Some(FileKind::Measurements)
    {
        return read(file).map(Some);
    }
    let workloads = files.iter().map(|file| baseline::read(file)).collect::<Result<Vec<_>>>()?;
    if workloads.is_empty() {
        return Ok(None);
    }
    Ok(Some(Measurements { workloads, ..Measurements::default() }))
}

/// The baseline of a workload called `measurement` has the same name as a run's file.
fn is_run(folder: &Path) -> bool {
    let file = folder.join(FILE_NAME);
    file.is_file() && kind_of(&file) != Some(FileKind::Baseline)
}

fn kind_of(file: &Path) -> Option<FileKind> {
    format::kind_of(&input::read_text(file).ok()?)
}

fn json_files(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        // A profiler's JSON can be vast, so its start must tell.
        let is_ours = |start: &[u8]| formats::json::has_key(start, "format") && !formats::json::recognises(start);
        let ours = || input::open_text(path).is_ok_and(|mut text| text.fill_buf().is_ok_and(is_ours));
        return Ok(if input::has_extension(path, &["json"]) && ours() { vec![path.to_owned()] } else { Vec::new() });
    }
    let mut files = Vec::new();
    if depth > 0 {
        for entry in input::entries(path)? {
            files.extend(json_files(&entry, depth - 1)?);
        }
    }
    Ok(files)
}
