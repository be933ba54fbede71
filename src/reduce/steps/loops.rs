//! Turns the repeats among a sequence's kernels into loops of launches.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::harness::Role;
use super::repeats::{self, Repeat};
use super::sequence::Sequence;
use crate::model::run::LaunchConfig;

/// Initialisation repeats kernels too, but seldom one configuration this often.
const MIN_STEADY_ROUNDS: usize = 10;
/// As many equal rounds of a long step are steady too.
const MIN_STEADY_STEPS: usize = 3;
/// Long loops that share this much of their kernels, and are about as long, are parts of one.
const MIN_SHARED_KERNELS: f64 = 0.9;
const MAX_PERIOD_RATIO: f64 = 1.25;
/// A long loop is compared with this many before it, which keeps the search linear.
const MAX_COMPARED_LOOPS: usize = 32;

/// All rounds that do the same, even where something else comes between them.
pub struct Loop {
    /// The rounds are positions of the sequence, and hold the copies and flushes between the kernels too.
    pub rounds: Vec<Range<u32>>,
    pub kernels_per_round: usize,
    /// The most rounds that follow each other with no other kernel between them.
    longest_stretch: usize,
    pub is_long: bool,
    pub is_exact: bool,
    /// A harness flushed the cache before each round.
    pub is_flushed: bool,
    /// Each row and configuration that it launches.
    pub launched: FxHashSet<(u32, u32)>,
    /// The time of its kernels.
    pub time_ns: f64,
}

pub struct Loops {
    /// They are sorted by their ends.
    pub loops: Vec<Loop>,
    /// How many different kernels are launched in no loop.
    pub lone_kernels: usize,
}

/// The program's own kernels. A token stands for a kernel in any grid, since grids grow with a request.
struct Kernels<'a> {
    sequence: &'a Sequence<'a>,
    roles: &'a [Role],
    positions: Vec<u32>,
    tokens: Vec<u32>,
}

pub fn find(sequence: &Sequence, roles: &[Role]) -> Loops {
    let kernels = Kernels::new(sequence, roles);
    let mut lone: FxHashSet<_> = kernels.tokens.iter().copied().collect();
    let mut merged = Merged::default();
    for repeat in repeats::find(&kernels.tokens) {
        for round in repeat.rounds().take(if repeat.is_exact { 1 } else { usize::MAX }) {
            for token in &kernels.tokens[round] {
                lone.remove(token);
            }
        }
        for piece in kernels.split_by_grid(repeat) {
            merged.add(kernels.to_loop(&piece));
        }
    }
    merged.loops.sort_by_key(Loop::end);
    Loops { loops: merged.loops, lone_kernels: lone.len() }
}

pub fn positions(round: &Range<u32>) -> Range<usize> {
    round.start as usize..round.end as usize
}

impl Loop {
    pub fn start(&self) -> usize {
        self.rounds.first().map_or(0, |round| round.start as usize)
    }

    pub fn end(&self) -> usize {
        self.rounds.last().map_or(0, |round| round.end as usize)
    }

    /// Whether it repeats as a benchmark or a training run does, and initialisation does not.
    pub fn is_steady(&self) -> bool {
        let rounds = self.longest_stretch;
        if self.is_long {
            self.rounds.len() >= if self.is_exact { MIN_STEADY_STEPS } else { MIN_STEADY_ROUNDS }
        } else {
            rounds >= MIN_STEADY_ROUNDS && rounds * self.kernels_per_round >= MIN_STEADY_ROUNDS * self.launched.len()
        }
    }

    pub fn rows(&self) -> FxHashSet<u32> {
        self.launched.iter().map(|(row, _)| *row).collect()
    }

    fn has_step_of(&self, other: &Self) -> bool {
        let max_ratio = if self.is_exact && other.is_exact { MAX_PERIOD_RATIO } else { repeats::MAX_STEP_RATIO };
        let periods = [self.kernels_per_round as f64, other.kernels_per_round as f64];
        if self.is_flushed != other.is_flushed || periods[0].max(periods[1]) > max_ratio * periods[0].min(periods[1]) {
            return false;
        }
        let (own, others) = (self.rows(), other.rows());
        own.intersection(&others).count() as f64 >= MIN_SHARED_KERNELS * own.len().max(others.len()) as f64
    }
}

impl<'a> Kernels<'a> {
    fn new(sequence: &'a Sequence, roles: &'a [Role]) -> Self {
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

    fn launched(&self, kernels: Range<usize>) -> impl Iterator<Item = (u32, u32)> {
        self.positions[kernels].iter().map(|&position| self.sequence.launched(position as usize))
    }

    /// A benchmark that times one size after another is a loop for each.
    fn split_by_grid(&self, repeat: Repeat) -> Vec<Repeat> {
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

    fn to_loop(&self, repeat: &Repeat) -> Loop {
        let mut rounds = self.rounds(repeat);
        let is_flushed = |round: &Range<u32>| self.roles[positions(round)].contains(&Role::Flush);
        let is_mostly_flushed = 2 * rounds.iter().filter(|round| is_flushed(round)).count() > rounds.len();
        // The other rounds are the harness's warm-up, and find their data in the cache.
        if is_mostly_flushed {
            rounds.retain(is_flushed);
        }
        let (mut launched, mut latest, mut time_ns) = (FxHashSet::default(), None, 0.0);
        for position in rounds.iter().flat_map(positions) {
            if self.sequence.computes(position) && self.roles[position] == Role::Program {
                let own = self.sequence.launched(position);
                if latest.replace(own) != Some(own) {
                    launched.insert(own);
                }
                time_ns += self.sequence.launch(position).duration_ns;
            }
        }
        let Repeat { is_exact, is_long, .. } = *repeat;
        let kernels_per_round = repeat.span().len() / repeat.rounds().count();
        let longest_stretch = rounds.len();
        Loop {
            rounds,
            kernels_per_round,
            longest_stretch,
            is_long,
            is_exact,
            is_flushed: is_mostly_flushed,
            launched,
            time_ns,
        }
    }

    /// A round ends with its last kernel. Before the first round and after the last, the loop takes in those copies
    /// that also come between its rounds.
    fn rounds(&self, repeat: &Repeat) -> Vec<Range<u32>> {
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

/// Joins the loops that do the same.
#[derive(Default)]
struct Merged {
    loops: Vec<Loop>,
    long: Vec<usize>,
    short: FxHashMap<ShortRound, usize>,
}

/// What a short loop launches, how many kernels its round has, and whether it is flushed.
type ShortRound = (Vec<(u32, u32)>, usize, bool);

impl Merged {
    fn add(&mut self, new: Loop) {
        let next = self.loops.len();
        let index = if new.is_long {
            let mut recent = self.long.iter().rev().take(MAX_COMPARED_LOOPS).copied();
            recent.find(|&index| self.loops[index].has_step_of(&new)).unwrap_or(next)
        } else {
            let mut launched = Vec::from_iter(new.launched.iter().copied());
            launched.sort_unstable();
            *self.short.entry((launched, new.kernels_per_round, new.is_flushed)).or_insert(next)
        };
        match self.loops.get_mut(index) {
            Some(known) => {
                known.rounds.extend(new.rounds);
                known.longest_stretch = known.longest_stretch.max(new.longest_stretch);
                known.launched.extend(new.launched);
                known.time_ns += new.time_ns;
                known.is_exact &= new.is_exact;
            }
            None => {
                if new.is_long {
                    self.long.push(next);
                }
                self.loops.push(new);
            }
        }
    }
}
