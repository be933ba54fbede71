//! Compiles the numbers in `abi` as static assertions against NVIDIA's headers.
//!
//! `CUPTI_INCLUDES` lists a folder of CUPTI's headers for each release, the newest first. The first folder must also
//! hold cuda.h and the other headers of the toolkit.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::abi::{self, activity, callback, copy, graph_launch, kernel, transfer};

type Fields = &'static [(&'static str, usize, usize)];

/// Each family of versioned records, its first version with the tracer's layout, and the fields that are read from it.
const RECORDS: [(&str, u32, &[Fields]); 4] = [
    ("CUpti_ActivityKernel", 3, &[activity::FIELDS, kernel::FIELDS]),
    ("CUpti_ActivityMemcpy", 1, &[activity::FIELDS, transfer::FIELDS, copy::FIELDS]),
    ("CUpti_ActivityMemcpyPtoP", 1, &[activity::FIELDS, transfer::FIELDS, copy::FIELDS]),
    ("CUpti_ActivityMemset", 1, &[activity::FIELDS, transfer::FIELDS]),
];

fn read_headers(folder: &Path) -> String {
    let mut text = String::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("cupti") {
            text += &String::from_utf8_lossy(&fs::read(entry.path()).unwrap());
        }
    }
    text
}

/// The names of a family's structures from version `first` on. The first version has no number.
fn versions(headers: &str, family: &str, first: u32) -> Vec<String> {
    let mut names = Vec::new();
    for name in headers.lines().filter_map(|line| line.strip_prefix('}')?.trim().strip_suffix(';')) {
        let Some(suffix) = name.strip_prefix(family) else { continue };
        let version = if suffix.is_empty() { Ok(1) } else { suffix.parse::<u32>() };
        if version.is_ok_and(|version| version >= first) {
            names.push(name.to_owned());
        }
    }
    assert!(!names.is_empty(), "the headers have no {family}");
    names
}

fn field_conditions(structure: &str, fields: Fields) -> Vec<String> {
    let mut conditions = Vec::new();
    for (name, offset, size) in fields {
        conditions.push(format!("offsetof({structure}, {name}) == {offset}"));
        conditions.push(format!("sizeof((({structure}*)0)->{name}) == {size}"));
    }
    conditions
}

fn conditions(headers: &str, is_newest: bool) -> Vec<String> {
    let mut conditions = field_conditions("CUpti_CallbackData", callback::FIELDS);
    if is_newest {
        conditions.extend(field_conditions("cuGraphLaunch_params", graph_launch::FIELDS));
    }
    for (family, first, groups) in RECORDS {
        for structure in versions(headers, family, first) {
            conditions.extend(groups.iter().flat_map(|fields| field_conditions(&structure, fields)));
        }
    }
    for (name, value) in abi::CONSTANTS {
        // An older release lacks the newer driver calls.
        if is_newest || headers.contains(name) {
            conditions.push(format!("{name} == {value}"));
        }
    }
    conditions
}

#[test]
#[ignore = "needs NVIDIA's headers; .ci/run installs them"]
fn offsets_sizes_and_constants_match_nvidias_headers() {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("CUPTI_INCLUDES").unwrap()).collect();
    let newest = &folders[0];
    for folder in &folders {
        let conditions = conditions(&read_headers(folder), folder == newest);
        // cupti.h declares the parameters of every driver call, so it compiles only with its own release's cuda.h.
        let header = if folder == newest { "cupti.h" } else { "cupti_activity.h" };
        let mut source = format!("#include <stddef.h>\n#include <{header}>\n#include <cupti_driver_cbid.h>\n");
        for condition in &conditions {
            source += &format!("_Static_assert({condition}, \"{condition}\");\n");
        }
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", "-xc", "-"]).arg("-I").arg(folder).arg("-I").arg(newest);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "abi.rs disagrees with {}", folder.display());
        println!("{} assertions hold for {}", conditions.len(), folder.display());
    }
}
