//! `baseline/TARGET/WORKLOAD.json`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{file_stem, json, write_atomically};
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

pub fn parse(text: &str) -> Result<Measurement> {
    let measurement = json::parse(text)?;
    json::validate(&measurement)?;
    Ok(measurement)
}

pub fn read(file: &Path) -> Result<Measurement> {
    input::read_text(file).and_then(|text| parse(&text)).with_context(|| format!("baseline {}", file.display()))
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
    file.exists().then(|| read(&file)).transpose()
}

/// Never replaces a file that it cannot read, since a later perfgate may have written it.
pub fn write(folder: &Path, measurement: &Measurement) -> Result<PathBuf> {
    read_previous(folder, measurement)?;
    let file = path(folder, measurement);
    write_atomically(&file, &json::render(measurement)?)?;
    Ok(file)
}
