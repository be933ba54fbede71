//! Moore Threads' backends, against stand-ins.

use crate::project::OUT;
use crate::vendors::{NO_BASELINE, project};

#[test]
fn settings_reach_mcu_and_the_precise_duration_counts() {
    let project = project(
        "mcu",
        "kernels = [\"gemm\"]\n[workload.mcu]\nsections = [\"SpeedOfLight\"]\nmetrics = [\"ddr__read_bytes.sum\"]\n\
         devices = [0]\nsampling_interval = 64\ndump_mode = \"normal\"\nlaunch_count = 3",
    );
    project.write("launches", "gemm 1084\n").perfgate("record").exits(0).says("baseline/mcu-mtt-s5000/w.json");
    project.perfgate("run").exits(0);
    assert_eq!(project.row("gemm")["metrics"]["duration_ns"]["head"], 1_084_000.0);
    let expected = "-k regex:gemm -c 3 --sections LaunchStats,SpeedOfLight --metrics ddr__read_bytes.sum,gpu__time_duration.max \
                    --devices 0 --sampling-interval 64 --dump-mode normal cat launches";
    assert!(project.read("mcu-calls.txt").contains(expected), "{}", project.read("mcu-calls.txt"));
}

#[test]
fn mcu_feeds_the_same_causes_as_ncu() {
    let project = project("mcu", "");
    project.write("launches", "gemm 100 blocks=448\n").perfgate("record").exits(0);
    project.write("launches", "gemm 900 blocks=8\n").perfgate("run --baseline baseline/").exits(1);
    assert_eq!(project.row("gemm")["causes"][0]["code"], "small_grid");
}

#[test]
fn a_green_context_is_not_compared_with_the_whole_card() {
    let project = project("mcu", "");
    project.write("launches", "gemm 100\n").perfgate("record").exits(0);
    project
        .write("launches", "gemm 300 green=1\n")
        .perfgate("run --baseline baseline/")
        .exits(4)
        .says("(green context of 16)`, only for");
}

#[test]
fn mcu_wraps_the_launcher_or_runs_on_each_rank() {
    for (per_rank, calls) in [(false, 2), (true, 4)] {
        let project = project("mcu", &format!("launcher = [\"mpirun\", \"-np\", \"2\"]\nmcu.per_rank = {per_rank}"));
        project.write("launches", "gemm 100\n").perfgate("run").exits(NO_BASELINE);
        let made = project.read("mcu-calls.txt");
        assert_eq!((made.lines().count(), made.contains("mpirun")), (calls, !per_rank), "{made}");
        assert_eq!(project.row("total")["metrics"]["duration_ns"]["head"], 200_000.0);
    }
}

#[test]
fn a_report_saved_before_an_abort_is_exported_where_mcu_can() {
    let project = project("mcu", "");
    project.write("launches", "gemm 100\n").write("fault", "abort").perfgate("run").exits(NO_BASELINE);
    assert_eq!(project.row("gemm")["metrics"]["duration_ns"]["head"], 100_000.0);
    project.perfgate(&format!("inspect {OUT}/logs/w/run-1.mcu-rep")).exits(0).says("100.0 us");
    project.write("fault", "abort-without-csv").perfgate("run").exits(3).says("cannot export");
}

#[test]
fn overflows_missing_reports_and_busy_cards_do_not_pass() {
    let (mcu, msys) = (project("mcu", ""), project("msys", ""));
    mcu.write("launches", "gemm 100\n").perfgate("record").exits(0);
    mcu.write("fault", "overflow").perfgate("run").exits(3).says("--sampling-interval");
    mcu.write("fault", "busy")
        .write("launches", "gemm 200\n")
        .perfgate("run --baseline baseline/")
        .exits(4)
        .says("70% busy");
    msys.write("fault", "silent").perfgate("run").exits(3).says("wrote no report");
}
