//! Workers that end abruptly under the `cuda` backend: every launch counts, or the workload is not measured.

use crate::cuda::project;
use crate::project::Project;

const ENDINGS: [&str; 5] = ["", "_exit", "exec", "kill=15", "kill=9"];

fn launches_and_time(project: &Project, row: &str) -> [f64; 2] {
    ["launches", "duration_ns"].map(|metric| project.row(row)["metrics"][metric]["head"].as_f64().unwrap())
}

#[test]
fn a_worker_that_synchronised_has_every_launch_however_it_ends() {
    for step in ["a:2:5000 copy b:1:8000", "replay=1 a:2:5000 copy b:1:8000 end"] {
        for ending in ENDINGS {
            let project = project("");
            project.write("steps", &format!("gpu loop=10 {step} sync end {ending}; true")).perfgate("run").exits(4);
            let found = ["a", "b", "copy host to device"].map(|row| launches_and_time(&project, row));
            assert_eq!(found, [[20.0, 5000.0], [10.0, 8000.0], [10.0, 70_000.0]], "{step} {ending}");
            // The last flush was after step 7.
            assert_eq!(project.summary().contains("9 of 30 launches is estimated"), !ending.is_empty());
        }
    }
}

#[test]
fn forked_workers_and_long_or_changing_ones_have_every_launch() {
    for (steps, launches) in [
        ("child k:4:5000 sync end child k:4:5000 sync k:2:5000 sync kill=15 end k:1:5000", 11.0),
        ("k:3:5000 child sync end k:3:5000", 6.0),
        ("loop=9 other:1:900 sync end k:1:5000 sync kill=9", 1.0),
        ("replay=1 k:3:5000 end sync kill=9", 3.0),
        ("k:4:5000 sync k:4:5000 kill=9", 8.0),
        ("k:3:5000 device=1 k:3:5000 sync k:2:5000 device=0 k:1:5000 kill=9", 9.0),
        // This goes round the ring of calls, and a full buffer ends inside a graph's launch.
        ("k:33000:5000 loop=9 replay=1 k:1000:5000 end end k:9:5000 kill=9", 42_009.0),
    ] {
        let project = project("");
        project.write("steps", &format!("gpu {steps}; true")).perfgate("run").exits(4);
        assert_eq!(launches_and_time(&project, "k"), [launches, 5000.0], "{steps}");
    }
}

#[test]
fn a_killed_worker_matches_the_baseline_of_one_that_exited_and_its_regression_shows() {
    let project = project("");
    let steps = |ns: u32, ending: &str| format!("gpu loop=12 k:2:5000 k:1:{ns} sync end {ending}; true");
    project.write("steps", &steps(50_000, "")).perfgate("record").exits(0);
    project.write("steps", &steps(50_000, "kill=9")).perfgate("run").exits(0);
    let total = &project.row("total")["metrics"]["duration_ns"];
    assert_eq!(total["head"], total["base"]);
    project.write("steps", &steps(70_000, "kill=9")).perfgate("run").exits(1);
}

#[test]
fn a_cut_trace_that_cannot_be_completed_is_an_error() {
    for (steps, expected) in [
        ("k:3:5000 sync new:2:5000 kill=9", "nothing recorded is like 2 launches of `new`"),
        ("k:3:5000 sync replay=1 k:3:5000 end kill=15", "nothing recorded is like 1 launch of a graph"),
        ("k:3:5000 sync memset _exit", "nothing recorded is like 1 launch of a copy or a memset"),
        ("k:1:5000 sync k:9:5000 kill=9", "90% of its kernel time would be an estimate"),
        ("k:3:5000 k:1:0 sync kill=9", "Have it synchronise the device"),
        ("k:3:5000 disable k:1:5000 sync kill=9", "only 3 of 4 launches were recorded"),
        ("k:3:5000 drop sync kill=9", "1 record was lost"),
        ("k:3:5000 child k:2:5000 sync end", "2 launches were made by a process that was forked after"),
    ] {
        project("").write("steps", &format!("gpu {steps}; true")).perfgate("run").exits(3).says(expected);
    }
}
