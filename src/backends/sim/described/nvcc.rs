//! Compiles a `.cu` source to PTX, and has ptxas count a source's registers and spills.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use ptx_sim::{Assembled, Device};

use super::code::{Code, read_ptx};
use crate::backends::attempt::Attempt;
use crate::backends::sim::ptxas::{architecture, assembled};
use crate::code::{Tool, Tools};
use crate::failure::{Failure, FailureKind};
use crate::input;
use crate::manifest::Simulation;
use crate::process::Invocation;

pub struct Compiler<'a> {
    pub nvcc: &'a String,
    pub folder: &'a Path,
    pub device: &'a Device,
}

pub fn compile(
    compiler: &Compiler,
    simulation: &Simulation,
    source: &Path,
    attempt: &Attempt,
) -> Result<Code, Failure> {
    let unwritable = |error: std::io::Error| Failure::new(format!("cannot keep nvcc's files: {error}"));
    let scratch = tempfile::tempdir_in(attempt.program.log.parent().unwrap_or(compiler.folder)).map_err(unwritable)?;
    let flags = &simulation.flags;
    let given = [compiler.nvcc].into_iter().chain(flags);
    let mut words: Vec<OsString> = given.map(|word| attempt.with_checkout(word).into()).collect();
    if !flags.iter().any(|flag| names_architecture(flag)) {
        words.push(format!("-arch={}", compiler.device.architecture()).into());
    }
    words.extend(["-cubin", "-Xptxas", "-v", "--keep", "--keep-dir"].map(Into::into));
    words.extend([scratch.path().into(), "-o".into(), scratch.path().join("kernels.cubin").into(), source.into()]);
    let nvcc = Invocation { words, cwd: compiler.folder.to_owned(), ..attempt.program.clone() };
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
    Ok(Code { name: format!("{}, compiled to {}", simulation.source, ptx.display()), text: read_ptx(&ptx)?, assembled })
}

/// What ptxas makes of a PTX source for the device.
pub fn assemble(
    ptx: &str,
    device: &Device,
    tools: &Tools,
    attempt: &Attempt,
) -> Result<BTreeMap<String, Assembled>, Failure> {
    let ptxas =
        tools.path(Tool::Ptxas).map_err(|error| Failure::new(format!("`sim.real_registers` needs it, but {error}")))?;
    let source = attempt.file("ptx");
    std::fs::write(&source, ptx)
        .map_err(|error| Failure::new(format!("cannot write {}: {error}", source.display())))?;
    let flags = ["--verbose", "--gpu-name", architecture(ptx, device), "--output-file"].map(Into::into);
    let words = [ptxas.into()].into_iter().chain(flags).chain([attempt.file("cubin").into(), source.into()]).collect();
    let ptxas = Invocation { words, ..attempt.program.clone() };
    ptxas.run()?;
    Ok(assembled(&read_ptx(&ptxas.log)?))
}

fn names_architecture(flag: &str) -> bool {
    ["-arch", "--gpu-architecture", "-gencode", "--generate-code"].iter().any(|start| flag.starts_with(start))
}
