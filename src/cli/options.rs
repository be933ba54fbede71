//! Flags that several subcommands share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::gate::Setting;
use crate::manifest::values::{Count, Percent};
use crate::manifest::{self, BackendKind, Choices, Layer, Workload};
use crate::model::measurement::Measurement;
use crate::model::report::Report;
use crate::store::baseline;
use crate::{report, terminal};

pub const MANIFEST: &str = "perfgate.toml";
pub const BASELINE: &str = "baseline/";
pub const OUT: &str = "perf-reports/regression/";

#[derive(Args)]
pub struct Measuring {
    /// The manifest
    #[arg(long, value_name = "FILE", default_value = MANIFEST)]
    pub manifest: PathBuf,
    /// Apply the manifest's [profile.NAME]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Only this workload; may be repeated
    #[arg(long = "workload", value_name = "NAME")]
    pub workloads: Vec<String>,
    /// Measure with this backend
    #[arg(long)]
    pub backend: Option<BackendKind>,
    /// Runs of each workload
    #[arg(long, value_name = "N")]
    pub runs: Option<Count<1>>,
    /// The most runs while a verdict is open
    #[arg(long, value_name = "N")]
    pub max_runs: Option<Count<1>>,
    /// The slowdown that fails the job, as in 3%
    #[arg(long, value_name = "PERCENT")]
    pub threshold: Option<Percent>,
    /// The folder for reports and logs
    #[arg(long, value_name = "DIR", default_value = OUT)]
    pub out: PathBuf,
}

impl Measuring {
    pub fn choices(&self) -> Choices {
        let flags = Layer {
            backend: self.backend,
            runs: self.runs,
            max_runs: self.max_runs,
            threshold: self.threshold,
            ..Layer::default()
        };
        Choices { profile: self.profile.clone(), flags }
    }

    pub fn workloads(&self) -> Result<Vec<Workload>> {
        manifest::select(manifest::load(&self.manifest, &self.choices())?, &self.workloads)
    }
}

/// Each workload's baselines. Reading them first refuses a damaged one before anything runs.
pub fn baselines(folder: &Path, workloads: &[Workload]) -> Result<Vec<Vec<Measurement>>> {
    workloads.iter().map(|workload| baseline::read_all(folder, &workload.name)).collect()
}

pub fn setting(out: &Path) -> Result<Setting> {
    Ok(Setting {
        out: out.display().to_string(),
        representative_share: manifest::representative_share()?,
        ..Setting::default()
    })
}

pub fn show(report: &Report, setting: &Setting) -> u8 {
    terminal::show(&report::terminal::render(report, &setting.out, terminal::use_colour()));
    report.exit_code
}
