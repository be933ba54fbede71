use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::options::{self, BASELINE, MANIFEST, Measuring, OUT};
use crate::gate::Setting;
use crate::job::{self, Job};
use crate::model::words;

/// Measure, judge against the baseline, and write the reports
#[derive(Args)]
#[command(after_help = "\
Examples:
  perfgate run --baseline baseline/
  perfgate run --workload transpose --threshold 5%
  perfgate run --profile nightly --out perf-reports/optimization/before")]
pub struct Run {
    /// The folder of baselines
    #[arg(long, value_name = "DIR", default_value = BASELINE)]
    baseline: PathBuf,
    #[command(flatten)]
    measuring: Measuring,
}

impl Run {
    pub fn execute(self, directory: Option<&Path>) -> Result<u8> {
        let out = &self.measuring.out;
        job::remove_reports(out)?;
        let workloads = self.measuring.workloads()?;
        let baselines = options::baselines(&self.baseline, &workloads)?;
        let setting = self.setting(directory)?;
        let report = job::run::run(&Job::new(workloads, &self.baseline, out)?, &baselines, &self.baseline, &setting)?;
        Ok(options::show(&report, &setting))
    }

    /// With the commands that act on this run's baseline, from where it was started.
    fn setting(&self, directory: Option<&Path>) -> Result<Setting> {
        let measuring = &self.measuring;
        let unless_default = |flag, path: &Path, default: &str| {
            if path == Path::new(default) { Vec::new() } else { words::flag(flag, &path.to_string_lossy()) }
        };
        let start = |subcommand: &str| {
            let directory =
                directory.map(|directory| words::flag("-C", &directory.to_string_lossy())).unwrap_or_default();
            [
                vec!["perfgate".to_owned()],
                directory,
                vec![subcommand.to_owned()],
                unless_default("--baseline", &self.baseline, BASELINE),
            ]
            .concat()
        };
        let profile = measuring.profile.as_ref().map(|profile| words::flag("--profile", profile));
        let backend = measuring.backend.map(|backend| words::flag("--backend", backend.name()));
        Ok(Setting {
            accept: [start("accept"), unless_default("--from", &measuring.out, OUT)].concat(),
            record: [
                start("record"),
                unless_default("--manifest", &measuring.manifest, MANIFEST),
                profile.unwrap_or_default(),
                backend.unwrap_or_default(),
            ]
            .concat(),
            ..options::setting(&measuring.out)?
        })
    }
}
