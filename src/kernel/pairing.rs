//! The one pairing of base's rows with head's.
//!
//! Evidence is tried from the strongest to the weakest, and pairs two rows only where no other could be meant:
//!
//! 1. The identity, which survives a rebuild.
//! 2. The name without its parameters, since a new parameter does not make a new kernel.
//! 3. On request, the bare function, and then launch count and time. These follow a rename.

use std::collections::HashMap;
use std::hash::Hash;

use super::key::{Kind, RowKey};
use crate::words;

/// Kernels of different functions count as one only if their times are within this ratio.
const MAX_TIME_RATIO: f64 = 1.1;
/// Spelling is compared for every pair of rows, so only this many of each side take part.
const MAX_SPELLED_ROWS: usize = 100;
/// Names are alike above this likeness, which runs from 0 to 1.
const MIN_LIKENESS: f64 = 0.5;

/// Rows go by their index in the lists that the pairing was made from.
#[derive(Clone)]
pub struct Pairing<'a> {
    base: Vec<&'a RowKey>,
    head: Vec<&'a RowKey>,
    head_of_base: Vec<Option<usize>>,
    base_of_head: Vec<Option<usize>>,
}

/// How often a kernel is launched in a run, and its mean time.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub launches: f64,
    pub duration_ns: f64,
}

/// The unpaired rows of both sides that have something in common.
#[derive(Default)]
struct Candidates {
    base: Vec<usize>,
    head: Vec<usize>,
}

impl<'a> Pairing<'a> {
    /// Pairs by identity, then by name.
    pub fn new(base: impl IntoIterator<Item = &'a RowKey>, head: impl IntoIterator<Item = &'a RowKey>) -> Self {
        let base: Vec<_> = base.into_iter().collect();
        let head: Vec<_> = head.into_iter().collect();
        let mut pairing =
            Self { head_of_base: vec![None; base.len()], base_of_head: vec![None; head.len()], base, head };
        pairing.pair_by(|key| &key.name.identity);
        // Demanglers differ in where they put spaces.
        pairing.pair_by(|key| key.name.qualified.replace(' ', ""));
        pairing
    }

    /// Also pairs by the bare function, and kernels whose function only one side has by their timing.
    pub fn with_renames(mut self, base: &[Timing], head: &[Timing]) -> Self {
        self.pair_by(|key| &key.name.function);
        let mut renamed = Candidates::default();
        for candidates in self.candidates(|key| &key.name.function) {
            if candidates.head.is_empty() {
                renamed.base.extend(candidates.base);
            } else if candidates.base.is_empty() {
                renamed.head.extend(candidates.head);
            }
        }
        // A library's upgrade can rename thousands of kernels at once, so the possible pairs are never listed.
        for &old in &renamed.base {
            let are_alike = |old: usize, new: usize| self.are_comparable(old, new) && base[old].is_like(head[new]);
            let Some(new) = only(&renamed.head, |new| are_alike(old, new)) else { continue };
            if only(&renamed.base, |rival| are_alike(rival, new)).is_some() {
                self.join(old, new);
            }
        }
        self
    }

    pub fn base_of(&self, head: usize) -> Option<usize> {
        self.base_of_head[head]
    }

    pub fn head_of(&self, base: usize) -> Option<usize> {
        self.head_of_base[base]
    }

    pub fn unpaired_base(&self) -> impl Iterator<Item = usize> {
        (0..self.base.len()).filter(|&base| self.head_of(base).is_none())
    }

    pub fn unpaired_head(&self) -> impl Iterator<Item = usize> {
        (0..self.head.len()).filter(|&head| self.base_of(head).is_none())
    }

    /// Maps rows that only the base has to the new rows that probably took their place.
    ///
    /// Where no rename can be followed, the nearest spelling serves. That is a hint for a reader, and judges nothing.
    pub fn likely_successors(&self, base: &[Timing], head: &[Timing]) -> HashMap<usize, usize> {
        let mut successors = HashMap::new();
        let gone: Vec<_> = self.unpaired_base().filter(|&old| self.base[old].kind != Kind::Transfer).collect();
        if gone.is_empty() {
            return successors;
        }
        let renames = self.clone().with_renames(base, head);
        let arrivals: Vec<_> =
            self.unpaired_head().take(MAX_SPELLED_ROWS).map(|new| (new, self.head[new].name.short())).collect();
        for (position, old) in gone.into_iter().enumerate() {
            let mut successor = renames.head_of(old);
            if successor.is_none() && position < MAX_SPELLED_ROWS {
                successor = self.nearest_spelling(old, &arrivals);
            }
            successors.extend(successor.map(|new| (old, new)));
        }
        successors
    }

