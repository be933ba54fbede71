//! What a warp's addresses cost: lines and sectors in the caches, and wavefronts in the banks.

use crate::sim::registers::{ALL_LANES, LANES, Lanes, Mask, lanes};

pub const LINE_BYTES: u64 = 128;
pub const SECTOR_BYTES: u64 = 32;

/// Lines, each with a bit for each of its four sectors that is used.
#[derive(Default)]
pub struct Lines {
    lines: Lanes<(u64, u8)>,
    count: usize,
    highest: u64,
}

impl Lines {
    pub fn of(addresses: &Lanes<u64>, mask: Mask) -> Self {
        let mut lines = Self::default();
        lanes(mask).for_each(|lane| lines.add(addresses[lane]));
        lines
    }

    /// At most once a lane.
    #[inline(always)]
    pub fn add(&mut self, address: u64) {
        let (line, sector) = (address / LINE_BYTES, 1 << (address % LINE_BYTES / SECTOR_BYTES));
        let candidates = if line > self.highest { 0 } else { self.count };
        match self.lines[..candidates].iter_mut().rfind(|(known, _)| *known == line) {
            Some((_, sectors)) => *sectors |= sector,
            None => {
                self.lines[self.count] = (line, sector);
                self.count += 1;
                self.highest = self.highest.max(line);
            }
        }
    }

    pub fn all(&self) -> &[(u64, u8)] {
        &self.lines[..self.count]
    }

    pub fn sectors(&self) -> f64 {
        self.all().iter().map(|(_, sectors)| sectors.count_ones()).sum::<u32>().into()
    }
}

/// The passes that the 32 banks need, and the fewest that an access of this width can take.
///
/// A pass serves 128 bytes' worth of lanes, or twice the lanes where each pair of them shares an address.
pub fn wavefronts(addresses: &Lanes<u64>, mask: Mask, bytes: usize, may_pair: bool) -> (f64, f64) {
    let unit = bytes.clamp(4, 16);
    let shares_with = |step: usize| {
        lanes(mask).all(|lane| mask >> (lane ^ step) & 1 == 0 || addresses[lane] == addresses[lane ^ step])
    };
    let is_paired = unit > 4 && may_pair && (shares_with(1) || shares_with(2));
    let width = (LINE_BYTES as usize / unit) << usize::from(is_paired);
    let groups =
        (0..LANES).step_by(width).map(|first| mask & ALL_LANES >> (LANES - width) << first).filter(|group| *group != 0);
    groups.fold((0.0, 0.0), |(all, ideal), group| (all + f64::from(conflicts(addresses, group, unit)), ideal + 1.0))
}

/// The most distinct addresses in one bank.
fn conflicts(addresses: &Lanes<u64>, mask: Mask, unit: usize) -> u32 {
    let (shift, banks) = (unit.trailing_zeros(), LINE_BYTES / unit as u64);
    let (mut held, mut used, mut clashing) = ([0; LANES], 0u32, 0);
    for lane in lanes(mask) {
        let (word, bank) = (addresses[lane] >> shift, ((addresses[lane] >> shift) & (banks - 1)) as usize % LANES);
        if used >> bank & 1 == 0 {
            (held[bank], used) = (word, used | 1 << bank);
        }
        clashing |= Mask::from(held[bank] != word) << lane;
    }
    let (mut depths, mut previous) = ([1; LANES], Vec::new());
    if clashing != 0 {
        previous.extend(lanes(clashing).map(|lane| addresses[lane] >> shift));
        previous.sort_unstable();
        previous.dedup();
    }
    previous.iter().for_each(|word| depths[(word & (banks - 1)) as usize] += 1);
    if clashing == 0 { 1 } else { depths.into_iter().max().unwrap_or(1) }
}

/// The most lanes that `key` cannot tell apart.
pub fn most_alike(addresses: &Lanes<u64>, mask: Mask, key: impl Fn(u64) -> u64) -> f64 {
    let mut keys: Vec<_> = lanes(mask).map(|lane| key(addresses[lane])).collect();
    keys.sort_unstable();
    keys.chunk_by(u64::eq).map(<[u64]>::len).max().unwrap_or(0) as f64
}
