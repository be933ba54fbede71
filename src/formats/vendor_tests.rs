//! The layouts of Ascend's, Moore Threads' and AMD's tools and of the harnesses. All hold `a` at 1.5 us and `b` at 2.25.

use proptest::prelude::*;

use super::smi;
use super::tests::{durations, error, read_text};

const BASIC_INFO: &str = "Op Name,Op Type,Task Duration(us),Block Dim,Current Freq,Rated \
                          Freq,\na,vector,1.500000,8,1800,1800,\nb,mix,2.250000,8,1800,1800,\n";
const KERNEL_DETAILS: &str = "Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block \
                              Num\na,A,AI_CORE,1700000000000000.125\t,1.500,0.5,8\nb,B,AI_CORE,1700000000000009.125\t,\
                              2.250,0,8\n";
const ROCPROF: &str = "Index,KernelName,grd,wgr,BeginNs,EndNs,DurationNs\n0,a.kd,512,64,1000,2500,1500\n1,b [clone \
                       .kd],512,64,5000,7250,2250\n";
const ROCPROF_V3: &str = "Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X\nb,9007199254750001,9007199254752251,\
                          64\na,9007199254740993,9007199254742493,64\n";
const MSYS: &str = "** MUSA GPU Kernel Summary (musa_gpu_kern_sum):\n+---+---+\n| Time(%) | Total Time(ns) | \
                    Instances | Avg(ns) | Name |\n+---+---+\n| 40.0 | 1,500 | 1 | 1,500 | a |\n| 60.0 | 2,250 | 1 | \
                    2,250 | b |\n+---+---+\n";
const NSYS_COLUMNS: &str = " Time (%)  Total Time (ns)  Instances  Name\n --------  ---------------  ---------  \
                            ----\n\x20    40.0            1,500          1  a\n     60.0            2,250          1  \
                            b\n\nDone\n";
const MCU_CSV: &str = "GPU ID,Kernel ID,Kernel Name,Metric Name,Metric Unit,Metric \
                       Value\n0,1,a,gpu_time_duration.max,ns,\"1,500.000000\"\n1,1,b,gpu__time_duration.max,ns,2250.\
                       000000\n";
const PYTORCH: &str = r#"{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::add", "ts": 0, "dur": 99},
    {"ph": "X", "cat": "kernel", "name": "a", "ts": 1, "dur": 1.5}, {"ph": "X", "cat": "Kernel", "name": "b", "ts": "5", "dur": 2.25}]}"#;
const GOOGLE: &str = r#"{"context": {}, "benchmarks": [{"name": "a", "real_time": 1.5, "time_unit": "us"},
    {"name": "a_mean", "run_type": "aggregate", "real_time": 9, "time_unit": "us"}, {"name": "c", "error_occurred": true},
    {"name": "b", "real_time": 2250, "time_unit": "ns", "rate": NaN}]}"#;
