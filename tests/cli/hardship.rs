//! Kills, full disks, lost readers, stray children and extreme names. benches/kills.py kills at random moments.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::project::{Done, OUT, Project, REPLAY};
use crate::runner::eventually;

const BASELINE: &str = "baseline/command-gpu/w.json";

fn scripted(script: &str) -> Project {
    let project =
        Project::new("[[workload]]\nname = \"w\"\nbackend = \"command\"\nruns = 1\ncommand = [\"sh\", \"script\"]");
    project.write("script", script);
    project
}

fn has_ended(pid: &str) -> bool {
    !fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z"))
}

/// No file can grow. `trap` is `''` for a write that fails, and `-` for one that kills the writer.
fn without_room(project: &Project, trap: &str, arguments: &str) -> Done {
    let script = format!("trap {trap} XFSZ; ulimit -c 0; ulimit -f 0; exec \"$0\" {arguments}");
    Done::from(project.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_perfgate")]).output().unwrap())
}

/// With a committed baseline, and a faster run to store.
fn improved() -> Project {
    let project = Project::recorded("", &[("k", 5000)]);
    project.kernels(&[("k", 4000)]).perfgate("run").exits(0);
    project.commit();
    project
}

fn changes(project: &Project) -> String {
    project.git("status --porcelain --untracked-files=all")
}

fn numbered(count: usize, name: impl Fn(usize) -> String) -> String {
    (0..count).fold("kernel,duration_ns\n".to_owned(), |csv, index| csv + &name(index) + ",5000\n")
}

#[test]
fn a_full_disk_names_the_file_and_changes_nothing() {
    let project = improved();
    for (command, file) in [("accept".to_owned(), BASELINE), (format!("trend --add {OUT} --history kept"), "kept/")] {
        let done = without_room(&project, "''", &command);
        done.exits(2).says(&format!("cannot write {file}")).says("make room");
        assert!(!done.stderr.contains(".perfgate-"), "{}", done.stderr);
        assert_eq!(changes(&project), "");
    }
}

#[test]
fn what_a_killed_writer_left_is_not_read_and_the_next_one_removes_it() {
    for command in ["accept".to_owned(), format!("trend --add {OUT} --history kept")] {
        let project = improved();
        assert_eq!(without_room(&project, "-", &command).code, None);
        assert!(changes(&project).contains(".partial") && !changes(&project).contains(".json"));
        project.perfgate("inspect baseline").exits(0);
        project.perfgate(&command).exits(0);
        assert!(!changes(&project).contains(".partial") && changes(&project).contains(".json"));
    }
}

#[test]
fn a_live_writers_file_and_the_users_own_are_left_alone() {
    let project = improved();
    let names = [".perfgate-abcdef.partial", ".perfgate-config"].map(|name| format!("baseline/command-gpu/{name}"));
    project.write(&names[0], "").write(&names[1], "");
    let live = File::open(project.path(&names[0])).unwrap();
    live.lock().unwrap();
    project.perfgate("accept").exits(0);
    assert!(names.iter().all(|name| project.path(name).exists()));
}

#[test]
fn a_closed_pipe_is_no_error_but_lost_output_is() {
    let project = Project::recorded("", &[("k", 5000)]);
    project.kernels(&[("k", 6000)]);
    for (command, when_closed, when_full) in [("inspect baseline --json", 0, 2), ("run", 1, 1)] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = project.command(command).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(when_closed));
        let full = File::options().write(true).open("/dev/full").unwrap();
        let done = Done::from(project.command(command).stdout(full).output().unwrap());
        done.exits(when_full).says("cannot write to standard output");
    }
}

#[test]
fn a_pipe_that_does_not_block_gets_everything() {
    let project = Project::empty();
    project.write("many.csv", &numbered(50, |index| format!("{}{index}", "k".repeat(10_000))));
    let (reader, writer) = std::io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    let mut running = project.command("inspect many.csv --json").stdout(writer).spawn().unwrap();
    // In small sips, so that the pipe fills.
    let mut reader = std::io::BufReader::with_capacity(16, reader);
    let received = reader.by_ref().bytes().count();
    assert!(running.wait().unwrap().success());
    assert_eq!(received, project.perfgate("inspect many.csv --json").stdout.len());
}

#[test]
fn a_pipe_in_place_of_the_workloads_output_is_refused() {
    scripted("mkfifo \"$PERFGATE_OUTPUT\"").perfgate("record").exits(3).says("run-1.output is a pipe or a device");
}

#[test]
fn a_straggler_takes_its_children_in_other_groups_along() {
    let project = scripted("(setsid sleep 60 & echo $! > rank; wait) &\nuntil [ -s rank ]; do sleep 0.01; done");
    project.perfgate("record").exits(0).says("left processes running");
    eventually(|| has_ended(&project.read("rank")));
}

