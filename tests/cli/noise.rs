//! Added runs, outliers, launch configurations, other cards and calibration.

use crate::project::{Project, launches, on_card};

fn of(times: &[u64]) -> Vec<String> {
    times.iter().map(|&ns| launches(&[("k", ns)])).collect()
}

#[test]
fn runs_are_added_only_to_confirm_or_to_settle() {
    let project = Project::recorded("", &[("k", 10_000)]);
    project.kernels(&[("k", 10_000)]).perfgate("run").exits(0);
    assert_eq!(project.started(), 5);
    project.kernels(&[("k", 11_000)]).perfgate("run").exits(1).says("confirming a regression");
    assert_eq!(project.started(), 10);
    project.runs(&of(&[10_000, 11_000, 9500, 10_900, 10_000])).perfgate("run").exits(0).says("the verdict is open");
    assert_eq!(project.started(), 10);
    project.kernels(&[("k", 11_000)]).perfgate("run --max-runs 5").exits(1);
    assert_eq!(project.started(), 5);
}

#[test]
fn a_slowdown_that_the_added_runs_lack_is_no_regression() {
    let project = Project::recorded("", &[("k", 10_000)]);
    project.runs(&of(&[10_600, 10_600, 10_600, 10_600, 10_600, 10_000])).perfgate("run").exits(0);
    assert_eq!(project.started(), 20);
    project.perfgate("run --max-runs 10").exits(4).says("the added runs did not confirm it");
}

#[test]
fn the_error_rate_is_divided_among_kernels_and_looks() {
    let project = Project::recorded("", &[("a", 10_000), ("b", 10_000), ("c", 10_000)]);
    project.perfgate("run").exits(0);
    let level = project.report()["workloads"][0]["confidence"].as_f64().unwrap();
    assert!((level - (1.0 - 0.1 / (4.0 * 3.0))).abs() < 1e-12);
}

#[test]
fn the_time_budget_bounds_the_added_runs() {
    let project = Project::recorded("time_budget = \"0s\"", &[("k", 10_000)]);
    project.kernels(&[("k", 11_000)]).perfgate("run").exits(1).says("`time_budget` left no time");
    assert_eq!(project.started(), 5);
}

#[test]
fn slow_first_launches_and_rare_outliers_do_not_count() {
    let project = Project::recorded("", &[("k", 10_000)]);
    let mut runs = vec![launches(&[("k", 10_000)]).replacen("10000", "80000", 1); 5];
    runs[2] = runs[2].replacen("10000", "2000000", 1);
    project.runs(&runs).perfgate("run").exits(0).says("1 outlier launch");
    assert_eq!(project.row("k")["change"], 0.0);
}

#[test]
fn a_slowdown_of_one_size_counts() {
    let sizes = |small: u64| [format!("kernel,duration_ns,grid\n{}", format!("k,{small},8\nk,900000,512\n").repeat(6))];
    let project = Project::replaying("");
    project.runs(&sizes(10_000)).perfgate("record").exits(0);
    project.runs(&sizes(10_500)).perfgate("run").exits(0);
    project.runs(&sizes(15_000)).perfgate("run").exits(1).says("k (grid 8x1x1)");
}

#[test]
fn another_card_gets_a_stated_margin() {
    let project = Project::recorded("", &[("k", 100_000)]);
    project.runs(&[on_card("card-2", &[("k", 103_000)])]).perfgate("run").exits(0);
    assert!(project.summary().contains("another card of this model, so each threshold has a margin of 1.5%"));
    project.runs(&[on_card("card-2", &[("k", 104_000)])]).perfgate("run").exits(1);
    project.kernels(&[("k", 103_000)]).perfgate("run").exits(1);
}

#[test]
fn pooled_cards_set_the_margin_and_accept_keeps_it() {
    let project = Project::recorded("", &[("wide", 100_000), ("tight", 100_000)]);
    let on = |card, wide, tight| project.runs(&[on_card(card, &[("wide", wide), ("tight", tight)])]);
    on("card-2", 106_000, 100_000).perfgate("record --append").exits(0).says("10 runs on 2 cards");
    on("card-3", 150_000, 100_000).perfgate("record --append").exits(4).says("more than cards differ");

    on("card-3", 108_000, 100_000).perfgate("run").exits(0).says("spread over 2 cards");
    on("card-3", 103_000, 103_000).perfgate("run").exits(1);
    assert_eq!(project.regressed(), ["tight"]);
    // A card that the baseline knows is compared with itself.
    on("card-1", 103_000, 100_000).perfgate("run").exits(1);

    for _ in 0..2 {
        on("card-1", 200_000, 100_000).perfgate("run");
        project.perfgate("accept").exits(0);
    }
    on("card-2", 212_000, 100_000).perfgate("run").exits(0);
    on("card-2", 220_000, 100_000).perfgate("run").exits(1);
}

