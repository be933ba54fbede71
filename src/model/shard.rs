//! One part of a job that is split over several machines.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::hash::stable_hash;

const MAX_SHARDS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Shard {
    /// Shards count from 1.
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) && count <= MAX_SHARDS => Ok(Self { index, count }),
            _ => Err(format!(
                "write a shard as I/N, as in 2/4, where I counts from 1 to N and N is at most {MAX_SHARDS}"
            )),
        }
    }
}

impl Shard {
    /// Which of the names are this shard's. Shards differ by one name at most, and the order of the names does not matter.
    ///
    /// Each name goes to the shard that it hashes best with and that has room, so a new name moves few others.
    pub fn takes(self, names: &[&str]) -> Vec<bool> {
        let affinity = |name: &str, shard: usize| {
            // FNV alone mixes its last bytes poorly.
            let mixed = (u64::from(stable_hash(name)) << 32 | shard as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
        };
        let mut wishes: Vec<_> =
            (0..names.len()).flat_map(|name| (0..self.count).map(move |shard| (name, shard))).collect();
        wishes.sort_by_cached_key(|&(name, shard)| (affinity(names[name], shard), names[name]));
        let (least, mut spare) = (names.len() / self.count, names.len() % self.count);
        let (mut loads, mut homes) = (vec![0; self.count], vec![None; names.len()]);
        for (name, shard) in wishes {
            if homes[name].is_none() && (loads[shard] < least || (loads[shard] == least && spare > 0)) {
                spare -= usize::from(loads[shard] == least);
                loads[shard] += 1;
                homes[name] = Some(shard + 1);
            }
        }
        homes.into_iter().map(|home| home == Some(self.index)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn homes(names: &[&str], count: usize) -> Vec<usize> {
        let taken: Vec<_> = (1..=count).map(|index| Shard { index, count }.takes(names)).collect();
        let home = |name: usize| {
            let homes: Vec<_> = (0..count).filter(|&shard| taken[shard][name]).collect();
            assert_eq!(homes.len(), 1);
            homes[0]
        };
        (0..names.len()).map(home).collect()
    }

    #[test]
    fn a_new_workload_moves_few_others() {
        let names: Vec<_> = (0..41).map(|size| format!("gemm[n={size}]")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let moved = homes(&names[1..], 4)
            .into_iter()
            .zip(&homes(&names, 4)[1..])
            .filter(|(before, after)| before != *after)
            .count();
        assert!(moved <= 4, "{moved}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn shards_are_even_and_ignore_the_order(names in prop::collection::btree_set("[a-z]{1,6}", 0..30), count in 1_usize..8) {
            let mut names: Vec<_> = names.iter().map(String::as_str).collect();
            let mut found = homes(&names, count);
            for shard in 0..count {
                let load = found.iter().filter(|&&home| home == shard).count();
                prop_assert!((names.len() / count..=names.len().div_ceil(count)).contains(&load));
            }
            names.reverse();
            found.reverse();
            prop_assert_eq!(homes(&names, count), found);
        }
    }
}
