//! The simulated device, and the run that its results go into.

use ptx_sim::{Device, Simulated};

use super::metrics;
use crate::failure::Failure;
use crate::hash::stable_hash;
use crate::input;
use crate::manifest::SimSettings;
use crate::model::run::{self, Run, Trace};
use crate::model::target::SIMULATOR;

pub struct Model {
    pub device: Device,
    pub settings: SimSettings,
}

impl Model {
    pub fn new(settings: SimSettings) -> Result<Self, Failure> {
        let device = match &settings.device_file {
            None => Device::built_in(&settings.device),
            Some(file) => input::read_text(file)
                .map_err(|error| format!("{error:#}"))
                .and_then(|text| Device::parse(&text))
                .map_err(|reason| format!("the device file {}: {reason}", settings.device)),
        };
        Ok(Self { device: device.map_err(Failure::new)?, settings })
    }

    pub fn empty_run(&self) -> Run {
        let mut run = Run::new(SIMULATOR);
        run.devices.insert(run::Device { model: Some(self.device.name().to_owned()), ..run::Device::default() });
        run.modes.insert("model".to_owned(), ptx_sim::MODEL.to_string());
        // The figures are part of the target, or editing the device file would look like a change in the kernels.
        if self.settings.device_file.is_some() {
            run.modes.insert("figures".to_owned(), format!("{:08x}", stable_hash(&self.device.stable_description())));
        }
        run
    }
}

/// Gives the latest launch of `trace` its counters.
pub fn set_counters(trace: &mut Trace, simulated: &Simulated) {
    for (counter, value) in &simulated.counters {
        trace.set_metric(metrics::name(*counter), *value);
    }
}
