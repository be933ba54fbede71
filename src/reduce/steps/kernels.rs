//! A sequence's own kernels as the tokens that repeats are sought among, and the way back from a repeat to launches.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::harness::Role;
use super::repeats::{self, Repeat};
use super::sequence::Sequence;
use crate::model::run::LaunchConfig;

/// Initialisation repeats kernels too, but seldom one configuration this often.
pub const MIN_STEADY_ROUNDS: usize = 10;
/// A kernel shapes the loops if all its launches take this share of the time of the sequence's second half.
const MIN_MATERIAL_SHARE: f64 = 0.002;

/// A token stands for a kernel in any grid, since grids grow with a request.
pub struct Kernels<'a> {
    pub sequence: &'a Sequence<'a>,
    pub roles: &'a [Role],
    positions: Vec<u32>,
    pub tokens: Vec<u32>,
}

impl<'a> Kernels<'a> {
    pub fn new(sequence: &'a Sequence, roles: &'a [Role]) -> Self {
        let (mut positions, mut tokens) = (Vec::new(), Vec::new());
        let (mut of_launched, mut of_kernel) = (FxHashMap::default(), FxHashMap::default());
        for position in sequence.positions().filter(|&at| sequence.computes(at) && roles[at] == Role::Program) {
            let (row, config) = sequence.launched(position);
            let token = of_launched.entry((row, config)).or_insert_with(|| {
                let resources = LaunchConfig { grid: None, inputs: None, ..sequence.run.configs[config as usize] };
                let next = of_kernel.len() as u32;
                *of_kernel.entry((row, resources)).or_insert(next)
            });
            positions.push(position as u32);
            tokens.push(*token);
        }
        Self { sequence, roles, positions, tokens }
    }

    /// Leaves out the kernels that take next to no time. One of them every few steps must not make a longer step.
    pub fn material(&self) -> Self {
        let duration_ns = |position: u32| self.sequence.launch(position as usize).duration_ns;
        let mut times_ns = vec![0.0; self.tokens.iter().max().map_or(0, |&last| last as usize + 1)];
        for (&position, &token) in self.positions.iter().zip(&self.tokens) {
            times_ns[token as usize] += duration_ns(position);
        }
        // The first half may hold an autotuner.
        let later_ns: f64 = self.positions[self.positions.len() / 2..].iter().copied().map(duration_ns).sum();
        let launches = self.positions.iter().copied().zip(self.tokens.iter().copied());
        let (positions, tokens) =
            launches.filter(|&(_, token)| times_ns[token as usize] >= MIN_MATERIAL_SHARE * later_ns).unzip();
        Self { positions, tokens, ..*self }
    }

    /// The positions of the sequence from the repeat's first kernel to its last.
    pub fn positions_of(&self, repeat: &Repeat) -> Range<u32> {
        self.positions[repeat.span().start]..self.positions[repeat.span().end - 1] + 1
    }

    fn index_of(&self, position: u32) -> usize {
        self.positions.partition_point(|&own| own < position)
    }

    pub fn tokens_within(&self, positions: Range<u32>) -> &[u32] {
        &self.tokens[self.index_of(positions.start)..self.index_of(positions.end)]
    }

    /// The repeats before, between and after these stretches of positions, which are in order.
    pub fn repeats_between(&self, covered: &[Range<u32>]) -> Vec<Repeat> {
        let (mut found, mut start) = (Vec::new(), 0);
        for next in covered.iter().chain([&(u32::MAX..u32::MAX)]) {
            for mut repeat in repeats::find(self.tokens_within(start..next.start)) {
                let first = self.index_of(start) as u32;
                repeat.bounds.iter_mut().for_each(|bound| *bound += first);
                found.push(repeat);
            }
            start = next.end;
        }
        found
    }

    fn launched(&self, kernels: Range<usize>) -> impl Iterator<Item = (u32, u32)> {
        self.positions[kernels].iter().map(|&position| self.sequence.launched(position as usize))
    }

    /// A benchmark that times one size after another is a loop for each.
    pub fn split_by_grid(&self, repeat: Repeat) -> Vec<Repeat> {
        if repeat.is_long {
            return vec![repeat];
        }
        let mut cuts = vec![0];
        for (index, (before, round)) in repeat.rounds().zip(repeat.rounds().skip(1)).enumerate() {
            if !self.launched(before).eq(self.launched(round)) {
                cuts.push(index + 1);
            }
        }
        let rounds = repeat.bounds.len() - 1;
        if cuts.len() == 1 || cuts.len() * MIN_STEADY_ROUNDS > rounds {
            return vec![repeat];
        }
        cuts.push(rounds);
        cuts.windows(2).map(|cut| Repeat { bounds: repeat.bounds[cut[0]..=cut[1]].to_vec(), ..repeat }).collect()
    }

    /// A round ends with its last kernel. Before the first round and after the last, the loop takes in those copies
    /// and tiny kernels that also come between its rounds.
    pub fn rounds(&self, repeat: &Repeat) -> Vec<Range<u32>> {
        let start_of = |kernel: usize| self.positions[kernel] as usize;
        let (first, end) = (repeat.bounds[0] as usize, repeat.bounds[repeat.bounds.len() - 1] as usize);
        let second = repeat.bounds[1] as usize;
        let between = if second < end { start_of(second - 1) + 1..start_of(second) } else { 0..0 };
        let are_alike = |&(a, b): &(usize, usize)| self.sequence.facts(a).row == self.sequence.facts(b).row;
        let leading = between.clone().rev().zip((0..start_of(first)).rev()).take_while(are_alike).count();
        let after = start_of(end - 1) + 1..self.sequence.events.len();
        let trailing = (between.start..between.end - leading).zip(after).take_while(are_alike).count();

        let mut start = start_of(first) - leading;
        let mut rounds = Vec::new();
        for round in repeat.rounds() {
            let round_end = start_of(round.end - 1) + 1 + if round.end == end { trailing } else { 0 };
            rounds.push(start as u32..round_end as u32);
            start = round_end;
        }
        rounds
    }
}
