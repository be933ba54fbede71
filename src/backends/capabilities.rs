//! What a backend can do. Each backend declares its own, so that no caller has to ask for one by name.

use crate::manifest::Workload;

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Whose devices the backend measures on. A simulator has none.
    pub vendor: Option<Vendor>,
    /// The program may well use no device.
    pub device_is_optional: bool,
    /// The backend times nothing, so its results have no noise.
    pub is_exact: bool,
    pub counters: Option<CounterSource>,
    /// A separate pass tells which lines of Python made the calls, and what code was loaded.
    pub takes_sources: bool,
    /// The manifest keys that have no effect. They are no mistake, since `[defaults]` may set them for other workloads.
    pub ignored_keys: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Ascend,
    MooreThreads,
    Amd,
}

/// How to get the hardware counters that a backend's runs may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterSource {
    /// perfgate takes them itself, in a separate pass under ncu.
    NcuPass,
    NcuCapture,
    McuCapture,
}

impl Capabilities {
    pub const SIMULATOR: Self = Self {
        vendor: None,
        device_is_optional: false,
        is_exact: false,
        counters: None,
        takes_sources: false,
        ignored_keys: &[],
    };

    pub const fn on_devices_of(vendor: Vendor) -> Self {
        Self { vendor: Some(vendor), ..Self::SIMULATOR }
    }

    /// Under a simulator the machine may lack the device, so the workload's `command` never runs bare.
    pub fn is_simulator(&self) -> bool {
        self.vendor.is_none()
    }

    /// A `check` beside a `command` needs the device as much as the command does, unless both are simulated.
    pub fn skips_check(&self, workload: &Workload) -> bool {
        self.is_simulator()
            && !workload.simulates_program()
            && !workload.program.command.is_empty()
            && !workload.program.check.is_empty()
    }

    /// The keys that the workload sets and the backend ignores.
    pub fn unused_keys(&self, workload: &Workload) -> Vec<&'static str> {
        let msprof = &workload.msprof;
        let simulation = workload.program.simulation.as_ref();
        let is_set = |key: &&str| match *key {
            "profiler_args" => !workload.profiler_args.is_empty(),
            "result" => !workload.program.results.is_empty(),
            "server" => workload.program.server.is_some(),
            "msprof.metrics" => !msprof.metrics.is_empty(),
            "msprof.warm_up" => msprof.warm_up.is_some(),
            "msprof.replay_mode" => msprof.replay_mode != "kernel",
            "msprof.launch_skip" => msprof.launch_skip.is_some(),
            "msprof.launch_count" => msprof.launch_count.is_some(),
            // The flags are nvcc's, so only a PTX source has no use for them.
            "sim.flags" => simulation.is_some_and(|simulation| !simulation.is_cuda() && !simulation.flags.is_empty()),
            _ => false,
        };
        self.ignored_keys.iter().copied().filter(is_set).collect()
    }
}

impl Vendor {
    /// The variable that chooses a program's devices.
    pub fn visible_devices(self) -> &'static str {
        match self {
            Self::Nvidia => "CUDA_VISIBLE_DEVICES",
            Self::Ascend => "ASCEND_RT_VISIBLE_DEVICES",
            Self::MooreThreads => "MUSA_VISIBLE_DEVICES",
            Self::Amd => "ROCR_VISIBLE_DEVICES",
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::backends::capabilities;
    use crate::manifest::{self, Choices};

    #[test]
    fn only_what_the_backend_ignores_is_named() {
        let msprof = "msprof = { warm_up = 30, launch_count = 4 }";
        for (backend, settings, expected) in [
            ("msprof", msprof, &["msprof.warm_up", "msprof.launch_count"][..]),
            ("msprof", "", &[]),
            ("msprof-op", msprof, &[]),
            ("cuda", msprof, &[]),
            ("cuda", "profiler_args = ['-x']", &["profiler_args"]),
            ("ncu", "profiler_args = ['-x']", &[]),
        ] {
            let text = format!("[[workload]]\nname = 'w'\ncommand = ['w']\nbackend = '{backend}'\n{settings}");
            let workloads = manifest::parse("test", &text, ".".as_ref(), &Choices::default()).unwrap();
            assert_eq!(capabilities(workloads[0].backend).unused_keys(&workloads[0]), expected);
        }
    }
}
