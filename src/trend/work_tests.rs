//! Properties of the series of the repeated work, on measurements that are made up.

use proptest::prelude::*;

use super::{AddedRuns, Analysis, Status, analyse};
use crate::kernel::{Kind, RowKey};
use crate::model::history::{History, KeyedReading, NamedKey, NightReadings, WorkloadHistory};
use crate::model::measurement::{Basis, Division, Measurement, RunFacts, Split};
use crate::model::series::{ConfigTimes, PerRound, Series};
use crate::policy::Policy;
use crate::policy::trend::TrendRules;
use crate::reduce::night;

pub fn history_of(measurements: &[Measurement]) -> History {
    let mut history = WorkloadHistory::default();
    for measurement in measurements {
        let mut readings = NightReadings::default();
        for (index, row) in night::rows(measurement).into_iter().enumerate() {
            let own = RowKey::new(row.kind, &row.identity);
            let key = history.keys.iter().position(|known| known.key == own).unwrap_or(history.keys.len());
            if key == history.keys.len() {
                history.keys.push(NamedKey { key: own, name: row.name });
            }
            readings.rows.push(KeyedReading { key, reading: row.reading });
            readings.successions.extend(row.follows.iter().map(|&before| (before as u32, index as u32)));
        }
        history.nights.push(night::night(measurement));
        history.rows.push(readings);
    }
    History { workloads: vec![history], ..History::default() }
}

fn analysed(measurements: &[Measurement]) -> Analysis {
    let rules = TrendRules { step: 0.02, drift: 0.03, recent_nights: 14, acknowledged: Vec::new() };
    let policy = Policy { threshold: 0.02, ..Policy::default() };
    analyse(history_of(measurements), AddedRuns::default(), &rules, |_| &policy)
}

/// The night and the change of each finding that is not small.
fn findings(analysis: &Analysis) -> Vec<(usize, f64)> {
    let all = analysis.series.iter().flat_map(|series| &series.findings);
    all.filter(|finding| finding.status != Status::Small).map(|finding| (finding.index, finding.change)).collect()
}

/// Two runs of a loop, with a launch of each kernel in a round. A kernel is a name, a grid and a time.
fn looping(kernels: &[(String, u32, f64)], rounds: [u64; 2]) -> Measurement {
    let all_ns: f64 = kernels.iter().map(|(.., ns)| ns).sum();
    let mut series = Vec::new();
    for (at, (name, blocks, ns)) in kernels.iter().enumerate() {
        series.push(Series {
            key: RowKey::new(Kind::Kernel, name),
            launches: rounds.to_vec(),
            duration_ns: vec![Some(*ns); 2],
            configs: vec![ConfigTimes { grid: Some([*blocks, 1, 1]), ..ConfigTimes::default() }],
            per_round: Some(PerRound { launches: vec![1.0; 2], duration_ns: Vec::new(), share: ns / all_ns }),
            follows: Some(vec![RowKey::new(Kind::Kernel, &kernels[(at + kernels.len() - 1) % kernels.len()].0)]),
            ..Series::default()
        });
    }
    let division = Division { basis: Basis::Loops, ..Division::default() };
    let split = Some(Split { division, tick_ns: None, whole_run: series.clone() });
    Measurement { runs: vec![RunFacts::default(); 2], series, split, ..Measurement::default() }
}

/// One kernel, whose whole run takes `whole_ns` a launch.
fn with_setup(work_ns: f64, whole_ns: f64, is_of_format_1: bool) -> Measurement {
    let [mut work, whole] = [work_ns, whole_ns].map(|ns| looping(&[("k".to_owned(), 1, ns)], [10; 2]));
    if is_of_format_1 {
        return Measurement { split: None, ..whole };
    }
    work.split = whole.split;
    work
}

fn noise(nights: usize) -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec(-1.0..1.0, nights)
}

#[test]
fn a_small_kernel_must_step_clear_of_its_noise() {
    let findings_after = |size: f64| {
        let night = |at: usize| {
            let small_ns = 1e4 * [1.0, 1.015, 0.985][at % 3] * if at < 20 { 1.0 } else { 1.0 + size };
            looping(&[("large".to_owned(), 1, 3e6), ("small".to_owned(), 2, small_ns)], [10; 2])
        };
        findings(&analysed(&Vec::from_iter((0..30).map(night)))).len()
    };
    assert_eq!((findings_after(0.09), findings_after(0.3)), (0, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]
    #[test]
    fn the_upgrade_is_no_change_however_noisy_set_up_is(
        (of_work, of_setup) in (noise(50), noise(50)), upgrade in 5_usize..50, setup in 0.0..4.0, spread in 0.0..0.1,
    ) {
        let night = |at: usize| {
            let work_ns = 1e5 * (1.0 + 0.003 * of_work[at]);
            with_setup(work_ns, work_ns + 1e5 * setup * (1.0 + spread * of_setup[at]), at < upgrade)
        };
        prop_assert_eq!(findings(&analysed(&Vec::from_iter((0..50).map(night)))), []);
    }

    #[test]
    fn a_slowdown_on_the_night_of_the_upgrade_shows(noise in noise(30), upgrade in 8_usize..27, size in 0.05..1.0_f64, setup in 1.0..4.0) {
        let night = |at: usize| {
            let work_ns = 1e5 * (1.0 + 0.003 * noise[at]) * if at < upgrade { 1.0 } else { 1.0 + size };
            with_setup(work_ns, work_ns * setup, at < upgrade)
        };
        let found = findings(&analysed(&Vec::from_iter((0..30).map(night))));
        prop_assert!(found.len() == 2 && found.iter().all(|&(at, change)| at == upgrade && (change - size).abs() < 0.02), "{found:?}");
    }

    #[test]
    fn neither_numbers_nor_timed_rounds_nor_fusing_move_a_series(
        stints in prop::collection::vec((1_usize..8, 0_usize..3, 10_u64..100, any::<bool>()), 2..7),
    ) {
        let mut nights = Vec::new();
        for (length, first, rounds, is_fused) in stints {
            let mut kernels: Vec<_> = (1..4).map(|at| (format!("poi_{}", first + at), at as u32, at as f64 * 1e4)).collect();
            let tail: &[_] = if is_fused { &[("fused", 7e4)] } else { &[("bias", 3e4), ("relu", 4e4)] };
            kernels.extend(tail.iter().map(|(name, ns)| (name.to_string(), 9, *ns)));
            nights.extend(vec![looping(&kernels, [rounds, rounds + 2]); length]);
        }
        let analysis = analysed(&nights);
        prop_assert_eq!(findings(&analysis), []);
        for series in analysis.series.iter().map(|series| analysis.points_of(series)) {
            let is_level = series.points.iter().all(|point| (point.value / series.points[0].value - 1.0).abs() < 1e-4);
            prop_assert!(is_level, "{series:?}");
            prop_assert!(!series.name.starts_with("poi") || series.points.len() == nights.len());
        }
    }
}
