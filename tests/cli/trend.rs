//! The history, its findings and what fails the job.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::project::{Project, source};

const HISTORY: &str = "perf-reports/production";

pub fn commit(day: usize) -> String {
    format!("{day:010}").repeat(4)
}

/// Writes the run of a day of 2026, and returns its folder.
pub fn night(project: &Project, day: usize, kernels: &[(&str, f64)], change: impl Fn(&mut Value)) -> String {
    let kernel = |(symbol, ns): &(&str, f64)| json!({ "symbol": symbol, "launches": [10], "duration_ns": [ns], "sizes": [{ "grid": [512, 1, 1], "block": [256, 1, 1] }] });
    let mut workload = json!({
        "workload": "w", "target": { "backend": "cuda", "device": "GPU" }, "commit": commit(day),
        "measured_at": format!("2026-{:02}-{:02}T02:00:00Z", day / 31 * 2 + 1, day % 31 + 1), "tools": { "driver": "550" },
        "selection": { "warmup_launches": 1 }, "runs": [{ "card": "one" }], "kernels": kernels.iter().map(kernel).collect::<Vec<_>>(),
    });
    change(&mut workload);
    project
        .write(&format!("night-{day}/measurement.json"), &json!({ "format": 1, "workloads": [workload] }).to_string());
    format!("night-{day}")
}

/// Adds a night for each of `gemm`'s times in microseconds, and returns the command's arguments.
pub fn nights(project: &Project, times: &[f64], change: impl Fn(usize, &mut Value)) -> String {
    let add = |(day, us): (usize, &f64)| {
        format!(
            " --add {}",
            night(project, day, &[("gemm", us * 1e3), ("relu", 50e3)], |workload| change(day, workload))
        )
    };
    format!("trend{}", times.iter().enumerate().map(add).collect::<String>())
}

pub fn levels(levels: &[(usize, f64)]) -> Vec<f64> {
    levels.iter().flat_map(|(nights, us)| vec![*us; *nights]).collect()
}

pub fn series(project: &Project, name: &str) -> Value {
    let report = project.json("perf-reports/trend/trend.json");
    let found = report["series"].as_array().unwrap().iter().find(|series| series["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {report:#}")).clone()
}

pub fn stored(project: &Project) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(project.path(&format!("{HISTORY}/2026/01"))).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn a_fresh_step_fails_with_its_commits_and_cause_until_it_is_acknowledged() {
    let project = Project::empty().with_env("GITHUB_STEP_SUMMARY", "summary").with_env("GITHUB_OUTPUT", "outputs");
    let add = nights(&project, &levels(&[(12, 100.0), (3, 400.0)]), |day, workload| {
        if day >= 12 {
            workload["kernels"][0]["sizes"][0]["grid"] = json!([16, 1, 1]);
            workload["tools"]["driver"] = json!("560");
        }
    });
    let bisect = "perfgate bisect --good 0000000011 --bad 0000000012 --workload w --kernel gemm";
    project
        .perfgate(&add)
        .exits(1)
        .says(bisect)
        .says("driver went from `550` to `560`")
        .says("Worsened: 1 of 3 series");
    let step = &series(&project, "w / gemm")["change_points"][0];
    assert_eq!(
        (&step["index"], &step["commit"], &step["causes"][0]["code"]),
        (&json!(12), &json!(commit(12)), &json!("small_grid"))
    );
    assert!((step["change"].as_f64().unwrap() - 3.0).abs() < 1e-9);
    assert!(
        project.read("summary").contains(bisect)
            && project.read("outputs").contains("verdict=regression\nregressions=1\n")
    );
    let xml = project.read("perf-reports/trend/junit.xml");
    assert_eq!(
        roxmltree::Document::parse(&xml).unwrap().descendants().filter(|node| node.has_tag_name("failure")).count(),
        1
    );

    let manifest = |line: &str| project.write("perfgate.toml", &format!("[trend]\nacknowledged = [\n{line}\n]\n"));
    let line = step["acknowledge"].as_str().unwrap();
    manifest(line).perfgate("trend").exits(2).says("perfgate.toml, line 3").says("say in `reason`");
    let line = line.replace("\"\"", "\"more precise\"");
    manifest(&line.replace("gemm", "relu")).perfgate("trend").exits(1);
    manifest(&line.replace("0000000012", "abcdef1")).perfgate("trend").exits(1).says("acknowledges nothing");
    manifest(&line).perfgate("trend").exits(0).says("acknowledged");
    project
        .perfgate(
            &nights(&project, &levels(&[(15, 400.0), (3, 500.0)]), |_, _| {}).replace("trend", "trend --history other"),
        )
        .exits(1);
}