const NVBENCH: &str = r#"{"benchmarks": [
    {"name": "a", "states": [{"name": "Device=0", "summaries": [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "1.5e-06"}]}]}]},
    {"name": "b", "states": [{"name": "Device=0", "summaries": [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": 2.25e-06}]}]}]}]}"#;

const TABLES: [&str; 7] = [BASIC_INFO, KERNEL_DETAILS, ROCPROF, ROCPROF_V3, MSYS, NSYS_COLUMNS, MCU_CSV];

#[track_caller]
fn assert_usual(text: &str) {
    let mut found: Vec<_> = durations(text).into_iter().map(|(name, ns)| (name, ns.round())).collect();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(found, [("a".to_owned(), 1500.0), ("b".to_owned(), 2250.0)], "{text}");
}

#[test]
fn each_layout_gives_the_same_times_however_its_lines_end() {
    for text in TABLES.into_iter().chain([PYTORCH, GOOGLE, NVBENCH]) {
        ["\n", "\r\n", "\r\r\n", "\n\n"].into_iter().for_each(|end| assert_usual(&text.replace('\n', end)));
    }
    TABLES.into_iter().for_each(|text| assert_usual(&format!("Results of Monday\n\n{text}")));
}

#[test]
fn what_spreadsheets_and_pandas_do_changes_no_time() {
    let with_commas = KERNEL_DETAILS.replace(',', ";").replace("1.500;0.5", "1,500;0,5").replace("2.250", "2,250");
    assert_usual(&with_commas);
    assert_usual(&BASIC_INFO.to_uppercase().replace("A,VECTOR", "a,VECTOR").replace("B,MIX", "b,MIX"));
    assert_usual(&format!("{BASIC_INFO}Total,,3.75,16,,,\n"));
    assert_usual("Kernel_Name,Start_Timestamp,End_Timestamp\na,10000.0,11500.0\nb,\"20,000\",\"22,250\"\n");
    assert!(error(&ROCPROF_V3.replace("9007199254750001", "9.0072E+15")).contains("A spreadsheet rounds them"));
}

#[test]
fn the_hosts_calls_are_no_kernels() {
    let kernels = "Time (%),Total Time (ns),Instances,Name\n40.0,1500,1,a\n60.0,2250,1,b\n";
    assert_usual(&format!(
        "Time (%),Total Time (ns),Instances,Source,Name\n100.0,9,1,MPI_EVENTS,MPI_Send\n\n{kernels}"
    ));
    assert_usual(
        "Total Time \
         (ns),Instances,Category,Operation\n9,1,CUDA_API,cudaMalloc\n1500,1,CUDA_KERNEL,a\n2250,1,CUDA_KERNEL,b\n",
    );
    assert_usual("Name,Calls,TotalDurationNs,AverageNs\nhipMemcpy,1,9,9\na.kd,1,1500,1500\nb.kd,1,2250,2250\n");
}

#[test]
fn a_file_that_was_cut_short_is_refused() {
    let without = |text: &str, bytes: usize| text[..text.len() - bytes].to_owned();
    for text in [
        without(BASIC_INFO, 4),
        without(KERNEL_DETAILS, 7) + "\n",
        without(ROCPROF, 3),
        without(MSYS, 10),
        without(PYTORCH, 2),
        "core0.veccore0  2.22  1.79\ncore1.veccore0  9.5".to_owned(),
    ] {
        assert!(error(&text).contains("cut short"), "{text}: {}", error(&text));
    }
}

#[test]
fn launches_with_one_id_stay_apart_or_are_refused() {
    let page = "ID,Process ID,Kernel Name,Metric Name,Metric Unit,Metric \
                Value\n0,7,a,Duration,ns,1500\n0,8,b,Duration,ns,2250\n";
    assert_usual(page);
    assert!(error(&page.replace("0,8,", "0,7,")).contains("two values of `Duration`"));
}

#[test]
fn each_tuning_and_each_problem_has_a_best_time_of_its_own() {
    let header = "case_id,task_duration(us),operation,description,m,n,k,group_count\n";
    let text = format!(
        "{header}1,9.5,G,x,1,2,3,8\n2,1.5,G,y,1,2,3,8\n1,20.5,G,x,1,2,3,64\n{header}1,2.5,G,x,1,2,3,8\n[INFO ] Saved"
    );
    assert_eq!(durations(&text).into_iter().map(|(_, ns)| ns).collect::<Vec<_>>(), [1500.0, 20_500.0, 2500.0]);
    assert_eq!(read_text(&text).unwrap().len(), 2);
}

#[test]
fn limits_refuse_what_no_profiler_writes() {
    assert!(error(&format!("{{\"traceEvents\": [{{\"args\": {}", "[".repeat(1000))).contains("100"));
    assert!(error(&"x".repeat(17 << 20)).contains("longer than 16 MiB"));
    assert!(error("Total Time (ns),Instances,Name\n9,99999999999,a\n").contains("more than 20000000 launches"));
}

#[test]
fn a_card_with_two_chips_has_two_devices() {
    let census = smi::ascend(
        "| npu-smi 23.0  Version: 23.0 |\n| 2  310P3 | OK | NA  51  0 / 0 |\n| 0  4 | 0000:01:00.0 | 0  9 / 99 \
             |\n| 2  310P3 | OK | NA  55  0 / 0 |\n| 1  5 | 0000:01:00.1 | 35  9 / 99 |\n",
    );
    let cards: Vec<_> = census.cards.iter().map(|card| (card.number, card.busy_percent, card.temperature_c)).collect();
    assert_eq!((cards, &census.cards[0].processes), (vec![(4, 0, Some(51)), (5, 35, Some(55))], &None));
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn a_cut_file_never_gives_another_time(which in 0_usize..9, at in 0_usize..1000) {
        // Unquoted, mcu's last number could be whole at any length.
        let text = [&TABLES[..6], &[PYTORCH, GOOGLE, NVBENCH]].concat()[which];
        for run in read_text(&text[..at % text.len()]).unwrap_or_default() {
            let mut launches = run.traces.iter().flat_map(|trace| &trace.launches);
            prop_assert!(launches.all(|launch| [1500.0, 2250.0].contains(&launch.duration_ns.round())));
        }
    }

    #[test]
    fn damage_gives_real_times_or_an_error(which in 0_usize..10, at in 0_usize..1000, cut in 0_usize..20, junk in "[\",;|\n\r 0-9.e{}é-]{0,5}") {
        let mut text = [&TABLES[..], &[PYTORCH, GOOGLE, NVBENCH]].concat()[which].to_owned();
        let at = at % text.len();
        text.replace_range(at..text.len().min(at + cut), &junk);
        for run in read_text(&text).unwrap_or_default() {
            prop_assert!(run.traces.iter().flat_map(|trace| &trace.launches).all(|launch| launch.duration_ns >= 0.0));
        }
    }

    #[test]
    fn a_census_has_no_more_cards_than_lines(text in "([|0-9%C a]{0,14}\n){0,8}") {
        for census in [smi::ascend(&text), smi::moore_threads(&text)] {
            prop_assert!(census.cards.len() <= text.lines().count());
        }
    }
}
