//! A change is held to its target branch's gate.

use crate::project::{OUT, Project, REPLAY};

const RULE: &str = "[[workload.rule]]\nkernel = \"a\"\nmetric = \"launches\"";
const STRICT: &str = "threshold = \"10%\"\n[[workload.rule]]\nthreshold = \"1%\"\n";
const RUN: &str = "run --baseline-ref main";
const ALLOWED: &str = "run --baseline-ref main --allow-gate-changes";

fn on_main(settings: &str) -> Project {
    let project = Project::recorded(settings, &[("a", 10_000), ("b", 10_000)]);
    project.commit();
    project
}

#[test]
fn a_rewritten_baseline_does_not_hide_a_regression() {
    let project = on_main("");
    project.kernels(&[("a", 12_000), ("b", 10_000)]).perfgate("record").exits(0);
    project.perfgate("run").exits(0);
    project.perfgate(RUN).exits(1).says("--allow-gate-changes");
    let summary = project.summary();
    let change = summary
        .find("`w`, needs approval: the baseline for `command on GPU` was rewritten: `a` +20.0%, total +10.0%")
        .unwrap();
    assert!(change < summary.find("| Verdict").unwrap());
    project.perfgate(ALLOWED).exits(0).says("Change to the gate, approved");
}

#[test]
fn a_loosened_manifest_hides_no_regression_and_needs_approval() {
    for (before, after, expected) in [
        ("", "threshold = \"50%\"", "`threshold` went from 2% to 50%"),
        ("", "exclude = [\"a\"]", "`exclude` went from none to `a`"),
        ("", "kernels = [\"b\"]", "`kernels` went from all to `b`"),
        ("", "gate = \"total\"", "`gate` went from kernels to total"),
        ("", "min_share = \"60%\"", "`min_share` went from 0% to 60%"),
        ("", "floor = \"1ms\"", "`floor` went from the default to 1.00 ms"),
        ("", "runs = 1", "`runs` went from 5 to 1"),
        ("", "on_inconclusive = \"warn\"", "from fail to warn"),
        ("", "[[workload.rule]]\nkernel = \"a\"\nreport_only = true", "from no rule to report only"),
        ("", "[[workload.rule]]\nkernel = \"a\"\nbetter = \"higher\"", "to higher is better"),
        ("", "[[workload.group]]\nname = \"g\"\nkernels = [\"a\", \"b\"]", "`group` went from none to `g = a b`"),
        ("", "skip = true\n[[workload]]\nname = \"v\"\nskip = true", "now skipped, and with it 2 kernels"),
        ("check = [\"true\"]", "", "`check` went from `true` to nothing"),
        (&format!("{RULE}\nmax = 10"), &format!("{RULE}\nmax = 99"), "from max 10 to max 99"),
        (RULE, "", "to no rule"),
        ("", "shared = [\"build\"]", "`shared` went from none to `build`"),
        (
            STRICT,
            &format!("{STRICT}[[workload.rule]]\nkernel = \"a\"\nthreshold = \"10%\""),
            "from no rule to threshold 10%",
        ),
    ] {
        let project = on_main(before);
        project.settings(after);
        project.perfgate(RUN).exits(4).says(expected).says("the gate was loosened without approval");
        assert!(project.junit("failure").iter().any(|case| case.1.contains(expected)), "{after}");
        project.kernels(&[("a", 10_500), ("b", 10_000)]).perfgate(RUN).exits(1);
    }
}

#[test]
fn a_tighter_gate_or_a_faster_baseline_needs_no_approval() {
    let project = on_main("exclude = [\"x\"]\nthreshold = \"5%\"");
    project.settings(&format!("threshold = \"3%\"\n{RULE}\nmax = 10"));
    project.kernels(&[("a", 8000), ("b", 10_050)]).perfgate("record").exits(0);
    project.perfgate(RUN).exits(0).says("for information: w: `threshold` went from 5% to 3%").says("`a` -20.0%");
    project.kernels(&[("a", 4000), ("a", 4000), ("b", 10_000)]).perfgate(RUN).exits(1).says("above the limit of 10");
}

#[test]
fn an_expected_improvement_binds_its_own_change_only() {
    let project = on_main("");
    project.settings("[[workload.rule]]\nkernel = \"a\"\nexpect_improvement = \"10%\"");
    project.perfgate(RUN).exits(1);
    project.kernels(&[("a", 8000), ("b", 10_000)]).perfgate("record").exits(0);
    project.perfgate(RUN).exits(0);
    project.commit();
    project.perfgate(RUN).exits(0);
    project.settings("");
    project.perfgate(RUN).exits(0);
}

#[test]
fn a_dropped_workload_still_runs_and_a_new_one_brings_its_baseline() {
    let project = on_main("");
    project.write("perfgate.toml", &format!("[[workload]]\nname = \"new\"\nbackend = \"command\"\ncommand = {REPLAY}"));
    project.kernels(&[("a", 12_000), ("b", 10_000)]).perfgate("record").exits(0);
    project.perfgate(RUN).exits(1).says("the workload was removed, and with it 2 kernels").says("the workload is new");
    let verdicts: Vec<_> = project.report()["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|workload| format!("{} {}", workload["name"], workload["verdict"]))
        .collect();
    assert_eq!(verdicts, ["\"new\" \"pass\"", "\"w\" \"regression\""]);
    project.perfgate(ALLOWED).exits(0);
}

#[test]
fn the_change_that_brings_in_perfgate_passes_and_one_that_mends_it_can_merge() {
    let project = Project::empty();
    project.commit();
    project.settings("");
    project.kernels(&[("a", 10_000)]).perfgate("record").exits(0);
    project.perfgate(RUN).exits(0);
    project.write("baseline/command-gpu/w.json", "{").commit();
    project.git("rm -q baseline/command-gpu/w.json");
    project.perfgate("record").exits(0);
    project.perfgate(RUN).exits(2).says("main:baseline/command-gpu/w.json").says("damaged");
    project.perfgate(ALLOWED).exits(0);
}

#[test]
fn a_revision_that_cannot_be_read_stops_the_job() {
    let project = Project::recorded("", &[("a", 10_000)]);
    project.perfgate(RUN).exits(2).says("needs a git repository");
    project.commit();
    project.perfgate("run --baseline-ref nope").exits(2).says("there is no revision `nope`");
    project.perfgate("run --baseline-ref main --baseline /elsewhere").exits(2).says("outside the repository");
    assert!(!project.path(&format!("{OUT}/report.json")).exists());
}

#[test]
fn links_and_moves_do_not_shake_off_the_target_branch() {
    let project = on_main("");
    project.settings("threshold = \"500%\"");
    project.kernels(&[("a", 20_000), ("b", 10_000)]).perfgate("record").exits(0);
    for (name, moved) in [("baseline", "elsewhere"), ("perfgate.toml", "other.toml")] {
        std::fs::rename(project.path(name), project.path(moved)).unwrap();
        std::os::unix::fs::symlink(moved, project.path(name)).unwrap();
    }
    project.perfgate(RUN).exits(1);
    // Once they are merged, the revision's own links are followed.
    project.commit();
    assert!(!project.perfgate(RUN).exits(0).stdout.contains("Change to the gate"));

    project
        .write("moved/perfgate.toml", &project.read("other.toml"))
        .write("moved/runs/last.csv", &project.read("runs/last.csv"));
    std::fs::remove_file(project.path("perfgate.toml")).unwrap();
    project
        .perfgate(&format!("{RUN} --manifest moved/perfgate.toml"))
        .exits(4)
        .says("`perfgate.toml` was moved or removed");
}