#[test]
fn calibrate_gives_rates_and_settings_that_work_when_pasted() {
    let names: Vec<_> = (0..18).map(|index| format!("steady_{index}")).collect();
    let run = |index: u64| {
        let steady = names.iter().map(|name| (name.as_str(), 100_000 + index % 3));
        launches(&steady.chain([("drifting", 10_000 + 40 * index)]).collect::<Vec<_>>())
    };
    let project = Project::replaying("");
    project.runs(&(0..20).map(run).collect::<Vec<_>>());
    project.perfgate("calibrate --samples 6").exits(2).says("at least 10");
    let done = project.perfgate("calibrate");
    done.exits(0).says("20 unchanged runs").says("threshold = \"1%\"").says("kernel = \"drifting\"");
    assert!(!done.stdout.contains("false alarms: 0 of 132"));
    project.settings(&done.stdout[done.stdout.find("# The tightest").unwrap()..]);
    project.perfgate("calibrate").exits(0).says("false alarms: 0 of 132").says("inconclusive: 0 of 132");
}

/// A launch CSV of one kernel, from each launch's duration and grid.
fn sized(launches: impl IntoIterator<Item = (u64, u32)>) -> String {
    "kernel,duration_ns,grid\n".to_owned()
        + &launches.into_iter().map(|(ns, grid)| format!("k,{ns},{grid}\n")).collect::<String>()
}

#[test]
fn long_launches_that_recur_are_not_outliers() {
    let runs = |long: u64, grid: u32| -> Vec<_> {
        (0..10)
            .map(|run| sized((0..100).map(|launch| if launch == 7 * run + 3 { (long, grid) } else { (10_000, 1) })))
            .collect()
    };
    let project = Project::replaying("");
    project.runs(&runs(10_000, 1)).perfgate("record").exits(0);
    project.runs(&runs(280_000, 1)).perfgate("run").exits(1);
    // A rare large size at a varying place is no sign of another process.
    project.runs(&runs(900_000, 64)).perfgate("record").exits(0);
    project.runs(&runs(1_200_000, 64)).perfgate("run").exits(1);
}

#[test]
fn warm_up_keeps_the_only_launch_of_a_size() {
    let project = Project::replaying("");
    project.runs(&[sized([(1_000_000, 4096), (5000, 1)])]).perfgate("record").exits(0);
    project.runs(&[sized([(9_000_000, 4096), (5000, 1)])]).perfgate("run").exits(1);
}

#[test]
fn dropping_cheap_launches_is_no_regression() {
    let project = Project::replaying("");
    project.runs(&[sized([(5000, 1), (100_000, 999)].repeat(10))]).perfgate("record").exits(0);
    project.runs(&[sized([(100_000, 999); 10])]).perfgate("run").exits(0).says("launches went from 20 to 10");
    assert!(project.row("k")["findings"][0]["reason"].as_str().unwrap().contains("their mix changed"));
    project.runs(&[sized([(103_000, 999); 10])]).perfgate("run").exits(1);
}

#[test]
fn the_floor_excuses_tiny_kernels_in_the_total_and_nothing_else() {
    let run = |tiny: u64, large: u64| {
        [format!(
            "kernel,duration_ns\n{}{}",
            format!("tiny,{tiny}\n").repeat(1000),
            format!("gemm,{large}\n").repeat(2)
        )]
    };
    let project = Project::replaying("gate = \"total\"");
    project.runs(&run(1000, 500_000)).perfgate("record").exits(0);
    project.runs(&run(1090, 502_000)).perfgate("run").exits(0);
    project.runs(&run(1000, 545_000)).perfgate("run").exits(1);
}

#[test]
fn a_noisy_baseline_is_named_as_the_cause() {
    let project = Project::replaying("");
    project
        .runs(&of(&[10_000, 12_000, 8500, 11_000, 9000]))
        .perfgate("record")
        .exits(0)
        .says("vary too much for a verdict");
    project.kernels(&[("k", 10_100)]).perfgate("run").exits(4).says("record it with more `--runs`");
}

