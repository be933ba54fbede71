//! Builds the CUPTI tracer as a shared library, which the binary then carries inside itself.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const TRACER: &str = "src/backends/cuda/tracer";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TRACER}");
    println!("cargo::rerun-if-changed=src/formats/trace/layout.rs");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("libperfgate_tracer.so");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=perfgate_tracer",
        "--target",
        &env::var("TARGET")?,
    ]);
    // `nodelete`: the tracer's thread and exit handler must outlive any `dlclose`.
    rustc.args(["-Copt-level=2", "-Clto", "-Cstrip=symbols", "-Clink-arg=-Wl,-z,nodelete"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg(format!("{TRACER}/lib.rs")).arg("-o").arg(library).status()?;
    if status.success() { Ok(()) } else { Err("the CUPTI tracer did not compile".into()) }
}
