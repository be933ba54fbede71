//! The lines by which profilers own up to a failure. Most of them exit 0 all the same, and many still print a table.

use std::io::BufRead;

use anyhow::{Result, bail};

use super::lines::Lines;

const RAISE_INTERVAL: &str = "mcu's sample buffer overflowed; raise its `--sampling-interval`";
const PROGRAM_FAILED: &str = "the program failed under msprof";

/// What a line holds, and what that means.
const SIGNS: [(&str, &str); 9] = [
    ("==WARNING== No kernels were profiled", "it profiled no kernel; check the profiler's kernel filter"),
    ("pfm buffer overflow", RAISE_INTERVAL),
    ("PFM dump overlap", RAISE_INTERVAL),
    ("Child process exited with status", PROGRAM_FAILED),
    ("Running task failed", PROGRAM_FAILED),
    ("Profiling data parse failed", "msprof could not parse what it collected"),
    ("Profiling results are empty", "msprof collected no kernel"),
    ("No profiling data matched", "msprof's `--kernel-name` matched no kernel"),
    ("The timeout has reached", "the simulator's `--timeout` cut the run short, so its times are partial"),
];

pub fn check(line: &str) -> Result<()> {
    if let Some(error) = line.trim_start().strip_prefix("==ERROR==") {
        bail!("the capture failed: the profiler said `{}`", error.trim());
    }
    if let Some((_, meaning)) = SIGNS.iter().find(|(sign, _)| line.contains(sign)) {
        bail!("the capture failed: {meaning} (`{}`)", line.trim().chars().take(200).collect::<String>());
    }
    if line.contains("Profiling kernels result is:") && !line.contains(" 0 failed") {
        bail!("the capture failed: msprof lost some kernels (`{}`)", line.trim());
    }
    Ok(())
}

/// What a line says about a file that turns out to hold no table.
pub fn why_no_table(line: &str) -> Option<&'static str> {
    const HINTS: [(&str, &str); 6] = [
        (
            "does not contain CUDA kernel data",
            "nsys traced no kernel; profile with `-t cuda`, on a program that launches some",
        ),
        (
            "does not contain GPU trace data",
            "nsys traced no kernel; profile with `-t cuda`, on a program that launches some",
        ),
        ("Op profiling analysis start", "this log of msprof's has no times; give the `OPPROF_` folder that it wrote"),
        (
            "block_id,sub_block_id",
            "this file has metrics but no launch; give the folder that holds it and OpBasicInfo.csv",
        ),
        ("==PROF== Report: ", "this log of ncu's has no table; give the report that it names"),
        ("\0", "the file holds NUL bytes: it is binary, or UTF-16 without a byte-order mark. Save it as UTF-8"),
    ];
    HINTS.iter().find(|(sign, _)| line.contains(sign)).map(|(_, hint)| *hint)
}

/// The first failure that a log owns up to.
pub fn first_in(log: Box<dyn BufRead>) -> Option<String> {
    let mut lines = Lines::new(log);
    loop {
        match lines.advance() {
            Ok(true) => {}
            Ok(false) => return None,
            Err(_) => return check(&lines.text).err().map(|failure| failure.to_string()),
        }
    }
}
