//! Compiles a `.cu` source to PTX, and reads what ptxas says of its registers and spills.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::{Code, Sim, read_ptx, with_checkout};
use crate::backends::Attempt;
use crate::failure::{Failure, FailureKind};
use crate::input;
use crate::process::Invocation;
use crate::sim::Assembled;

pub(super) fn compile(sim: &Sim, source: &Path, attempt: &Attempt) -> Result<Code, Failure> {
    let unwritable = |error: std::io::Error| Failure::new(format!("cannot keep nvcc's files: {error}"));
    let scratch = tempfile::tempdir_in(attempt.program.log.parent().unwrap_or(&sim.folder)).map_err(unwritable)?;
    let flags = &sim.simulation.flags;
    let names_device = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
    let architecture = (!flags.iter().any(|flag| names_device.iter().any(|start| flag.starts_with(start))))
        .then(|| format!("-arch={}", sim.device.architecture));
    let given =
        [&sim.settings.nvcc].into_iter().chain(flags).map(|word| with_checkout(word, attempt)).chain(architecture);
    let mut words: Vec<OsString> = given.map(Into::into).collect();
    words.extend(["-cubin", "-Xptxas", "-v", "--keep", "--keep-dir"].map(Into::into));
    words.extend([scratch.path().into(), "-o".into(), scratch.path().join("kernels.cubin").into(), source.into()]);
    let nvcc = Invocation { words, cwd: sim.folder.clone(), ..attempt.program.clone() };
    nvcc.run().map_err(|mut failure| {
        if failure.kind == FailureKind::NotFound {
            failure.message += " in `sim.nvcc`. A `.ptx` source needs no compiler";
        } else if failure.log.as_ref().is_some_and(|log| log.tail.contains("--cubin")) {
            failure.message += "; give `sim.flags` one real architecture, as `-arch=sm_90`, or none";
        }
        failure
    })?;

    let kept = input::entries(scratch.path()).unwrap_or_default();
    let written = kept.iter().find(|file| input::has_extension(file, &["ptx"]));
    let ptx = attempt.file("ptx");
    std::fs::rename(written.ok_or_else(|| nvcc.failure("nvcc wrote no PTX; check `sim.flags`"))?, &ptx)
        .map_err(unwritable)?;
    let assembled = assembled(&read_ptx(&nvcc.log)?);
    Ok(Code {
        name: format!("{}, compiled to {}", sim.simulation.source, ptx.display()),
        text: read_ptx(&ptx)?,
        assembled,
    })
}

/// From the comment that nvcc starts its PTX with.
pub fn version(ptx: &str) -> Option<&str> {
    ptx.lines()
        .take(10)
        .find_map(|line| Some(line.strip_prefix("// Cuda compilation tools")?.rsplit_once(", V")?.1.trim()))
}

fn assembled(log: &str) -> BTreeMap<String, Assembled> {
    let (mut kernels, mut kernel, mut described) = (BTreeMap::<String, Assembled>::new(), "", "");
    for line in log.lines() {
        let before = |unit: &str| line.split_once(unit)?.0.split_whitespace().last()?.parse::<u32>().ok();
        if let Some((_, rest)) = line.split_once("Compiling entry function '") {
            kernel = rest.split('\'').next().unwrap_or_default();
        } else if let Some((_, function)) = line.split_once("Function properties for ") {
            described = function.trim();
        } else if let Some(stack_bytes) = before(" bytes stack frame").filter(|_| described == kernel) {
            let [spill_store_bytes, spill_load_bytes] =
                [" bytes spill stores", " bytes spill loads"].map(|unit| before(unit).unwrap_or(0));
            kernels.insert(
                kernel.to_owned(),
                Assembled { registers: 0, stack_bytes, spill_store_bytes, spill_load_bytes },
            );
        } else if let Some(registers) = before(" registers").filter(|_| line.contains("Used ")) {
            kernels.entry(kernel.to_owned()).or_default().registers = registers;
        }
    }
    kernels
}
