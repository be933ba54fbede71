mod conformance;

use std::path::Path;

use super::{Fault, Files, Kernel, Limits, parse};
use crate::manifest;
use crate::model::sim_launch::SimLaunch;

const LIMITS: Limits = Limits { sample_blocks: 32, block_instructions: 2_000_000, check: &|| Ok(()) };

fn fixture(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/sim").join(name);
    std::io::read_to_string(crate::input::open_text(&path).unwrap()).unwrap()
}

/// From the keys of a `[[workload.sim.launch]]`.
fn launch(keys: &str) -> SimLaunch {
    let text =
        format!("[[workload]]\nname = 'w'\nbackend = 'sim'\nsim.source = 'w.ptx'\n[[workload.sim.launch]]\n{keys}");
    let mut workloads = manifest::parse("test", &text, Path::new("."), &Default::default()).unwrap();
    workloads.remove(0).program.simulation.unwrap().launches.remove(0)
}

/// What the first argument holds after the launch.
fn output(module: &super::ptx::Module, launch: &SimLaunch, files: &Files) -> Result<Vec<u8>, Fault> {
    Kernel::find(module, &launch.kernel)?.output(launch, files, 0, &LIMITS)
}
