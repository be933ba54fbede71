//! The trend of the repeated work: kernels that change their names, timed loops, built-in rows, and old nights.

use std::fs;

use serde_json::{Value, json};

use crate::program::{Program, kernel};
use crate::project::{Done, OUT, Project, source};
use crate::trend::{commit, series, stored};

struct Nights {
    project: Project,
    count: usize,
    flags: String,
}

impl Nights {
    fn new() -> Self {
        Self { project: Project::replaying("runs = 3"), count: 0, flags: String::new() }
    }

    /// Ten nights of one program, and then four of another.
    fn of_change(before: &Program, after: &Program) -> Self {
        Self::new().then(10, before).then(4, after)
    }

    fn then(self, nights: usize, program: &Program) -> Self {
        self.then_edited(nights, program, |_| {})
    }

    fn then_of_format_1(self, nights: usize, program: &Program) -> Self {
        self.then_edited(nights, program, |file| {
            file["format"] = json!(1);
            file["workloads"][0]["kernels"] = file["workloads"][0]["split"]["whole_run"].take();
        })
    }

    fn then_edited(mut self, nights: usize, program: &Program, edit: impl Fn(&mut Value)) -> Self {
        self.project.runs(&[0, 1, 2].map(|run| program.csv(run))).perfgate("run").exits(4);
        let mut file = self.project.json(&format!("{OUT}/measurement.json"));
        for day in self.count..self.count + nights {
            file["workloads"][0]["commit"] = json!(commit(day));
            file["workloads"][0]["measured_at"] = json!(format!("2026-01-{:02}T02:00:00Z", day + 1));
            let mut own = file.clone();
            edit(&mut own);
            self.project.write(&format!("night-{day}/measurement.json"), &own.to_string());
            self.flags += &format!(" --add night-{day}");
        }
        self.count += nights;
        self
    }

    fn trend(&self) -> Done {
        self.project.perfgate(&format!("trend{}", self.flags))
    }

    fn series(&self, name: &str) -> Value {
        series(&self.project, &format!("w / {name}"))
    }

    fn change(&self, name: &str) -> f64 {
        (self.series(name)["change_points"][0]["change"].as_f64().unwrap() * 1e3).round() / 1e3
    }

    fn with_status(&self, status: &str) -> Vec<String> {
        let report = self.project.json("perf-reports/trend/trend.json");
        let found = report["series"].as_array().unwrap().iter().filter(|series| series["status"] == status);
        found.map(|series| series["name"].as_str().unwrap().replace("w / ", "")).collect()
    }

    #[track_caller]
    fn assert_fails_by(&self, names: &[&str]) -> Done {
        let done = self.trend();
        assert_eq!(self.with_status("worsened"), names, "{}", done.stdout);
        done.exits(i32::from(!names.is_empty()));
        done
    }

    #[track_caller]
    fn assert_no_finding(&self) {
        let done = self.trend();
        assert!(!done.exits(0).stdout.contains("Changes that do not fail"), "{}", done.stdout);
    }

    fn acknowledge(&self, name: &str) {
        let line = self.series(name)["change_points"][0]["acknowledge"].as_str().unwrap().replace("\"\"", "\"fine\"");
        self.project.settings(&format!("runs = 3\n[trend]\nacknowledged = [{line}]"));
    }
}

#[test]
fn renumbered_kernels_keep_their_series_and_their_acknowledgements() {
    let nights = Nights::of_change(&Program::compiled(0, 300), &Program::compiled(1, 300));
    nights.assert_no_finding();
    assert_eq!(nights.series("triton_poi_2")["renamed_from"], json!(["triton_poi_1"]));

    let nights = nights.then(4, &Program::compiled(2, 360));
    nights.assert_fails_by(&["triton_poi_3"]).says("--kernel triton_poi_3");
    assert_eq!((nights.change("triton_poi_3"), &nights.series("triton_poi_3")["nights"]), (0.2, &json!(18)));
    nights.acknowledge("triton_poi_3");
    nights.then(1, &Program::compiled(3, 360)).assert_fails_by(&[]).says("acknowledged");
}

