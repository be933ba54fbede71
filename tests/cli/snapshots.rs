//! Every report, whole. After an intended change, `INSTA_UPDATE=always cargo test snapshots` rewrites them.

use serde_json::json;

use crate::bisect::History;
use crate::project::{Done, OUT, Project, launches, on_card, source};
use crate::trend::{levels, night, nights};

/// What differs from run to run, and the pages' fixed styles and script.
const MASKS: [(&str, &str); 7] = [
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)", "[time]"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", "[time]"),
    (r#""seconds": [\d.]+"#, r#""seconds": 0"#),
    (r#" time="\d+""#, r#" time="0""#),
    (r"/[^\s`]*a project \w+", "[project]"),
    (r"(?s)<style>.*?</style>", "[style]"),
    (r"(?s)<script>.*?</script>", "[script]"),
];

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({ filters => MASKS.to_vec(), omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, text);
    });
}

fn snapshot_files(name: &str, project: &Project, done: &Done, folder: &str, files: [&str; 4]) {
    snapshot(&format!("{name}.terminal"), &done.stdout);
    for file in files {
        snapshot(&format!("{name}.{file}"), &project.read(&format!("{folder}/{file}")));
    }
}

fn snapshot_gate(name: &str, project: &Project, arguments: &str, code: i32) {
    let done = project.perfgate(arguments);
    let files = ["summary.md", "junit.xml", "report.json", "report.html"];
    snapshot_files(&format!("gate-{name}"), project, done.exits(code), OUT, files);
}

fn snapshot_trend(name: &str, project: &Project, arguments: &str, code: i32) {
    let done = project.perfgate(arguments);
    let files = ["summary.md", "junit.xml", "trend.json", "index.html"];
    snapshot_files(&format!("trend-{name}"), project, done.exits(code), "perf-reports/trend", files);
}

/// Twenty launches for each of these rows: a kernel, its duration, its grid and its registers.
fn configured(rows: &[(&str, u64, u32, u32)]) -> String {
    let mut text = "kernel,duration_ns,grid,block,registers\n".to_owned();
    for (kernel, ns, grid, registers) in rows.iter().cycle().take(20 * rows.len()) {
        text += &format!("{kernel},{ns},{grid}x1x1,256x1x1,{registers}\n");
    }
    text
}

#[test]
fn a_passing_job() {
    let project = Project::recorded("", &[("_Z4fillPf", 60_000), ("faster", 20_000)]);
    project.runs(&[on_card("card-2", &[("_Z4fillPfi", 61_000), ("faster", 10_000), ("added", 1000)])]);
    snapshot_gate("pass", &project, "run", 0);
}

#[test]
fn a_regressed_job() {
    let project = Project::replaying(
        r#"group = [{ name = "norms", kernels = ["regex:^norm"] }]
        rule = [
          { kernel = "gemm", metric = "registers", max = 64 },
          { kernel = "loose", threshold = "30%" },
          { kernel = "shown", report_only = true },
          { kernel = "tuned", expect_improvement = "10%" },
        ]"#,
    );
    let side = |is_head: bool| {
        let pick = |base, head| if is_head { head } else { base };
        configured(&[
            ("gemm", pick(50_000, 60_000), 512, if is_head { 96 } else { 64 }),
            ("norm_rows", pick(10_000, 12_000), 64, 32),
            ("norm_columns", 10_000, 64, 32),
            ("loose", pick(10_000, 12_000), 64, 32),
            ("shown", pick(10_000, 20_000), 64, 32),
            ("tuned", pick(10_000, 9500), 64, 32),
            ("scan", 400_000, 4096, 32),
            ("scan", pick(4000, 8000), 8, 32),
            (if is_head { "reduce<256>" } else { "reduce<128>" }, 5000, 64, 32),
        ])
    };
    project.runs(&[side(false)]).perfgate("record").exits(0);
    snapshot_gate("regressed", project.runs(&[side(true)]), "run", 1);
}

