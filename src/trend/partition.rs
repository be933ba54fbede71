//! The cheapest way to cut a series into levels, by PELT (Killick, Fearnhead and Eckley, 2012).

/// Keeps the time linear in a series that never changes.
const MAX_CANDIDATES: usize = 256;

/// Where each level but the first starts. A level costs its squared errors and `penalty`, and has `shortest` values.
pub fn optimal(values: &[f64], penalty: f64, shortest: usize) -> Vec<usize> {
    let mut sums = vec![0.0];
    for value in values {
        sums.push(sums[sums.len() - 1] + value - values[0]);
    }
    // The sum of squares is the same for every cut, and is left out.
    let (mut costs, mut starts) = (vec![0.0; sums.len()], vec![0; sums.len()]);
    let mut candidates: Vec<(f64, usize)> = vec![(0.0, 0)];
    for end in shortest..sums.len() {
        if end >= 2 * shortest {
            candidates.push((0.0, end - shortest));
        }
        let mut best = (f64::INFINITY, 0);
        for (cost, start) in &mut candidates {
            *cost = costs[*start] - (sums[end] - sums[*start]).powi(2) / (end - *start) as f64;
            best = if *cost < best.0 { (*cost, *start) } else { best };
        }
        (costs[end], starts[end]) = (best.0 + penalty, best.1);
        candidates.retain(|(cost, _)| *cost <= costs[end]);
        if candidates.len() > MAX_CANDIDATES {
            // Young candidates have had no time to prove themselves, so only the older half is thinned.
            let older = &mut candidates[..MAX_CANDIDATES / 2];
            older.sort_by(|a, b| a.0.total_cmp(&b.0));
            candidates.drain(MAX_CANDIDATES / 4..MAX_CANDIDATES / 2);
        }
    }
    let earlier = |end: &usize| Some(starts[*end]).filter(|start| *start > 0);
    let mut edges: Vec<_> = std::iter::successors(earlier(&values.len()), earlier).collect();
    edges.reverse();
    edges
}