#[test]
fn only_what_is_recent_in_effect_and_gated_fails() {
    let workload = |settings| format!("[[workload]]\nname = \"w\"\ncommand = [\"x\"]\n{settings}");
    let ungated = &workload("rule = [{ kernel = \"gemm\", report_only = true }]");
    for (times, manifest, status, code) in [
        (levels(&[(10, 100.0), (14, 103.0)]), "", "worsened", 1),
        (levels(&[(10, 100.0), (15, 110.0)]), "", "old", 0),
        (levels(&[(10, 100.0), (15, 110.0)]), "[trend]\nrecent_nights = 30", "worsened", 1),
        (levels(&[(10, 100.0), (6, 110.0), (3, 100.0)]), "", "recovered", 0),
        (levels(&[(10, 100.0), (6, 90.0)]), "", "improved", 0),
        (levels(&[(10, 100.0), (6, 101.5)]), "", "small", 0),
        (levels(&[(10, 100.0), (6, 102.5)]), ungated, "not_gated", 0),
        (levels(&[(10, 20.0), (6, 21.0)]), &workload("min_share = \"40%\""), "not_gated", 0),
        (
            levels(&[(10, 20.0), (6, 21.0)]),
            &workload("gate = \"total\"\nrule = [{ kernel = \"gemm\", max = \"1s\" }]"),
            "not_gated",
            0,
        ),
        (levels(&[(4, 100.0), (3, 200.0)]), "", "too_short", 0),
    ] {
        let project = Project::new(manifest);
        project.perfgate(&nights(&project, &times, |_, _| {})).exits(code);
        assert_eq!(series(&project, "w / gemm")["status"], status, "{times:?}");
    }
}

#[test]
fn creep_is_one_drift_and_its_acknowledgement_ends_it() {
    let project = Project::empty();
    let times: Vec<_> = (0..30_i32).map(|day| 100.0 * 1.005_f64.powi((day - 9).max(0))).collect();
    project.perfgate(&nights(&project, &times, |_, _| {})).exits(1).says("drift over");
    let gemm = series(&project, "w / gemm");
    assert_eq!(gemm["change_points"], json!([]));
    let line = gemm["drift"]["acknowledge"].as_str().unwrap().replace("\"\"", "\"features\"");
    project.write("perfgate.toml", &format!("trend.acknowledged = [{line}]")).perfgate("trend").exits(0);
}

#[test]
fn two_close_steps_share_a_range_and_the_firsts_acknowledgement_does_not_hide_the_second() {
    let project = Project::new("trend.acknowledged = [{ commit = \"0000000012\", reason = \"accepted\" }]");
    let add = nights(&project, &levels(&[(12, 100.0), (2, 110.0), (6, 140.0)]), |_, _| {});
    project.perfgate(&add).exits(1).says("--good 0000000011 --bad 0000000014");
}

#[test]
fn a_csvs_dates_order_its_rows_or_it_is_refused() {
    let rows = |date: &dyn Fn(usize) -> String| -> String {
        let row = |day: usize| format!("a,c{day},{},{}\n", 1 + day / 10, date(day));
        "series,commit,value,date\n".to_owned() + &(1..=12).rev().map(row).collect::<String>()
    };
    let project = Project::empty();
    let trend = |text: &str| project.write("h.csv", text).perfgate("trend --history h.csv");
    trend(&rows(&|day| format!("3/{day}/2026 2:00"))).exits(1).says("2026-03-10");
    trend(&rows(&|day| format!("{}", 46_000 + day))).exits(1);
    trend(&rows(&|day| format!("3/{day}/2026")).replace("a,c12,2,3/12", "a,c11,2,3/11")).exits(0);
    trend(&rows(&|day| format!("3/{day}/2026")).replace("3/5/2026", "")).exits(2).says("line 9: the row has no date");
    trend(&rows(&|day| format!("3/{day}/2026")).replace("3/5/2026", "soon")).exits(2).says("line 9: `soon`");
}

