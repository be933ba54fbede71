//! A warm-up: first launches that are slower than the steady ones, while clocks rise and caches fill.

use super::summary::quantile;

/// With fewer launches, a few slow ones may come first by chance.
const MIN_LAUNCHES: usize = 20;
/// A launch is cold if it exceeds nearly all steady ones by this ratio.
const STEADY_QUANTILE: f64 = 0.95;
const MIN_RATIO: f64 = 1.03;
/// A launch that takes longer than this is a larger problem, and no cold one.
const MAX_RATIO: f64 = 2.0;

/// How many of the first `durations` are a warm-up. The second half is taken as steady.
pub fn length(durations: &[f64]) -> usize {
    let (first, steady) = durations.split_at(durations.len() / 2);
    // Most kernels have none, which one comparison shows.
    if durations.len() < MIN_LAUNCHES || steady.iter().all(|&duration| first[0] <= duration * MIN_RATIO) {
        return 0;
    }
    let usual = quantile(&mut steady.to_vec(), STEADY_QUANTILE).unwrap_or(0.0);
    let is_cold = |&&duration: &&f64| duration > usual * MIN_RATIO && duration <= usual * MAX_RATIO;
    let cold = first.iter().take_while(is_cold).count();
    if cold < first.len() { cold } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_and_mild_slow_start_is_a_warm_up() {
        let after = |first: Vec<f64>| length(&[first, vec![100.0; 20]].concat());
        assert_eq!(after(vec![130.0; 12]), 12);
        assert_eq!(after(vec![102.0; 12]), 0);
        assert_eq!(after(vec![900.0; 3]), 0);
        assert_eq!(after(vec![130.0; 20]), 0);
        assert_eq!(length(&[130.0, 100.0].repeat(10)), 0);
    }
}
