//! Reads one file, whether it is text or a vendor's own report.

use std::path::Path;

use anyhow::{Context, Result};

use super::native;
use super::paths::file_name;
use super::text::open_text;
use crate::formats::{self, ReadOptions, rocprof};
use crate::model::run::{Device, Run};

pub fn read_file(path: &Path, options: &ReadOptions) -> Result<Vec<Run>> {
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
