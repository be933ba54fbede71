//! The `rocprof` backend: rocprofv3's kernel trace. Its own filter does not apply to traces, so every kernel is traced.

use super::attempt::{Attempt, Backend};
use super::capabilities::{Capabilities, Vendor};
use super::tool::{self, Tool};
use crate::failure::Failure;
use crate::input;
use crate::manifest::Workload;
use crate::model::run::Run;

pub const CAPABILITIES: Capabilities = Capabilities::on_devices_of(Vendor::Amd);

pub struct Rocprof(Tool);

impl Rocprof {
    pub fn new(workload: &Workload) -> Self {
        Self(Tool::new(workload, "rocprof"))
    }
}

impl Backend for Rocprof {
    fn measure(&self, attempt: &Attempt) -> Result<Run, Failure> {
        let folder = tool::private_folder(attempt)?;
        // With no name given, each process has a file of its own.
        let own = ["--kernel-trace", "--output-format", "csv", "-d", &folder.to_string_lossy()].map(str::to_owned);
        self.0.profile(attempt, &[own.into(), self.0.options([]), vec!["--".to_owned()]].concat())?;
        let mut traces = input::files_under(&folder, 3).unwrap_or_default();
        traces.retain(|file| input::has_name(file, "", "kernel_trace.csv"));
        attempt.with_reported(tool::read_parts(
            attempt,
            &traces,
            "rocprofv3 wrote no kernel trace; the workload launched no kernel",
        )?)
    }
}