#[test]
fn another_template_or_a_librarys_other_pick_is_the_same_series() {
    let pick = |name, us| Program::model().replacing(&["softmax"], &[kernel(name, us, 16)]);
    let (first, second) = (pick("conv<64>", 300), pick("winograd", 301));
    let nights = Nights::new().then(3, &first).then(1, &second).then(3, &first).then(3, &second);
    nights.assert_no_finding();
    let nights = nights.then(4, &pick("conv<128>", 360));
    nights.assert_fails_by(&["conv<128>"]);
    assert_eq!(nights.series("conv<128>")["nights"], 14);
}

#[test]
fn fused_and_split_kernels_continue_as_a_sum() {
    let model = Program::model();
    let fused = |name, us| model.replacing(&["bias", "relu"], &[kernel(name, us, 32)]);
    Nights::of_change(&model, &fused("fused", 200)).assert_no_finding();
    Nights::of_change(&fused("fused", 200), &model).assert_no_finding();
    Nights::of_change(&model, &fused("bias", 200)).assert_fails_by(&[]);

    let nights = Nights::of_change(&model, &fused("fused", 260));
    nights.assert_fails_by(&["bias + relu -> fused"]);
    assert_eq!((nights.change("bias + relu -> fused"), nights.with_status("explained")), (0.3, vec!["total".into()]));
    nights.acknowledge("bias + relu -> fused");
    nights.assert_fails_by(&[]);

    let split = model.replacing(&["bias", "relu"], &[kernel("a", 100, 1), kernel("b", 100, 2), kernel("c", 60, 3)]);
    Nights::new()
        .then(8, &model)
        .then(2, &fused("fused", 200))
        .then(4, &split)
        .assert_fails_by(&["bias + relu -> fused"]);
}

#[test]
fn a_timed_loop_is_followed_by_the_round() {
    let timed = |rounds, program: &Program| Program { rounds, is_timed: true, ..program.clone() };
    let model = Program::model();
    let nights = Nights::of_change(&timed(20, &model), &timed(40, &model));
    nights.project.settings("group = [{ name = \"pointwise\", kernels = [\"bias\", \"relu\"] }]");
    nights.assert_no_finding();

    // The loop takes as long as before, since it has fewer rounds.
    let round = vec![kernel("first", 1000, 1), kernel("second", 1000, 2)];
    let nights = Nights::of_change(&timed(40, &model), &timed(20, &Program { round, ..model }));
    nights.trend().exits(1);
    assert_eq!(nights.change("total"), 1.0);
}

#[test]
fn more_launches_are_more_work() {
    let model = Program::model();
    let nights = Nights::of_change(&model, &model.replacing(&["relu"], &vec![kernel("relu", 100, 32); 2]));
    nights.assert_fails_by(&["relu (time a run)"]).says("its launches went from 20 to 40").says("--kernel relu");
    assert_eq!(nights.series("relu (time a run)")["metric"], "time_per_run_ns");
    assert_eq!((&nights.series("relu")["status"], &nights.series("relu")["latest"]), (&json!("steady"), &json!(1e5)));

    let nights = Nights::of_change(&model, &Program { rounds: 30, ..model.clone() });
    nights.trend().exits(1);
    assert_eq!(nights.change("total"), 0.5);
}

#[test]
fn the_total_has_memsets_and_no_collectives() {
    let with = |name, us| Program::model().replacing(&["norm"], &[kernel("norm", 100, 8), kernel(name, us, 8)]);
    Nights::of_change(&with("memset", 50), &with("memset", 150)).assert_fails_by(&["total"]);
    let nights = Nights::of_change(&with("ncclAllReduce", 500), &with("ncclAllReduce", 650));
    nights.assert_fails_by(&[]);
    assert_eq!(nights.series("total")["latest"], 20e6);
}

