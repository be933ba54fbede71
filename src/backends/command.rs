//! The `command` backend: what the program writes to `PERFGATE_OUTPUT`, or else its wall time.

use super::attempt::{Attempt, Backend};
use super::capabilities::{Capabilities, CounterSource, Vendor};
use super::nvml;
use crate::failure::Failure;
use crate::kernel::Kind;
use crate::model::run::{Device, Launch, LaunchConfig, Run};
use crate::model::target::WALL_TIME;

/// A plain command is taken to use NVIDIA's cards, if there are any.
pub const CAPABILITIES: Capabilities = Capabilities {
    counters: Some(CounterSource::NcuCapture),
    device_is_optional: true,
    ignored_keys: &["profiler_args"],
    ..Capabilities::on_devices_of(Vendor::Nvidia)
};

pub struct Command;

impl Backend for Command {
    fn measure(&self, attempt: &Attempt) -> Result<Run, Failure> {
        let elapsed = attempt.program.run()?;
        if let Some(mut run) = attempt.read_output()? {
            if run.collector != "command" {
                run.modes.insert("collector".to_owned(), std::mem::replace(&mut run.collector, "command".to_owned()));
            }
            return Ok(run);
        }
        let mut run = Run::new("command");
        run.modes.insert(WALL_TIME.0.to_owned(), WALL_TIME.1.to_owned());
        // Wall time depends on the whole machine.
        let models = processor().into_iter().chain(nvml::card_models());
        run.devices.extend(models.map(|model| Device { model: Some(model), ..Device::default() }));
        let trace = run.trace_index("wall time", Kind::Kernel);
        run.push(
            trace,
            LaunchConfig::default(),
            Launch { duration_ns: elapsed.as_nanos() as f64, ..Launch::default() },
        );
        Ok(run)
    }
}

fn processor() -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Some(model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()).to_owned())
}
