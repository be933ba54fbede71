//! Compiles this crate a second time, as the shared library that the CUDA driver loads.
//!
//! Stable Cargo cannot hand one package's `cdylib` to another, so rustc is called directly. The injected code can
//! therefore have no dependencies.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(injected)");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("libperfgate_tracer.so");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=perfgate_tracer",
        "--cfg=injected",
        "--target",
        &env::var("TARGET")?,
    ]);
    // `nodelete` keeps the library loaded, since its thread and exit handler must outlive any `dlclose`.
    rustc.args(["-Copt-level=2", "-Clto", "-Cstrip=symbols", "-Clink-arg=-Wl,-z,nodelete"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg("src/lib.rs").arg("-o").arg(library).status()?;
    if status.success() { Ok(()) } else { Err("the CUPTI tracer did not compile".into()) }
}
