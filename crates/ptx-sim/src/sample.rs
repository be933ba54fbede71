//! Which blocks of a grid are run, and how many each stands for.
//!
//! The grid is cut into its corners, edges, faces and inside, since kernels treat these differently. Each part is
//! sampled in runs of consecutive blocks, whose starts cover the residues of the block index: a stride would alias
//! with a pattern in that index, and single picks would miss its parity.

const RUN_BLOCKS: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampled {
    pub index: [u32; 3],
    /// The block's linear index in the grid.
    pub position: u64,
    /// The number of the grid's blocks that this one stands for.
    pub weight: f64,
}

/// The first index along an axis, and how many there are.
type Extent = (u64, u64);

/// Chooses about `wanted` inner blocks and some at the edges, sorted by position.
pub fn choose(grid: [u32; 3], wanted: u64) -> Vec<Sampled> {
    let all: f64 = grid.into_iter().map(f64::from).product();
    let takes_all = all <= 1.5 * wanted as f64;
    let [along_x, along_y, along_z] = grid.map(|size| match u64::from(size) {
        size if takes_all || size == 1 => vec![(0, size)],
        2 => vec![(0, 1), (1, 1)],
        size if is_line(grid) && size > 3 => vec![(0, 1), (1, size - 3), (size - 2, 1), (size - 1, 1)],
        size => vec![(0, 1), (1, size - 2), (size - 1, 1)],
    });
    let position =
        |[x, y, z]: [u32; 3]| (u64::from(z) * u64::from(grid[1]) + u64::from(y)) * u64::from(grid[0]) + u64::from(x);
    let mut sample = Vec::new();
    for (x, y, z) in along_x
        .iter()
        .flat_map(|x| along_y.iter().flat_map(|y| along_z.iter().map(move |z| (x, y, z))).collect::<Vec<_>>())
    {
        let part = [*x, *y, *z];
        let size: u64 = part.iter().map(|(_, count)| count).product();
        let share = if takes_all { size } else { (wanted as f64 * size as f64 / all).round() as u64 };
        let mut numbers = numbers(part, size, share);
        numbers.sort_unstable();
        numbers.dedup();
        let weight = size as f64 / numbers.len() as f64;
        let index =
            |number: u64| [x.0 + number % x.1, y.0 + number / x.1 % y.1, z.0 + number / x.1 / y.1].map(|at| at as u32);
        sample.extend(numbers.into_iter().map(index).map(|index| Sampled { index, position: position(index), weight }));
    }
    sample.sort_by_key(|block| block.position);
    sample
}

pub fn is_line(grid: [u32; 3]) -> bool {
    grid.into_iter().filter(|size| *size > 2).count() <= 1
}

/// Chooses about `share` positions within one part of the grid, with x counting fastest.
fn numbers(part: [Extent; 3], size: u64, share: u64) -> Vec<u64> {
    if share >= size {
        return (0..size).collect();
    }
    let long_axes: Vec<_> = (0..3).filter(|axis| part[*axis].1 > 1).collect();
    // Runs of two blocks cover the residues too, and reach more rows of a plane and more of an uneven line.
    let length = if long_axes.len() == 1 && (RUN_BLOCKS / 2..=4 * RUN_BLOCKS).contains(&share) {
        RUN_BLOCKS
    } else {
        share.clamp(1, 2)
    }
    .min(size);
    let runs = ((share + length / 2) / length).max(1);
    let start = |run: u64| {
        let along = |axis: usize| {
            // The slowest axis is covered evenly, and the others by the R2 sequence, which spreads points over a plane.
            let step = if long_axes.last() == Some(&axis) {
                1.0 / runs as f64
            } else {
                [0.754_877_666, 0.569_840_291][axis % 2]
            };
            let count = part[axis].1;
            let ideal = (((run as f64 + 0.5) * step).fract() * count as f64) as u64;
            let unit = if long_axes.first() == Some(&axis) { length } else { 1 };
            with_residue(ideal, run, unit, (count / runs / unit).max((count / unit / 4).min(4)).min(runs))
        };
        (along(0) + part[0].1 * (along(1) + part[1].1 * along(2))).min(size - length)
    };
    (0..runs).flat_map(|run| start(run)..start(run) + length).collect()
}

/// Moves `ideal` a little, so that successive runs start at different multiples of `unit`. The multiples repeat after
/// at most `max_cycle` runs.
fn with_residue(ideal: u64, run: u64, unit: u64, max_cycle: u64) -> u64 {
    let cycle = 1 << max_cycle.max(1).ilog2();
    // Reversing the bits keeps the shift from following the run's place in the grid.
    let turn = run.reverse_bits().checked_shr(64 - max_cycle.max(1).ilog2()).unwrap_or(0);
    let start = ideal.saturating_sub(unit / 2);
    if cycle == 1 { start } else { start - start % (cycle * unit) + turn * unit }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn share(grid: [u32; 3], wanted: u64, is_slow: impl Fn([u32; 3]) -> bool) -> f64 {
        let slow = choose(grid, wanted).into_iter().filter(|block| is_slow(block.index));
        slow.map(|block| block.weight).sum::<f64>() / grid.into_iter().map(f64::from).product::<f64>()
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn the_sample_is_small_holds_the_corners_and_weighs_the_grid(
            grid in (1..100_000u32, prop_oneof![1..4u32, 1..3000u32], prop_oneof![1..3u32, 1..70u32]),
            wanted in 1..300u64,
        ) {
            let grid: [u32; 3] = grid.into();
            let sample = choose(grid, wanted);
            prop_assert!(sample.len() as u64 <= 2 * wanted + 54);
            prop_assert!(sample.iter().all(|block| (0..3).all(|axis| block.index[axis] < grid[axis])));
            prop_assert!((share(grid, wanted, |_| true) - 1.0).abs() < 1e-9);
            for corner in [[0; 3], grid.map(|size| size - 1)] {
                prop_assert!(sample.iter().any(|block| block.index == corner && block.weight == 1.0));
            }
        }

        #[test]
        fn patterns_in_the_block_index_keep_their_share(size in 2048..1_000_000u32, power in 1..5u32, residue in 0..32u32) {
            let period = 1 << power;
            let found = share([size, 1, 1], 16, |index| index[0] % period == residue % period);
            prop_assert!((found - 1.0 / f64::from(period)).abs() < 0.002, "{found}");
        }
    }

    #[test]
    fn rows_and_triangles_keep_their_share() {
        for residue in 0..4 {
            assert!((share([64, 64, 1], 16, |[_, y, _]| y % 4 == residue) - 0.25).abs() < 0.05, "{residue}");
            assert!((share([64, 64, 1], 16, |[x, _, _]| x % 4 == residue) - 0.25).abs() < 0.05, "{residue}");
        }
        assert!((share([128, 128, 1], 128, |[x, y, _]| x > y) - 0.5).abs() < 0.1);
    }
}
