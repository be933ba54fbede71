mod conformance;
mod counters;
mod faults;

use std::collections::HashMap;
use std::path::Path;

use super::{Device, Fault, Files, Kernel, Limits, parse};
use crate::manifest;
use crate::model::sim_launch::SimLaunch;

const LIMITS: Limits = Limits { sample_blocks: 16, block_instructions: 100_000, check: &|| Ok(()) };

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

/// A kernel `k(u64 buffer)`, with the buffer in `%rd0`, the thread's x in `%r0` and the block's in `%r1`.
/// The body starts on line 3.
fn kernel(body: &str) -> String {
    format!(
        ".version 9.0\n.entry k(.param .u64 buffer) {{ .reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .f32 %f<9>; .reg .pred \
         %p<9>; .shared .align 16 .b8 tile[4096]; ld.param.u64 %rd0, [buffer]; mov.u32 %r0, %tid.x; mov.u32 %r1, \
         %ctaid.x;\n{body}\nret; }}"
    )
}

/// The counters, with the time as `duration_ns`.
fn simulate(ptx: &str, keys: &str) -> Result<HashMap<&'static str, f64>, Fault> {
    let (module, launch) = (parse(ptx)?, launch(&format!("kernel = 'k'\n{keys}")));
    let found =
        Kernel::find(&module, "k")?.simulate(&launch, &Files::new(), &Device::built_in("h100")?, None, &LIMITS)?;
    Ok(found.counters.into_iter().chain([("duration_ns", found.duration_ns)]).collect())
}
