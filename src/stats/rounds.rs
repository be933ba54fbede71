//! The rounds of sampling, after each of which a verdict is taken.

/// The run counts at which a verdict is taken: doubling from `runs` up to `max_runs`.
///
/// The plan is fixed before the first run, so that the error rate can be divided among the rounds.
pub fn plan(runs: usize, max_runs: usize) -> Vec<usize> {
    let mut done = runs.max(1);
    let mut counts = vec![done];
    while done < max_runs {
        done = done.saturating_mul(2).min(max_runs);
        counts.push(done);
    }
    counts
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