#[test]
fn an_immaterial_kernel_fails_only_where_a_rule_names_it() {
    let with = |name, us| Program::model().replacing(&["relu"], &[kernel("huge", 90_000, 1), kernel(name, us, 32)]);
    for after in [with("tiny", 105), with("other", 150)] {
        let nights = Nights::of_change(&with("tiny", 100), &after);
        nights.assert_fails_by(&[]).says("small");
        nights.project.settings("rule = [{ kernel = \"regex:tiny|other\", threshold = \"2%\" }]");
        nights.trend().exits(1);
    }
    Nights::of_change(&with("tiny", 100), &with("tiny", 150)).assert_fails_by(&["tiny"]);
}

#[test]
fn set_up_is_judged_only_as_a_whole_unless_a_rule_names_it() {
    let nights = Nights::of_change(&Program::model(), &Program { setup_us: 1800, ..Program::model() });
    nights.assert_fails_by(&[]);
    nights.project.settings("rule = [{ kernel = \"init\", threshold = \"5%\" }]");
    nights.assert_fails_by(&["init"]);
}

#[test]
fn step_memory_and_setup_have_wide_thresholds_rules_and_acknowledgements() {
    let model = Program::model;
    for (name, metric, slight, large) in [
        ("step", "step.elapsed_ns", Program { idle_us: 450, ..model() }, Program { idle_us: 2000, ..model() }),
        (
            "memory",
            "memory.peak_bytes",
            Program { memory_mib: 1080, ..model() },
            Program { memory_mib: 1536, ..model() },
        ),
        ("setup", "setup.time_ns", Program { setup_us: 2100, ..model() }, Program { setup_us: 3000, ..model() }),
    ] {
        let nights = Nights::of_change(&model(), &slight);
        nights.assert_fails_by(&[]);
        for key in [format!("kernel = \"{name}\""), format!("metric = \"{metric}\"")] {
            nights.project.settings(&format!("rule = [{{ {key}, threshold = \"5%\" }}]"));
            nights.assert_fails_by(&[name]);
        }

        let nights = Nights::of_change(&model(), &large);
        nights.assert_fails_by(&[name]).says(&format!("--workload w --kernel {name}"));
        let own = nights.series(name);
        assert_eq!((&own["kind"], &own["metric"]), (&json!(name), &json!(metric)));
        nights.acknowledge(name);
        nights.assert_fails_by(&[]);
        nights.project.settings(&format!("rule = [{{ kernel = \"{name}\", report_only = true }}]"));
        nights.assert_fails_by(&[]).says("not gated");
    }
}

#[test]
fn memory_is_in_bytes_and_has_a_floor() {
    let holding = |memory_mib| Program { memory_mib, ..Program::model() };
    Nights::of_change(&holding(20), &holding(70)).assert_fails_by(&[]);
    let nights = Nights::of_change(&holding(512), &holding(2048));
    nights.trend().exits(1).says("from 512 MiB to 2 GiB");
    assert_eq!((&nights.series("memory")["unit"], &nights.series("total")["unit"]), (&json!("bytes"), &json!("ns")));
    for file in ["summary.md", "junit.xml", "index.html"] {
        assert!(nights.project.read(&format!("perf-reports/trend/{file}")).contains("512 MiB to 2 GiB"), "{file}");
    }
}

#[test]
fn the_upgrade_is_no_change_but_a_slowdown_on_its_night_is() {
    let model = Program::model().replacing(&["norm"], &[kernel("memset", 100, 1), kernel("norm", 100, 8)]);
    let upgraded = |after: &Program| Nights::new().then_of_format_1(10, &model).then(4, after);
    let nights = upgraded(&model);
    nights.assert_no_finding();
    assert_eq!((&nights.series("gemm")["nights"], &nights.series("gemm")["latest"]), (&json!(14), &json!(4e5)));

    let nights = upgraded(&model.replacing(&["softmax"], &[kernel("softmax", 330, 16)]));
    nights.assert_fails_by(&["softmax"]).says("only whole runs");
    assert_eq!(nights.change("softmax"), 0.1);
    Nights::new()
        .then_of_format_1(10, &Program::compiled(0, 300))
        .then(4, &Program::compiled(1, 300))
        .assert_no_finding();
}

