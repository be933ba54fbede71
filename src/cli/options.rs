//! Flags that several subcommands share.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::commands::Settings;
use crate::manifest::values::{Count, Percent};
use crate::manifest::{BackendKind, Choices, Layer};
pub use crate::report::DEFAULT_OUT as OUT;
use crate::revisions::ManifestSource;
use crate::words;

pub const MANIFEST: &str = "perfgate.toml";
pub const BASELINE: &str = "baseline/";

/// A printed command leaves out a flag that has its default value.
pub fn flag_unless_default(name: &str, path: &Path, default: &str) -> Vec<String> {
    if path == Path::new(default) { Vec::new() } else { words::flag(name, &path.to_string_lossy()) }
}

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
    pub fn settings(&self, baseline: impl Into<PathBuf>) -> Settings {
        let flags = Layer {
            backend: self.backend,
            runs: self.runs,
            max_runs: self.max_runs,
            threshold: self.threshold,
            ..Layer::default()
        };
        let choices = Choices { profile: self.profile.clone(), flags, ..Choices::default() };
        Settings {
            source: ManifestSource { path: self.manifest.clone(), choices },
            workloads: self.workloads.clone(),
            baseline: baseline.into(),
            out: self.out.clone(),
        }
    }
}