#[test]
fn a_regressed_job_with_counters() {
    let project = Project::empty();
    for side in ["good", "bad"] {
        let capture = std::fs::read(source(&format!("tests/fixtures/causes/example-{side}.raw.csv.gz"))).unwrap();
        project.write(&format!("{side}.csv.gz"), &capture);
    }
    snapshot_gate("counters", &project, "compare --base good.csv.gz --head bad.csv.gz --kernel sgemm", 1);
}

#[test]
fn an_inconclusive_job() {
    let project = Project::recorded("max_runs = 5", &[("noisy", 20_000), ("steady", 20_000)]);
    let runs = [16_000, 26_000, 18_000, 25_000, 20_000].map(|ns| launches(&[("noisy", ns), ("steady", 20_000)]));
    snapshot_gate("inconclusive", project.runs(&runs), "run", 4);
}

#[test]
fn a_disturbed_job() {
    let project = Project::recorded("", &[("k", 20_000)]);
    let run = |stall: u64| format!("{}k,{stall},GPU,card-1\n", launches(&[("k", 20_000)]));
    snapshot_gate("disturbed", project.runs(&[2_500_000, 20_000, 2_400_000, 20_000].map(run)), "run", 4);
}

#[test]
fn a_broken_job() {
    let project = Project::recorded("", &[("k", 20_000)]);
    project.settings(&format!(
        r#"rule = [{{ kernel = "absent", max = 1 }}, {{ metric = "tokens", min = 1 }}]
        launch_skip = 2
        [[workload]]
        name = "crashes"
        backend = "command"
        command = ["sh", "-c", "echo out of memory; exit 7"]
        [[workload]]
        name = "unrecorded"
        backend = "command"
        command = {}
        [[workload]]
        name = "skipped"
        command = ["x"]
        skip = "needs eight cards""#,
        crate::project::REPLAY
    ));
    snapshot_gate("broken", &project, "run", 3);
}

#[test]
fn a_passing_trend() {
    let project = Project::empty();
    let add = nights(&project, &levels(&[(9, 100.0), (3, 80.0)]), |day, workload| {
        if day >= 5 {
            workload["kernels"][1]["symbol"] = json!("relu_fused");
        }
    });
    snapshot_trend("pass", &project, &add, 0);
}

#[test]
fn a_regressed_trend() {
    let project = Project::empty();
    let add = nights(&project, &levels(&[(9, 100.0), (3, 400.0)]), |day, workload| {
        if day >= 9 {
            workload["kernels"][0]["sizes"][0]["grid"] = json!([16, 1, 1]);
            workload["tools"]["driver"] = json!("560");
        }
    });
    snapshot_trend("regressed", &project, &add, 1);
}

#[test]
fn an_inconclusive_trend() {
    let project = Project::empty();
    project.write("perf-reports/production/2026/01/conflict.json", "<<<<<<< HEAD\n");
    snapshot_trend("inconclusive", &project, &nights(&project, &[100.0; 3], |_, _| {}), 4);
}

#[test]
fn a_broken_trend() {
    let project = Project::empty();
    let folder = night(&project, 0, &[("gemm", 1e5)], |_| {});
    let mut stored = project.json(&format!("{folder}/measurement.json"));
    stored["unmeasured"] = json!([{ "workload": "crashes", "reason": "`sh` exited with status 7" }]);
    project.write(&format!("{folder}/measurement.json"), &stored.to_string());
    snapshot_trend("broken", &project, &format!("trend --add {folder}"), 3);
}

#[test]
fn bisections() {
    for (name, times, code) in [
        ("found", &[5000, 5000, 0, 5000, 7000, 7000][..], 0),
        ("equal", &[5000, 5000], 4),
        ("inconclusive", &[5000, 0, 0, 7000], 4),
        ("broken", &[5000, 5000, 0], 3),
    ] {
        let history = History::of_times(times.iter().copied());
        let mut text = history.bisect("").exits(code).stdout.clone();
        for (position, commit) in history.commits.iter().enumerate() {
            let label = format!("[commit {position}]");
            text = text.replace(commit, &label).replace(&commit[..10], &label);
        }
        snapshot(&format!("bisect-{name}.terminal"), &text);
    }
}
