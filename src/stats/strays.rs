//! Launches that took far longer than the same launch did in other runs.
//!
//! Launches of one run are no yardstick for each other, since one name and one grid can cover several sizes.

use super::median;

/// On quiet H100s, a launch of over 5 us exceeded its usual time by at most 12%.
const RATIO: f64 = 1.5;
/// Launches of a microsecond jitter by more than the ratio.
const MIN_EXCESS_NS: f64 = 2000.0;
/// With more strays than this, the runs launch their sizes in different orders.
const SHUFFLED_SHARE: f64 = 0.2;
/// Up to this share of a kernel's launches are accidents. More are how the kernel behaves.
const RARE_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stray {
    pub run: usize,
    pub launch: usize,
    pub usual_ns: f64,
}

/// `runs` holds one kernel's durations, a list a run.
pub fn find(runs: &[Vec<f64>]) -> Vec<Stray> {
    let launches = runs.first().map_or(0, Vec::len);
    if runs.len() < 2 {
        return Vec::new();
    }
    if runs.iter().all(|run| run.len() == launches) {
        let strays = among_peers(runs, launches, |_, position| position);
        if strays.len() as f64 <= SHUFFLED_SHARE * (launches * runs.len()) as f64 {
            return strays;
        }
    }
    let longest_first: Vec<Vec<usize>> = runs
        .iter()
        .map(|run| {
            let mut order: Vec<_> = (0..run.len()).collect();
            order.sort_unstable_by(|&a, &b| run[b].total_cmp(&run[a]));
            order
        })
        .collect();
    let shared = runs.iter().map(Vec::len).filter(|&launches| launches > 0).min().unwrap_or(0);
    among_peers(runs, shared, |run, rank| longest_first[run].get(rank).copied().unwrap_or(usize::MAX))
}

fn among_peers(runs: &[Vec<f64>], places: usize, launch_at: impl Fn(usize, usize) -> usize) -> Vec<Stray> {
    let (mut strays, mut peers) = (Vec::new(), Vec::new());
    for place in 0..places {
        let durations = || (0..runs.len()).filter_map(|run| Some((run, *runs[run].get(launch_at(run, place))?)));
        peers.clear();
        peers.extend(durations().map(|(_, duration)| duration));
        let Some(usual_ns) = median(&mut peers) else { continue };
        let long = durations().filter(|(_, duration)| *duration > (usual_ns * RATIO).max(usual_ns + MIN_EXCESS_NS));
        strays.extend(long.map(|(run, _)| Stray { run, launch: launch_at(run, place), usual_ns }));
    }
    strays
}

/// Whether the strays are accidents: few, and absent from most runs. What recurs is the kernel's own time.
pub fn are_rare(strays: &[Stray], runs: &[Vec<f64>]) -> bool {
    let affected: std::collections::BTreeSet<_> = strays.iter().map(|stray| stray.run).collect();
    affected.len() * 2 < runs.len()
        && strays.len() as f64 <= RARE_SHARE * runs.iter().map(Vec::len).sum::<usize>() as f64
}

/// For a lone run: how many launches stand out by `excess_ns` from a crowd of like ones.
pub fn count_in_lone_run(durations: &[f64], excess_ns: f64) -> usize {
    let Some(usual) = median(&mut durations.to_vec()) else { return 0 };
    let long = durations.iter().filter(|&&duration| duration > (usual * 3.0).max(usual + excess_ns)).count();
    if long * 8 <= durations.len() { long } else { 0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_launch_is_a_stray_only_if_other_runs_lack_it() {
        let sizes: Vec<f64> = [10e3, 900e3].repeat(10);
        let mut runs = vec![sizes; 3];
        assert_eq!(find(&runs), []);
        runs[1][4] = 400e3;
        let strays = find(&runs);
        assert_eq!(strays, [Stray { run: 1, launch: 4, usual_ns: 10e3 }]);
        assert!(are_rare(&strays, &runs));
        runs[2][6] = 400e3;
        assert!(!are_rare(&find(&runs), &runs));
    }

    #[test]
    fn runs_of_different_lengths_are_compared_by_rank() {
        let runs = [vec![10e3; 20], [vec![10e3; 20], vec![3e6]].concat(), vec![10e3; 19], vec![]];
        assert_eq!(find(&runs), [Stray { run: 1, launch: 20, usual_ns: 10e3 }]);
    }

    #[test]
    fn a_lone_run_tells_a_rare_launch_from_a_second_size() {
        assert_eq!(count_in_lone_run(&[vec![10e3; 29], vec![2e6]].concat(), 300e3), 1);
        assert_eq!(count_in_lone_run(&[10e3, 10e3, 2e6].repeat(10), 300e3), 0);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn equal_runs_have_no_strays(run in prop::collection::vec(0.0..1e9, 0..40), count in 1_usize..6) {
            prop_assert_eq!(find(&vec![run; count]), []);
        }

        #[test]
        fn a_stray_is_a_launch_above_its_usual_time(runs in prop::collection::vec(prop::collection::vec(0.0..1e6, 0..8), 0..6)) {
            for stray in find(&runs) {
                prop_assert!(runs[stray.run][stray.launch] > stray.usual_ns * RATIO);
            }
        }
    }
}