#[test]
fn the_workload_does_not_outlive_a_killed_perfgate() {
    let project = scripted("trap '' TERM; sleep 0.2; sleep 60 & echo $! > new; mv new child; wait");
    let mut running = project.command("record").stderr(Stdio::null()).spawn().unwrap();
    eventually(|| project.path("child").exists());
    running.kill().and_then(|()| running.wait()).unwrap();
    eventually(|| has_ended(&project.read("child")));
}

#[test]
fn any_workload_name_is_stored_inside_and_found_again() {
    let names = ["a/b", "../../up", ".", "..", "转置/核", "-x", "measurement", "trend", &"n".repeat(10_000)];
    let workloads = names.map(|name| format!("[[workload]]\nname = \"{name}\"\n")).concat();
    let project =
        Project::new(&format!("[defaults]\nbackend = \"command\"\nruns = 2\ncommand = {REPLAY}\n{workloads}"));
    project.kernels(&[("k", 5000)]);
    let compare = format!("compare --base baseline/command-gpu --head {OUT} --out compared");
    for command in ["record", "run", "accept --from .", &compare, &format!("trend --add {OUT}")] {
        project.perfgate(command).exits(0);
    }
    assert_eq!(fs::read_dir(project.path("baseline/command-gpu")).unwrap().count(), names.len());
    assert_eq!(project.json("compared/report.json")["workloads"].as_array().unwrap().len(), names.len());
    assert_eq!(project.json("perf-reports/trend/trend.json")["series"].as_array().unwrap().len(), 3 * names.len());
}

/// As after an upgrade of a library. Listing the possible pairs takes minutes and gigabytes.
#[test]
fn thousands_of_instances_of_a_template_can_be_renamed_at_once() {
    let project = Project::replaying("runs = 1");
    for (night, argument) in ["old", "new"].into_iter().enumerate() {
        project.runs(&[numbered(3000, |index| format!("apply<{argument}{index}>"))]).perfgate("record").exits(0);
        let mut run = project.json(&format!("{OUT}/measurement.json"));
        run["workloads"][0]["measured_at"] = format!("2026-03-1{night}T00:00:00Z").into();
        project.write("night.json", &run.to_string()).perfgate("trend --add night.json").exits(0);
    }
    // Both sets of kernels have series, as do their replacement, the total and `setup`.
    assert_eq!(project.json("perf-reports/trend/trend.json")["series"].as_array().unwrap().len(), 6003);
}

/// Returns once the job says that it waits.
fn waiting(project: &Project, arguments: &str) -> std::process::Child {
    let said = File::create(project.path("said")).unwrap();
    let job = project.command(arguments).stdout(Stdio::null()).stderr(said).spawn().unwrap();
    eventually(|| project.read("said").contains("waiting for another job"));
    job
}

#[test]
fn jobs_with_one_out_folder_take_turns() {
    let project = scripted("cp now.csv \"$PERFGATE_OUTPUT\"; touch began; while [ -e hold ]; do sleep 0.01; done");
    project.write("now.csv", "kernel,duration_ns\nk,5000\n").perfgate("record").exits(0);
    fs::remove_file(project.path("began")).unwrap();
    project.write("hold", "").write("now.csv", "kernel,duration_ns\nk,9000\n");
    let first = project.command("run").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| project.path("began").exists());
    let mut second = waiting(&project, "record");
    fs::remove_file(project.path("hold")).unwrap();
    Done::from(first.wait_with_output().unwrap()).exits(1);
    assert!(second.wait().unwrap().success());
}

#[test]
fn jobs_that_append_at_once_lose_no_runs() {
    let project = Project::recorded("runs = 2", &[("k", 5000)]);
    let turn = File::open(project.path("baseline/command-gpu")).unwrap();
    turn.lock().unwrap();
    let jobs = ["a", "b"].map(|out| waiting(&project, &format!("record --append --out {out}")));
    drop(turn);
    assert!(jobs.into_iter().all(|mut job| job.wait().unwrap().success()));
    assert_eq!(project.json(BASELINE)["runs"].as_array().unwrap().len(), 6);
}

#[test]
fn bisect_follows_thousands_of_kernels() {
    let project = Project::replaying("runs = 2\nmax_runs = 2");
    let good = numbered(2000, |index| format!("k{index}"));
    project.runs(std::slice::from_ref(&good)).commit();
    let bad = project.runs(&[good.replace(",5000", ",9000")]).commit();
    project.perfgate("bisect --good HEAD~1 --bad HEAD").exits(0).says(&format!("First bad commit: {bad}"));
}
