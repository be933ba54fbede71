use std::collections::BTreeMap;

use proptest::prelude::*;

use super::work_tests::history_of;
use super::{AddedRuns, Status, analyse};
use crate::gate::{self, Options, Outcome};
use crate::kernel::{Kind, Pattern, RowKey};
use crate::metric;
use crate::model::history::History;
use crate::model::measurement::{Measurement, RunFacts};
use crate::model::series::Series;
use crate::policy::trend::TrendRules;
use crate::policy::{GateLevel, Group, Policy, Rule};

const KERNELS: [&str; 4] = ["a", "b", "c", "d"];
const NIGHTS_BEFORE: usize = 12;
const NIGHTS_AFTER: usize = 4;

fn pattern(text: &str) -> Pattern {
    text.parse().unwrap()
}

fn rule() -> impl Strategy<Value = Rule> {
    let kernel = prop::option::of(prop::sample::select(vec!["a", "b", "regex:[bc]", "pair", "total"]));
    (kernel, prop::option::of(Just(10.0)), any::<bool>()).prop_map(|(kernel, threshold, report_only)| Rule {
        kernel: kernel.map(pattern),
        metric: metric::DURATION.to_owned(),
        threshold,
        report_only,
        ..Rule::default()
    })
}

fn policy() -> impl Strategy<Value = Policy> {
    let settings = (any::<bool>(), any::<bool>(), prop::sample::select(vec![0.0, 0.1]));
    (prop::collection::vec(rule(), 0..4), settings).prop_map(|(rules, (has_group, gates_total, min_share))| {
        let group = Group { name: "pair".to_owned(), kernels: vec![pattern("a"), pattern("c")] };
        Policy {
            threshold: 0.02,
            confidence: 0.9,
            gate: if gates_total { GateLevel::Total } else { GateLevel::Kernels },
            min_share,
            groups: if has_group { vec![group] } else { Vec::new() },
            rules,
            ..Policy::default()
        }
    })
}

fn measurement(times: [f64; 4]) -> Measurement {
    let series = |(name, ns)| Series {
        key: RowKey::new(Kind::Kernel, name),
        launches: vec![1; 3],
        duration_ns: vec![Some(ns); 3],
        ..Series::default()
    };
    let series = KERNELS.into_iter().zip(times).map(series).collect();
    Measurement { runs: vec![RunFacts::default(); 3], series, ..Measurement::default() }
}

fn history(before: [f64; 4], after: [f64; 4]) -> History {
    history_of(&[vec![measurement(before); NIGHTS_BEFORE], vec![measurement(after); NIGHTS_AFTER]].concat())
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn the_gate_and_the_trend_agree_on_what_is_gated(policy in policy(), slowed in any::<[bool; 4]>()) {
        // Each slowdown doubles a kernel, and so is far from every threshold. The last kernel is a minor one.
        let before = [4e5, 3e5, 5e5, 1e3];
        let after = std::array::from_fn(|at| if slowed[at] { before[at] * 2.0 } else { before[at] });
        let judgement = gate::judge(Ok(&measurement(before)), &measurement(after), &policy, Options::default());
        let rules = TrendRules { step: 0.02, drift: 0.03, recent_nights: 7, acknowledged: Vec::new() };
        let analysis = analyse(history(before, after), AddedRuns::default(), &rules, |_| &policy);

        let fails_in_gate = |row: &gate::Row| row.is_gated() && row.verdict() == gate::Verdict::Regressed;
        let of_gate: BTreeMap<_, _> = judgement.rows.iter().map(|row| (&row.name, fails_in_gate(row))).collect();
        let mut of_trend = BTreeMap::new();
        for series in &analysis.series {
            of_trend.insert(&analysis.points_of(series).name, matches!(series.status(), Status::Worsened | Status::Explained));
        }
        prop_assert_eq!(of_gate, of_trend);
        prop_assert_eq!(judgement.outcomes().found == Outcome::Regression, analysis.verdict() == Outcome::Regression);
    }
}
