//! Summaries of a sample.

pub fn mean(values: &[f64]) -> Option<f64> {
    // Summing differences from the first value makes the mean of equal values exact.
    let first = *values.first()?;
    Some(first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64)
}

/// The sample variance needs at least two values.
pub fn variance(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let mean = mean(values)?;
    Some(values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

/// The standard deviation as a fraction of the mean.
pub fn relative_spread(values: &[f64]) -> Option<f64> {
    Some(variance(values)?.sqrt() / mean(values).filter(|mean| *mean != 0.0)?.abs())
}

/// The least value that `share` of the values do not exceed. This reorders them.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    let rank = ((values.len() as f64 * share).ceil() as usize).saturating_sub(1).min(last);
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// This takes the lower of two middle values, since what disturbs a timing makes it longer.
pub fn median(values: &mut [f64]) -> Option<f64> {
    quantile(values, 0.5)
}

/// How far apart the middle halves of two samples lie, as `head - base`. It takes two values a side.
///
/// Unlike an interval of means, it is not widened by one run with a cold cache or a stalled host.
pub fn quartile_interval(base: &[f64], head: &[f64]) -> Option<[f64; 2]> {
    let middle = |values: &[f64]| {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        // Of three runs, the slowest may be the cold one.
        let (low, high) = (sorted.len() / 4, sorted.len().checked_sub(1 + (sorted.len() + 1) / 4)?);
        if sorted.len() < 2 { None } else { Some((sorted[low], sorted[high])) }
    };
    let (base, head) = (middle(base)?, middle(head)?);
    Some([head.0 - base.1, head.1 - base.0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_of_few_values() {
        assert_eq!(mean(&[]), None);
        assert_eq!(mean(&[0.1, 0.1, 0.1]), Some(0.1));
        assert_eq!(variance(&[3.0]), None);
        assert_eq!(variance(&[0.1, 0.1, 0.1]), Some(0.0));
        assert_eq!(variance(&[1.0, 2.0, 6.0]), Some(7.0));
        assert_eq!(median(&mut [4.0, 1.0, 3.0, 2.0]), Some(2.0));
        assert_eq!(median(&mut [9.0, 1.0, 3.0]), Some(3.0));
        assert_eq!(quantile(&mut [9.0, 1.0, 3.0], 0.95), Some(9.0));
    }

    #[test]
    fn one_cold_run_does_not_widen_the_interval_of_quartiles() {
        assert_eq!(quartile_interval(&[900.0, 10.0, 11.0, 12.0, 13.0], &[900.0, 20.0, 21.0]), Some([7.0, 10.0]));
        assert_eq!(quartile_interval(&[10.0], &[20.0, 21.0]), None);
        assert_eq!(quartile_interval(&[], &[]), None);
    }
}
