//! Compiles the runtime's numbers as static assertions against NVIDIA's headers.
//!
//! `CUDART_INCLUDES` lists the headers of each release, separated by spaces. A release has one or more folders,
//! separated by colons.

use std::io::Write;
use std::process::{Command, Stdio};

use ptx_sim::Device;

use super::error::CODES;
use super::layouts::{self, Field};
use super::properties::{self, PROPERTIES_BYTES, TOTAL_MEMORY};

fn lies_at(structure: &str, name: &str, Field { offset, bytes }: Field) -> String {
    format!("offsetof({structure}, {name}) == {offset} && sizeof((({structure}*)0)->{name}) == {bytes}")
}

fn source() -> String {
    let mut common = vec![lies_at("cudaDeviceProp", "totalGlobalMem", TOTAL_MEMORY)];
    common.extend(CODES.iter().map(|(code, _)| format!("cudaError{code:?} == {}", *code as u32)));
    for (structure, bytes, is_start, fields) in layouts::ALL {
        common.push(format!("sizeof({structure}) {} {bytes}", if *is_start { ">=" } else { "==" }));
        common.extend(fields.iter().map(|(name, field)| lies_at(structure, name, *field)));
    }
    let mut by_version = PROPERTIES_BYTES.map(|bytes| vec![format!("sizeof(cudaDeviceProp) == {bytes}")]);
    for figure in properties::figures(&Device::built_in("h100").unwrap()) {
        let ((number, attribute), (name, offsets, bytes)) = (figure.attribute, figure.field);
        common.push(format!("cudaDevAttr{attribute} == {number}"));
        for (own, offset) in by_version.iter_mut().zip(offsets).filter(|(_, offset)| *offset != 0) {
            own.push(lies_at("cudaDeviceProp", name, Field { offset, bytes }));
        }
    }
    let asserted = |all: &[String]| all.iter().map(|own| format!("static_assert({own});\n")).collect::<String>();
    let [common, of_12, of_13] = [&common, &by_version[0], &by_version[1]].map(|all| asserted(all));
    format!("#include <cuda_runtime_api.h>\n{common}#if CUDART_VERSION < 13000\n{of_12}#else\n{of_13}#endif\n")
}

#[test]
#[ignore = "needs NVIDIA's headers"]
fn the_layouts_are_those_of_the_headers() {
    for release in std::env::var("CUDART_INCLUDES").unwrap().split(' ') {
        let mut compiler = Command::new("c++");
        compiler
            .args(["-std=c++17", "-fsyntax-only", "-xc++", "-"])
            .args(release.split(':').map(|folder| format!("-I{folder}")));
        let mut child = compiler.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(source().as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "{release}");
    }
}
