use proptest::prelude::*;

use super::decision::{Bar, Difference};
use super::*;
use crate::model::policy::Better;

const BAR: Bar = Bar { threshold: 0.02, floor: 100.0 };

fn verdict(base: &[f64], head: &[f64], better: Better) -> Verdict {
    Difference::new(base, head, 0.9, better).unwrap().verdict(BAR).0
}

#[test]
fn verdicts_follow_threshold_floor_and_interval() {
    let steady = [10_000.0, 10_010.0, 9_990.0];
    for (base, head, expected) in [
        (steady, [10_300.0, 10_310.0, 10_290.0], Verdict::Regressed),
        (steady, [10_100.0, 10_110.0, 10_090.0], Verdict::Unchanged),
        (steady, [9_500.0, 9_510.0, 9_490.0], Verdict::Improved),
        (steady, [9_900.0, 10_300.0, 10_700.0], Verdict::Inconclusive),
        (steady, [8_000.0, 10_000.0, 12_000.0], Verdict::Inconclusive),
        ([10_000.0; 3], [10_000.0; 3], Verdict::Unchanged),
        ([10_000.0; 3], [10_200.0; 3], Verdict::Unchanged),
        ([10_000.0; 3], [10_201.0; 3], Verdict::Regressed),
        // Two ticks of the timer are 6% of this kernel.
        ([1_024.0; 3], [1_088.0; 3], Verdict::Unchanged),
        ([0.0; 3], [500.0; 3], Verdict::Regressed),
    ] {
        assert_eq!(verdict(&base, &head, Better::Lower), expected, "{base:?} to {head:?}");
    }
    assert_eq!(verdict(&steady, &[9_500.0; 3], Better::Higher), Verdict::Regressed);
}

#[test]
fn another_card_widens_the_interval() {
    let difference = Difference { base: 100.0, head: 104.0, interval: Some([1.0, 7.0]), better: Better::Lower };
    assert_eq!(difference.widened(0.04).interval, Some([-1.0, 9.0]));
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn a_side_never_differs_from_itself(runs in prop::collection::vec(0.0..1e9, 1..10)) {
        prop_assert!(matches!(verdict(&runs, &runs, Better::Lower), Verdict::Unchanged | Verdict::Inconclusive));
    }

    #[test]
    fn a_regression_stays_one_when_it_grows(
        base in prop::collection::vec(9e3..11e3, 1..8), head in prop::collection::vec(9e3..13e3, 1..8), added in 0.0..1e4,
    ) {
        let slower: Vec<_> = head.iter().map(|time| time + added).collect();
        if verdict(&base, &head, Better::Lower) == Verdict::Regressed {
            prop_assert_eq!(verdict(&base, &slower, Better::Lower), Verdict::Regressed);
        }
    }
}
