//! `compare` and `inspect`, on runs recorded on H100s among others.

use std::io::Read;

use crate::project::{Project, SLOWED, launches, source};

/// Runs `first..=last` of a file in benches/runs.
fn recorded(project: &Project, name: &str, file: &str, first: u32, last: u32) {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(source(&format!("benches/runs/{file}.csv.gz"))).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    let wanted =
        |line: &&str| line.split(',').next().unwrap().parse().map_or(true, |run: u32| (first..=last).contains(&run));
    project.write(name, &text.lines().filter(wanted).collect::<Vec<_>>().join("\n"));
}

#[test]
fn recorded_runs_get_the_right_verdicts() {
    let project = Project::empty();
    for (base, head, code, expected) in [
        ("pairs-good.A", "pairs-good.A", 0, "no regression in 15 kernels"),
        ("pairs-good.A", "pairs-good.B", 0, "another card"),
        ("torch-good.C", "torch-good.A", 0, "no regression in 35 kernels"),
        ("pairs-good.B", "pairs-busy.A", 4, "another process shares the card"),
        ("pairs-busy.A", "pairs-good.B", 4, "when the base was measured"),
        ("pairs-good.A", "pairs-bad.C", 1, "13 of 15 kernels regressed"),
    ] {
        recorded(&project, "base.csv", base, 1, 5);
        recorded(&project, "head.csv", head, 6, 10);
        project.perfgate("compare --base base.csv --head head.csv").exits(code).says(expected);
    }
    assert_eq!(project.regressed(), SLOWED);
}

#[test]
fn every_kernel_slower_on_a_quiet_card_is_a_regression_but_not_on_a_jumpy_one() {
    let project = Project::empty();
    let side = |name: &str, percents: [u64; 5]| {
        for (run, percent) in percents.into_iter().enumerate() {
            project.write(
                &format!("{name}/{run}.csv"),
                &launches(&[("a", 100 * percent), ("b", 300 * percent), ("c", 500 * percent)]),
            );
        }
    };
    side("base", [100; 5]);
    side("head", [108; 5]);
    project.perfgate("compare --base base --head head").exits(1);
    side("head", [108, 115, 110, 118, 112]);
    project.perfgate("compare --base base --head head").exits(4).says("varied by");
}

#[test]
fn one_run_is_judged_against_ten_percent_unless_a_threshold_is_given() {
    let project = Project::empty();
    project
        .write("a.csv", &launches(&[("k", 10_000)]))
        .write("b.csv", &launches(&[("k", 10_800)]))
        .write("c.csv", &launches(&[("k", 11_200)]));
    project
        .perfgate("compare --base a.csv --head b.csv")
        .exits(0)
        .says("the spread is unknown")
        .says("judged against 10%");
    assert!(project.row("k")["interval"].is_null());
    project.perfgate("compare --base a.csv --head c.csv").exits(1);
    project.perfgate("compare --base a.csv --head b.csv --threshold 5%").exits(1).says("judged against 5%");
    project.perfgate("compare --base a.csv --head b.csv --threshold 5").exits(2).says("with its sign");
}

#[test]
fn kept_runs_and_baselines_compare_too() {
    let project = Project::recorded("", &[("a", 10_000), ("b", 10_000)]);
    project.perfgate("run --out perf-reports/optimization/before").exits(0);
    project.kernels(&[("a", 8000), ("b", 10_000)]).perfgate("run --out perf-reports/optimization/after").exits(0);
    project.perfgate("compare --base before --head after").exits(0).says("1 of 2 kernels improved");
    project.perfgate("compare --base after --head baseline").exits(1);
    project.perfgate("compare --base after --head baseline/command-gpu/w.json --kernel b").exits(0);
    project.perfgate("compare --base baseline --head runs/1.csv --kernel c").exits(3).says("Kernels seen: `a`, `b`");
    project.perfgate("compare --base baseline --head runs/1.csv --keep-last 3").exits(2).says("holds means");
    for flag in ["--stall-threshold", "--stretch"] {
        let done = project.perfgate(&format!("compare --base before --head after {flag} 5ms"));
        done.exits(0).says("`--stall-threshold` is not used");
    }
    project.perfgate("compare --base runs --head runs --workload w").exits(0).says("`--workload` is not used");
    project.perfgate("compare --base baseline --head absent").exits(2).says("absent does not exist");
}

#[test]
fn different_collectors_or_devices_do_not_compare() {
    let project = Project::empty();
    let run = launches(&[("k", 5000)]);
    project.write("a.csv", &run).write("b.csv", &run.replace("GPU", "Other"));
    project.perfgate("compare --base a.csv --head b.csv").exits(4).says("only times of one target compare");
    project
        .perfgate(&format!("compare --base a.csv --head '{}'", source("tests/fixtures/ncu/good.raw.csv").display()))
        .exits(4);
    project.perfgate("compare --base a.csv b.csv --head a.csv").exits(2).says("different targets");
}

#[test]
fn inspect_counts_every_launch_in_any_encoding() {
    let project = Project::empty();
    let text = "kernel,duration_us\n_Z4fillPf,9\n_Z4fillPf,3\n转置,1\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("plain.csv", text).write("marked.csv", &format!("\u{feff}{text}")).write("wide.csv", &utf16);
    for file in ["plain.csv", "marked.csv", "wide.csv"] {
        let found: serde_json::Value =
            serde_json::from_str(&project.perfgate(&format!("inspect {file} --json")).exits(0).stdout).unwrap();
        let fields = |index: usize| {
            ["name", "symbol", "launches", "mean_duration_ns"]
                .map(|field| found["kernels"][index][field].to_string())
                .join(" ")
        };
        assert_eq!([fields(0), fields(1)], ["\"fill\" \"_Z4fillPf\" 2 6000.0", "\"转置\" \"转置\" 1 1000.0"]);
    }
    project
        .perfgate(&format!("inspect '{}'", source("tests/fixtures/ncu/details.csv").display()))
        .exits(0)
        .says("grid 128x128x1, block 32x8x1");
    project
        .write("other.csv", "a,b\n1,2\n")
        .perfgate("inspect other.csv")
        .exits(2)
        .says("other.csv: the format is not recognised");
}
