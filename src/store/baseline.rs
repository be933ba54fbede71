//! `baseline/TARGET/WORKLOAD.json`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::atomic::write_atomically;
use super::file_name::file_stem;
use super::format::{self, FileKind, latest};
use crate::input;
use crate::model::measurement::Measurement;
use crate::model::target::Target;

pub fn target_folder(target: &Target) -> String {
    let modes = target.modes.iter().flat_map(|(mode, value)| [mode, value]);
    let parts = [&target.backend].into_iter().chain(&target.device).chain(modes);
    let words: Vec<_> = parts
        .flat_map(|part| part.split(|letter: char| !letter.is_alphanumeric()))
        .filter(|word| !word.is_empty())
        .collect();
    file_stem(&words.join("-").to_lowercase())
}

pub fn file_name(workload: &str) -> String {
    format!("{}.json", file_stem(workload))
}

pub fn path(folder: &Path, measurement: &Measurement) -> PathBuf {
    folder.join(target_folder(&measurement.target)).join(file_name(&measurement.workload))
}

/// Errors call the file by `name`.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Measurement> {
    let parse = || Measurement::try_from(format::parse_baseline(&input::decode(bytes)?)?);
    parse().with_context(|| format!("baseline {name}"))
}

pub fn read(file: &Path) -> Result<Measurement> {
    parse(&file.display().to_string(), &std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?)
}

/// A workload's baselines for every target.
pub fn read_all(folder: &Path, workload: &str) -> Result<Vec<Measurement>> {
    if folder.is_file() {
        bail!("{} is a file; `--baseline` takes the folder that holds a folder for each target", folder.display());
    }
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let files = input::entries(folder)?.into_iter().map(|target| target.join(file_name(workload)));
    files.filter(|file| file.exists()).map(|file| read(&file)).collect()
}

/// The baseline that `measurement` would replace.
pub fn read_previous(folder: &Path, measurement: &Measurement) -> Result<Option<Measurement>> {
    let file = path(folder, measurement);
    if file.exists() { read(&file).map(Some) } else { Ok(None) }
}

/// This never replaces a file that it cannot read, since a later perfgate may have written it.
pub fn write(folder: &Path, measurement: &Measurement) -> Result<PathBuf> {
    read_previous(folder, measurement)?;
    let file = path(folder, measurement);
    write_atomically(&file, &format::render(FileKind::Baseline, &latest::Measurement::from(measurement.clone()))?)?;
    Ok(file)
}
