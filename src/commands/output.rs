//! The files under `--out`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};

use crate::report::json::{self, Report};
use crate::report::{html, junit, markdown};
use crate::store::{lock, measurements, write_atomically};
use crate::{escape, input, terminal};

pub const JSON: &str = "report.json";
pub const JUNIT: &str = "junit.xml";
const HTML: &str = "report.html";
pub const SUMMARY: &str = "summary.md";

/// Waits for the folder and removes its reports, so that a job which fails early leaves no earlier pass to be published.
pub fn claim_folder(out: &Path) -> Result<()> {
    // Two jobs in one folder would judge each other's launches.
    lock::keep_folder(out, || {
        terminal::tell(&format!("waiting for another job to finish with {}; give each its own `--out`", out.display()));
    })?;
    [JSON, JUNIT, SUMMARY, HTML].into_iter().try_for_each(|name| remove(&out.join(name)))
}

/// Makes the folder ready for a new measurement.
pub fn prepare(out: &Path) -> Result<()> {
    fs::create_dir_all(out)
        .with_context(|| format!("cannot create {}; choose another folder with `--out`", out.display()))?;
    claim_folder(out)?;
    remove(&out.join(measurements::FILE_NAME))
}

pub fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            Err(error).with_context(|| format!("cannot remove the old {}", file.display()))
        }
        _ => Ok(()),
    }
}

pub fn write_reports(out: &Path, report: &Report) -> Result<()> {
    write_atomically(&out.join(JSON), escape::json(report)?.as_bytes())?;
    write_atomically(&out.join(JUNIT), &junit::render(report)?)?;
    write_atomically(&out.join(HTML), html::render(report)?.as_bytes())?;
    write_atomically(&out.join(SUMMARY), markdown::render(report).as_bytes())
}

pub fn read_report(folder: &Path) -> Result<Report> {
    let file = folder.join(JSON);
    let read = || {
        let value: serde_json::Value = serde_json::from_str(&input::read_text(&file)?)?;
        anyhow::ensure!(
            value["format"] == json::FORMAT,
            "it has format {}; use one perfgate for all shards",
            value["format"]
        );
        Ok(serde_json::from_value(value)?)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}
