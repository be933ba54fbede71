//! Files and folders through `inspect`. tests/fixtures/nsys and ncu's `scale-` files are three launches on an H100.

use std::fs;
use std::io::Write;

use serde_json::Value;

use crate::project::{Project, source};

/// The number of runs, and each kernel's name, launches and mean time.
fn inspected(project: &Project, path: &str) -> (u64, Vec<(String, u64, f64)>) {
    let done = project.perfgate(&format!("inspect --json {path:?}"));
    let found: Value = serde_json::from_str(&done.exits(0).stdout).unwrap();
    let kernels = found["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["kind"] == "kernel");
    let facts = |kernel: &Value| {
        let mean = kernel["mean_duration_ns"].as_f64().unwrap().round();
        (kernel["name"].as_str().unwrap().to_owned(), kernel["launches"].as_u64().unwrap(), mean)
    };
    (found["runs"].as_u64().unwrap(), kernels.map(facts).collect())
}

fn one(name: &str, launches: u64, mean_ns: f64) -> (u64, Vec<(String, u64, f64)>) {
    (1, vec![(name.to_owned(), launches, mean_ns)])
}

#[test]
fn every_report_of_one_nsys_capture_gives_the_same_time() {
    for file in fs::read_dir(source("tests/fixtures/nsys")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(inspected(&Project::empty(), file.to_str().unwrap()), one("scale", 3, 40_566.0), "{file:?}");
    }
}

#[test]
fn ncus_console_pages_are_read_whole_or_refused() {
    let project = Project::empty();
    let page = |name: &str| fs::read_to_string(source("tests/fixtures/ncu").join(name)).unwrap();
    for (name, mean) in [("scale-details.txt", 36_407.0), ("scale-raw.txt", 36_227.0), ("scale-summary.txt", 36_673.0)]
    {
        let text = page(name);
        assert_eq!(inspected(project.write("page", &text), "page"), one("scale", 3, mean), "{name}");
        let last_table = text.rfind("aunch__grid_size").or(text.rfind("Grid Size  ")).unwrap();
        project.write("page", &text[..last_table]).perfgate("inspect page").exits(2).says("cut short");
    }
    let wrapped =
        page("scale-details.txt").replace("(65536, 1, 1)x(256, 1, 1), Con", "(65536, 1, 1)x(256, 1, 1), Con\n");
    project.write("page", &wrapped).perfgate("inspect page").exits(2).says("wrapped");
    assert_eq!(inspected(project.write("page", &page("scale-summary.csv")), "page").1[0].1, 3);
}

const OPERATOR: &str = "Op Name,Op Type,Task Duration(us),Block Dim,\n加法算子,vector,1.500000,8,\n";

#[test]
fn encodings_and_gzip_change_nothing() {
    let utf16: Vec<_> = format!("\u{feff}{OPERATOR}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&utf16).unwrap();
    let (packed, gbk) = (packed.finish().unwrap(), encoding_rs::GBK.encode(OPERATOR).0.into_owned());
    let project = Project::empty();
    for bytes in [&format!("\u{feff}{OPERATOR}").into_bytes(), &utf16, &gbk, &packed] {
        assert_eq!(inspected(project.write("file", bytes), "file"), one("加法算子", 1, 1500.0));
    }
    project.write("file", &packed[..packed.len() - 9]).perfgate("inspect file").exits(2).says("cut short");
    project.write("file", "hello\n").perfgate("inspect file").exits(2).says("torch_npu").says("nvbench");
}

#[test]
fn a_short_chinese_name_is_the_same_in_utf8_and_gbk() {
    let event = |name| format!(r#"{{"ph": "X", "cat": "kernel", "name": "{name}", "ts": 0, "dur": 2}}"#);
    let project = Project::empty();
    for text in [
        "kernel,duration_us\n模,2\n加法,2\n".to_owned(),
        "| Total Time(ns) | Instances | Name |\n| 2000 | 1 | 模 |\n| 2000 | 1 | 加法 |\n".to_owned(),
        format!(r#"{{"traceEvents": [{}, {}]}}"#, event("模"), event("加法")),
    ] {
        for bytes in [text.as_bytes(), &encoding_rs::GBK.encode(&text).0] {
            let (_, kernels) = inspected(project.write("file", &bytes), "file");
            let mut names: Vec<_> = kernels.into_iter().map(|(name, ..)| name).collect();
            names.sort();
            assert_eq!(names, ["加法", "模"], "{text}");
        }
    }
}

#[test]
fn a_folder_counts_each_launch_once() {
    let project = Project::empty();
    let slice = "Op Name,Task Type,Task Duration(us)\nmm,AI_CORE,2.5\n";
    for name in ["0_20260101120000", "1_20260101120000", "0_20260102120000", "1_20260102120000"] {
        project.write(&format!("PROF_1/mindstudio_profiler_output/op_summary_slice_{name}.csv"), slice);
    }
    assert_eq!(inspected(&project, "PROF_1"), one("mm", 2, 2500.0));
    let statistics = "Name,Calls,TotalDurationNs,AverageNs\n";
    project
        .write("amd/results.csv", "KernelName,grd,BeginNs,EndNs\nadd.kd,64,100,600\n")
        .write("amd/results.stats.csv", &format!("{statistics}add.kd,1,500,500\n"))
        .write("amd/results.hip_stats.csv", &format!("{statistics}hipMemcpy,1,9,9\n"));
    assert_eq!(inspected(&project, "amd"), one("add", 1, 500.0));
}

#[test]
fn a_launch_that_lacks_its_main_file_is_refused() {
    let project = Project::empty();
    project
        .write("OPPROF_1/add/0/OpBasicInfo_20260101120000000.csv", OPERATOR)
        .write("OPPROF_1/add/1/PipeUtilization_20260101120000000.csv", "block_id,aiv_time(us),\n0,1.0,\n");
    project.perfgate("inspect OPPROF_1").exits(2).says("add/1/PipeUtilization").says("lacks its OpBasicInfo.csv");
}

/// A PyTorch trace of ten rounds. The consumer starts `lead_us` before its producer ends, and works for 9 us after that.
fn pytorch_trace(lead_us: f64, syncs: bool) -> String {
    let mut events = Vec::new();
    for round in 0..10 {
        let (ts, call) = (1000.0 + 100.0 * f64::from(round), 10 * round + 1);
        let kernel = |name, ts, dur, call| serde_json::json!({ "ph": "X", "cat": "kernel", "name": name, "ts": ts, "dur": dur, "args": { "device": 0, "stream": 7, "correlation": call } });
        events.extend([
            kernel("producer", ts, 20.5, call),
            kernel("consumer", ts + 20.5 - lead_us, 9.0 + lead_us, call + 1),
        ]);
        let name = if syncs { "cudaStreamSynchronize" } else { "cudaLaunchKernel" };
        events.push(serde_json::json!({ "ph": "X", "cat": "cuda_runtime", "name": name, "ts": ts, "dur": 5, "args": { "correlation": call + 2 } }));
        events.push(serde_json::json!({ "ph": "i", "name": "[memory]", "args": { "Device Id": 0, "Total Reserved": 1000 * round } }));
    }
    serde_json::json!({ "traceEvents": events }).to_string()
}

#[test]
fn a_pytorch_trace_gives_the_step_its_syncs_and_memory_and_an_early_start_is_no_work() {
    let project = Project::empty();
    project.write("base.json", &pytorch_trace(0.0, false)).write("head.json", &pytorch_trace(12.0, true));
    project.perfgate("compare --base base.json --head head.json").exits(0);
    let syncs = &project.row("step")["metrics"]["step.syncs"];
    assert_eq!([&syncs["base"], &syncs["head"], &project.row("step")["head"]], [0.0, 1.0, 100e3]);
    assert_eq!([&project.row("consumer")["head"], &project.row("memory")["head"]], [9e3, 9e3]);
}

#[test]
fn one_tick_of_a_trace_in_whole_microseconds_is_no_change() {
    let trace = |us: u32| format!(r#"[{{"ph": "X", "cat": "kernel", "name": "k", "ts": 100, "dur": {us}}}]"#);
    let project = Project::empty();
    project.write("2.json", &trace(2)).write("3.json", &trace(3)).write("4.json", &trace(4));
    project.perfgate("compare --base 2.json --head 3.json").exits(0);
    project.perfgate("compare --base 2.json --head 4.json").exits(1);
}

#[test]
fn launch_csvs_start_and_memory_read_alike_however_they_are_grouped_and_can_be_ruled() {
    let csv = |mark: &str| {
        let rows = (0..5).map(|round| format!("k;{round}{mark}000;500;4{mark}096;gemm\n"));
        "kernel;start_ns;duration_ns;device_memory_bytes;kind\n".to_owned() + &rows.collect::<String>()
    };
    let project = Project::replaying("");
    for mark in ["", " ", "\u{a0}", "."] {
        project.runs(&[csv(mark)]).perfgate("run").exits(4);
        assert_eq!([&project.row("step")["head"], &project.row("memory")["head"]], [1000.0, 4096.0], "{mark:?}");
    }
    project.settings("rule = [{ metric = \"device_memory_bytes\", max = 4000 }]");
    project.runs(&[csv("")]).perfgate("run").exits(1);
    project
        .runs(&[csv("").replace("4096", "-1")])
        .perfgate("run")
        .exits(3)
        .says("line 2: `-1` is not an amount of memory");
}