#[test]
fn a_new_card_excuses_only_a_small_step() {
    for (us, code) in [(103.0, 0), (108.0, 1)] {
        let project = Project::empty();
        let card =
            |day, workload: &mut Value| workload["runs"][0]["card"] = json!(if day < 10 { "one" } else { "two" });
        project.perfgate(&nights(&project, &levels(&[(10, 100.0), (5, us)]), card)).exits(code);
    }
}

#[test]
fn renames_gaps_late_nights_and_other_targets_are_shown() {
    let project = Project::empty();
    let add = |day: usize| {
        let kernels = if day < 9 { [("scale(int)", 1e5), ("old", 5e4)] } else { [("scale(long)", 2e5), ("new", 5e4)] };
        format!(" --add {}", night(&project, day, &kernels, |_| {}))
    };
    let early: String = [0, 1, 2, 3, 7, 8, 9, 10, 11].map(add).concat();
    project
        .perfgate(&format!("trend{early}"))
        .exits(1)
        .says("3 nights missed")
        .says("`new` continues `old`")
        .says("was renamed");
    project.perfgate(&format!("trend{}", add(5))).exits(1).says("arrived late");
    assert_eq!(series(&project, "w / scale")["change_points"][0]["index"], 7);
    let other = night(&project, 12, &[("new", 9e9)], |workload| workload["target"]["device"] = json!("Other"));
    project.perfgate(&format!("trend --add {other}")).exits(1).says("too little history for 2 more");
    assert_eq!(series(&project, "w / new (cuda on GPU)")["nights"], 10);
}

#[test]
fn a_real_run_is_stored_once_however_many_add_it() {
    let project = Project::recorded("", &[("k", 10_000)]);
    project.perfgate("trend").exits(2).says("perfgate trend --add");
    project.perfgate("trend --add baseline").exits(2).says("holds no measurement.json");
    project.perfgate("run").exits(0);
    let writers = [(); 4].map(|()| {
        project.command("trend --add perf-reports/regression").stdout(std::process::Stdio::null()).spawn().unwrap()
    });
    assert!(writers.map(|mut writer| writer.wait().unwrap().success()).iter().all(|passed| *passed));
    project.commit();
    project.git("add -f perf-reports/production");
    project
        .perfgate("trend --add perf-reports/regression")
        .exits(0)
        .says("already")
        .says("Too little history: 1 night of the 8");
    assert_eq!(
        (project.git("diff --stat").as_str(), project.git("ls-files -co perf-reports/production").lines().count()),
        ("", 1)
    );
}

#[test]
fn a_damaged_file_is_named_and_left_and_the_rest_is_read() {
    let project = Project::empty();
    project.perfgate(&nights(&project, &[100.0; 11], |_, _| {})).exits(0);
    let files = stored(&project);
    let later = fs::read_to_string(&files[1]).unwrap().replace("\"format\": 2", "\"format\": 99");
    fs::copy(&files[2], files[2].with_file_name("conflicted copy.json")).unwrap();
    for (file, text) in
        [(&files[0], "{\"format\": 1, \"nig"), (&files[1], &later), (&files[0].with_file_name(".perfgate-x"), "{")]
    {
        fs::write(file, text).unwrap();
    }
    let name = files[0].file_name().unwrap().to_str().unwrap();
    project.perfgate("trend").exits(4).says(name).says("damaged").says("upgrade perfgate").says("2 problems");
    assert_eq!((&series(&project, "w / gemm")["nights"], fs::read(&files[0]).unwrap().len()), (&json!(9), 18));
}

#[test]
fn a_night_that_was_disturbed_or_not_measured_does_not_pass() {
    for (list, code, nights_counted) in [("disturbed", 4, 8), ("unmeasured", 3, 9)] {
        let project = Project::empty();
        let add = nights(&project, &[100.0; 9], |_, _| {});
        let mut last = project.json("night-8/measurement.json");
        last[list] = json!([{ "workload": if code == 4 { "w" } else { "other" }, "reason": "it was busy" }]);
        project.write("night-8/measurement.json", &last.to_string()).perfgate(&add).exits(code).says("it was busy");
        assert_eq!(series(&project, "w / gemm")["nights"], nights_counted);
    }
}