#[test]
fn another_way_of_finding_the_work_is_no_change() {
    let (model, nights) = (Program::model(), Nights::new().then(9, &Program::model()));
    nights.project.settings("runs = 3\nfind_step = false");
    let nights = nights.then(5, &model);
    nights.assert_no_finding();
    nights.project.settings("runs = 3");
    nights.then(5, &model).assert_no_finding();
}

#[test]
fn nights_of_format_1_go_on_in_format_2() {
    let project = Project::empty();
    let fixtures = source("tests/fixtures/format-1");
    for file in fs::read_dir(fixtures.join("history/2026/12")).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        project.write(&format!("perf-reports/production/2026/12/{name}"), &fs::read(&file).unwrap());
    }
    let old = project.json("perf-reports/production/2026/12/08-020000-kernels-a4fc713e.json");
    let kernel =
        |row: &Value| json!({ "symbol": row["identity"], "launches": [1], "duration_ns": [row["duration_ns"]] });
    let workload = json!({
        "workload": "kernels", "target": old["night"]["target"], "measured_at": "2026-12-09T02:00:00Z", "runs": [{}],
        "selection": { "warmup_launches": 0 }, "kernels": Vec::from_iter(old["kernels"].as_array().unwrap()[..3].iter().map(kernel)),
    });
    project.write("night/measurement.json", &json!({ "format": 1, "workloads": [workload] }).to_string());
    project.perfgate("trend --add night").exits(1).says("bank conflicts").says("1 of 4 series");
    assert_eq!(series(&project, "kernels / transpose")["nights"], 9);
    let add = format!("trend --add {:?}", fixtures.join("measurement.json"));
    project.perfgate(&add).says("added 1 workload run");
    project.perfgate(&add).says("already");
    // A perfgate that wrote format 1 gave the run this name too, so it is not added beside that file.
    assert!(project.path("perf-reports/production/2026/12/25-135813-train-0f0f166f.json").is_file());
}

#[test]
fn nights_of_one_second_keep_the_order_in_which_they_were_added() {
    let mut nights = Nights::new();
    for (count, us) in [(9, 300), (3, 400)] {
        let at_once = |file: &mut Value| file["workloads"][0]["measured_at"] = json!("2026-01-01T02:00:00Z");
        nights = nights.then_edited(count, &Program::compiled(0, us), at_once);
    }
    nights.assert_fails_by(&["triton_poi_1"]).says("--good 0000000008 --bad 0000000009");
}

#[test]
fn a_night_that_could_not_have_been_measured_is_named_with_its_fault() {
    let nights = Nights::new().then(2, &Program::model());
    nights.trend().exits(0);
    let file = stored(&nights.project).remove(0);
    let sound: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    for (pointer, value, fault) in [
        ("/kernels/0/follows", json!([99]), "`gemm` follows a kernel that is not there"),
        ("/kernels/0/work/duration_ns", json!(-1), "`gemm` has an impossible time or count"),
        ("/kernels/0/loop/rounds", json!(0), "`gemm` has an impossible loop"),
        ("/kernels/0/whole_run", json!(7), "it is damaged"),
        ("/division/main_loop/rounds", json!(0), "it has an empty loop"),
        ("/metrics/memory.peak_bytes", json!(-1), "it has an impossible `memory.peak_bytes`"),
    ] {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        fs::write(&file, damaged.to_string()).unwrap();
        nights.project.perfgate("trend").exits(4).says(fault);
    }
}