    fn nearest_spelling(&self, old: usize, arrivals: &[(usize, String)]) -> Option<usize> {
        let arrivals: Vec<_> = arrivals.iter().filter(|(new, _)| self.are_comparable(old, *new)).collect();
        let names = arrivals.iter().map(|(_, name)| name.as_str());
        let (nearest, likeness) = words::nearest(&self.base[old].name.short(), names)?;
        if likeness <= MIN_LIKENESS && arrivals.len() > 1 {
            return None;
        }
        arrivals.iter().find(|(_, name)| name == nearest).map(|(new, _)| *new)
    }

    fn are_comparable(&self, base: usize, head: usize) -> bool {
        let (base, head) = (self.base[base], self.head[head]);
        base.kind == head.kind && base.scope == head.scope
    }

    fn pair_by<T: Eq + Hash>(&mut self, evidence: impl Fn(&'a RowKey) -> T) {
        for candidates in self.candidates(evidence) {
            if let (&[base], &[head]) = (&candidates.base[..], &candidates.head[..]) {
                self.join(base, head);
            }
        }
    }

    fn candidates<T: Eq + Hash>(&self, evidence: impl Fn(&'a RowKey) -> T) -> Vec<Candidates> {
        let mut groups = HashMap::<_, Candidates>::new();
        let group_of = |key: &'a RowKey| (&key.scope, key.kind, evidence(key));
        for base in self.unpaired_base() {
            groups.entry(group_of(self.base[base])).or_default().base.push(base);
        }
        for head in self.unpaired_head() {
            groups.entry(group_of(self.head[head])).or_default().head.push(head);
        }
        groups.into_values().collect()
    }

    fn join(&mut self, base: usize, head: usize) {
        self.head_of_base[base] = Some(head);
        self.base_of_head[head] = Some(base);
    }
}

impl Timing {
    fn is_like(self, other: Self) -> bool {
        let ratio = other.duration_ns / self.duration_ns;
        self.launches == other.launches && ratio.max(1.0 / ratio) <= MAX_TIME_RATIO
    }
}

/// The row that fits, if exactly one does.
fn only(rows: &[usize], fits: impl Fn(usize) -> bool) -> Option<usize> {
    let mut fitting = rows.iter().copied().filter(|&row| fits(row));
    let first = fitting.next()?;
    if fitting.next().is_some() { None } else { Some(first) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(symbols: &[&str]) -> Vec<RowKey> {
        symbols.iter().map(|symbol| RowKey::new(Kind::Kernel, symbol)).collect()
    }

    fn timings(durations: &[f64]) -> Vec<Timing> {
        durations.iter().map(|&duration_ns| Timing { launches: 10.0, duration_ns }).collect()
    }

    fn heads(pairing: &Pairing) -> Vec<Option<usize>> {
        pairing.head_of_base.clone()
    }

    #[test]
    fn a_rebuild_or_a_new_parameter_keeps_the_pair() {
        let base = keys(&["_ZN36_GLOBAL__N__11f7a751_4_a_cu_0c5b6e854scanEPf", "copy(float*)", "gemm<128>(float*)"]);
        let head =
            keys(&["gemm<256>(float*)", "copy(float*, int)", "_ZN36_GLOBAL__N__d8ceb000_4_a_cu_0c5b6e854scanEPf"]);
        assert_eq!(heads(&Pairing::new(&base, &head)), [Some(2), Some(1), None]);
    }

    #[test]
    fn ambiguous_overloads_stay_unpaired() {
        let base = keys(&["fill(float*)", "fill(int*)"]);
        let head = keys(&["fill(float*, int)", "fill(int*, int)"]);
        assert_eq!(heads(&Pairing::new(&base, &head)), [None, None]);
    }

    #[test]
    fn rows_of_another_kind_or_scope_never_pair() {
        let base = keys(&["step"]);
        let head = [RowKey::new(Kind::Reported, "step"), RowKey { scope: Some("test".into()), ..base[0].clone() }];
        let pairing = Pairing::new(&base, &head).with_renames(&timings(&[1.0]), &timings(&[1.0, 1.0]));
        assert_eq!(heads(&pairing), [None]);
    }

    #[test]
    fn a_rename_is_followed_by_function_then_by_timing() {
        let base = keys(&["gemm<128>", "softmax", "norm"]);
        let head = keys(&["fused_a", "gemm<256>", "fused_b", "fused_c"]);
        let pairing =
            Pairing::new(&base, &head).with_renames(&timings(&[100.0, 20.0, 5.0]), &timings(&[21.0, 300.0, 5.0, 5.1]));
        assert_eq!(heads(&pairing), [Some(1), Some(0), None]);
    }

    #[test]
    fn spelling_only_hints_at_a_successor() {
        let base = keys(&["transpose"]);
        let head = keys(&["reduce", "transpose_tiled"]);
        let pairing = Pairing::new(&base, &head);
        assert_eq!(pairing.likely_successors(&timings(&[100.0]), &timings(&[5.0, 50.0])), HashMap::from([(0, 1)]));
        assert_eq!(heads(&pairing), [None]);
    }
}