#[test]
fn the_stalls_of_an_excluded_kernel_disturb_nothing() {
    let run = |stalled: Option<usize>| {
        let jittery =
            (0..10).map(|launch| format!("jittery,{}\n", if Some(launch) == stalled { 2_500_000 } else { 5000 }));
        format!("kernel,duration_ns\n{}{}", "steady,5000\n".repeat(10), jittery.collect::<String>())
    };
    let runs = [Some(3), None, Some(7), None, None].map(run);
    let project = Project::replaying("");
    project.runs(&runs).perfgate("record").exits(4).says("device disturbed");
    project.perfgate("compare --base runs/2.csv runs/4.csv --head runs").exits(4).says("device disturbed");
    project.perfgate("compare --base runs/2.csv runs/4.csv --head runs --exclude jittery").exits(0);
    project.settings("exclude = [\"jittery\"]");
    project.perfgate("record").exits(0);
    project.perfgate("run").exits(0);
}

/// Two hundred launches of `k`, of which these take `ns`.
fn with_long_launches(long: &[usize], ns: u64) -> String {
    let rows = (0..200).map(|launch| format!("k,{}\n", if long.contains(&launch) { ns } else { 10_000 }));
    "kernel,duration_ns\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn outliers_that_amount_to_a_new_tail_are_not_removed_in_silence() {
    let project = Project::replaying("max_runs = 5");
    let runs =
        |first: &[usize], second: &[usize]| [first, &[], second, &[], &[]].map(|long| with_long_launches(long, 90_000));
    project.runs(&runs(&[], &[])).perfgate("record").exits(0);
    project.runs(&runs(&[7], &[90])).perfgate("run").exits(0);
    let tail = runs(&[7, 30, 55, 140], &[20, 90, 111]);
    project.runs(&tail).perfgate("run").exits(4).says("a few launches take far longer");
    project.perfgate("record").exits(0);
    project.perfgate("run").exits(0);
}

#[test]
fn a_single_busy_run_does_not_become_a_baseline() {
    let project = Project::recorded("", &[("k", 10_000)]);
    let before = project.read("baseline/command-gpu/w.json");
    let busy = format!("{}k,2500000,GPU,card-1\n", launches(&[("k", 10_000)]));
    project.runs(&[busy]).perfgate("record --runs 1").exits(4).says("device disturbed");
    project.perfgate("run --runs 1 --max-runs 1");
    project.perfgate("accept").exits(4);
    assert_eq!(project.read("baseline/command-gpu/w.json"), before);
}

#[test]
fn a_disturbance_does_not_turn_a_certain_regression_into_a_warning() {
    let project = Project::recorded("on_inconclusive = \"warn\"", &[("a", 50_000), ("b", 50_000), ("c", 50_000)]);
    let runs = |a_ns: u64| {
        let calm = launches(&[("a", a_ns), ("b", 50_000), ("c", 50_000)]);
        let (start, last) = calm.rsplit_once("\"c\",50000").unwrap();
        let stalled = format!("{start}c,2500000{last}");
        [stalled.clone(), calm.clone(), stalled, calm]
    };
    project.runs(&runs(60_000)).perfgate("run").exits(0).says("device disturbed");
    project.runs(&runs(100_000)).perfgate("run").exits(1);
    assert_eq!(project.regressed(), ["a"]);
}

#[test]
fn the_slowest_device_decides() {
    let cards = |slow_ns: u64| {
        let rows =
            (0..8).map(|card| format!("k,{},card-{card}\n", if card == 3 { slow_ns } else { 100_000 }).repeat(10));
        ["kernel,duration_ns,device_uuid\n".to_owned() + &rows.collect::<String>()]
    };
    let project = Project::replaying("");
    project.runs(&cards(100_000)).perfgate("record").exits(0);
    project.runs(&cards(110_000)).perfgate("run").exits(1);
    assert!((project.row("total")["change"].as_f64().unwrap() - 0.1).abs() < 1e-9);
}

#[test]
fn a_kernel_beside_another_stream_is_left_to_the_total_while_it_is_noisy() {
    let run = |side_ns: u64, side_start_ns: u64| {
        let round = |at: u64| format!("main,{at},900000,1\nside,{},{side_ns},2\n", at + side_start_ns);
        "kernel,start_ns,duration_ns,stream\n".to_owned()
            + &(0..20).map(|step| round(step * 1_000_000)).collect::<String>()
    };
    for (side_start_ns, code) in [(1000, 0), (950_000, 4)] {
        let project = Project::replaying("runs = 3\nmax_runs = 3");
        project.runs(&[run(20_000, side_start_ns)]).perfgate("record").exits(0);
        project.runs(&[20_000, 28_000, 19_000].map(|ns| run(ns, side_start_ns))).perfgate("run").exits(code);
    }
}
