//! When to look at the runs so far.

/// The run counts at which a verdict is taken: doubling from `runs` up to `max_runs`.
///
/// The plan is fixed before the first run, so that the error rate can be divided among the looks.
pub fn plan(runs: usize, max_runs: usize) -> Vec<usize> {
    std::iter::successors(Some(runs.max(1)), |&done| (done < max_runs).then(|| done.saturating_mul(2).min(max_runs)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::plan;

    #[test]
    fn runs_double_up_to_the_limit() {
        assert_eq!(plan(5, 20), [5, 10, 20]);
        assert_eq!(plan(3, 7), [3, 6, 7]);
        assert_eq!(plan(5, 5), [5]);
        assert_eq!(plan(30, 20), [30]);
    }
}