#[test]
fn a_spreadsheets_csv_reads_like_a_clean_one() {
    let value = |day: usize| if day < 9 { 1250.5 } else { 1500.25 };
    let clean: String = (0..12).map(|day| format!("a b,c{day},{}\n", value(day))).collect();
    let saved: String = (0..12)
        .rev()
        .map(|day| {
            format!("{:02}.01.2026;a b;{};c{day};\r\n;;;;\r\n", day + 1, value(day).to_string().replace('.', ","))
        })
        .collect();
    let project = Project::empty();
    for text in [
        format!("series,commit,value\n{clean}"),
        format!("\u{feff}Nightly;;;;\r\nDate;Series;Value;Commit;\r\n{saved}"),
    ] {
        project.write("h.csv", &text).perfgate("trend --history h.csv").exits(1).says("bisect --good c8 --bad c9");
        assert_eq!(series(&project, "a b")["change_points"][0]["index"], 9);
    }
    project
        .write("h.csv", "series,commit,value\na,c,1\na,d,fast\n")
        .perfgate("trend --history h.csv")
        .exits(2)
        .says("h.csv: line 3");
    project
        .write("h.csv", "name,time\n")
        .perfgate("trend --history h.csv")
        .exits(2)
        .says("`series`, `commit` and `value`");
    assert!(!project.path("perf-reports/trend/trend.json").exists());
}

#[test]
fn a_profile_with_no_workload_to_apply_to_is_named() {
    let project = Project::empty();
    project.write("h.csv", "series,commit,value\na,c1,1\n");
    project.perfgate("trend --history h.csv --profile nightly").exits(0).says("`--profile` is not used");
}

#[test]
fn names_stay_text() {
    let name = "</script><img src=x> DATA ]]> `|\n::error::x";
    let rows: String = (0..12).map(|day| format!("\"{name}\",$(c{day}),{}\n", 1 + day / 9)).collect();
    let project = Project::empty();
    let done = project.write("h.csv", &format!("series,commit,value\n{rows}")).perfgate("trend --history h.csv");
    done.exits(1).says("--good '$(c8)'");
    assert!(!done.stdout.lines().any(|line| line.trim_start().starts_with("::")));
    let page = project.read("perf-reports/trend/index.html");
    assert!(page.matches("</script>").count() == 2 && !page.contains("<img") && !page.contains("http:"));
    roxmltree::Document::parse(&project.read("perf-reports/trend/junit.xml")).unwrap();
}

#[test]
fn a_history_of_format_1_opens_whole() {
    let project = Project::empty();
    project
        .perfgate(&format!("trend --history {:?}", source("tests/fixtures/format-1/history")))
        .exits(1)
        .says("bank conflicts");
    let transpose = series(&project, "kernels / transpose");
    assert_eq!((&transpose["nights"], &transpose["change_points"][0]["index"]), (&json!(8), &json!(5)));
}

#[test]
fn after_init_git_takes_the_history_but_no_reports_and_a_new_kernel_is_named() {
    let project = Project::empty();
    project.perfgate("init").exits(0);
    let first = night(&project, 0, &[("old", 1e5)], |_| {});
    project.perfgate(&format!("trend --add {first}")).exits(0).says("keep `perf-reports/production/` between nights");
    let second = night(&project, 1, &[("old", 1e5), ("added", 1e4)], |_| {});
    project.perfgate(&format!("trend --add {second}")).exits(0).says("first seen: `added`");
    project.git("init -q");
    let untracked = project.git("ls-files --others --exclude-standard perf-reports");
    assert_eq!(untracked.lines().map(|file| file.contains("/production/")).collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn the_total_and_groups_follow_the_manifests_rules() {
    let project = Project::empty();
    project.perfgate(&nights(&project, &levels(&[(12, 100.0), (3, 130.0)]), |_, _| {})).exits(1);
    let status = |name: &str| series(&project, &format!("w / {name}"))["status"].clone();
    for rule in ["report_only = true", "threshold = \"50%\""] {
        project.settings(&format!("[[workload.rule]]\nkernel = \"gemm\"\n{rule}"));
        project.perfgate("trend").exits(0);
        assert!(["steady", "small"].contains(&status("total").as_str().unwrap()), "{rule}");
    }
    project.settings("[[workload.group]]\nname = \"matrix\"\nkernels = [\"gemm\"]");
    project.perfgate("trend").exits(1).says("--workload w --kernel matrix");
    assert_eq!(["gemm", "matrix", "total"].map(status), ["not_gated", "worsened", "explained"]);
}
