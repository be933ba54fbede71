//! Divergence and reconvergence. Of a warp's paths, the earliest in the program that can run goes first, and paths that
//! reach the same instruction merge.

use crate::registers::Mask;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// The lanes wait at a shuffle, a vote or the like for lanes that are on other paths.
    Reconverging,
    /// The lanes wait just past the barrier with this number.
    AtBarrier(u8),
    /// The lanes spin on memory, so they let the warp's other lanes go first.
    Yielded,
}

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub block: usize,
    pub instruction: usize,
    pub mask: Mask,
    pub state: State,
}

impl Path {
    pub fn at_start(block: usize, mask: Mask) -> Self {
        Self { block, instruction: 0, mask, state: State::Ready }
    }

    fn place(&self) -> (usize, usize) {
        (self.block, self.instruction)
    }
}

/// A warp's paths, sorted by their place in the program.
#[derive(Default)]
pub struct Paths(Vec<Path>);

impl Paths {
    pub fn all(&self) -> &[Path] {
        &self.0
    }

    #[inline(always)]
    pub fn lanes(&self) -> Mask {
        self.0.iter().fold(0, |lanes, path| lanes | path.mask)
    }

    /// Whether a path at the start of this block would be the next to run, and would join no other.
    #[inline(always)]
    pub fn would_lead(&self, block: usize) -> bool {
        self.0.first().is_none_or(|first| block < first.block)
    }

    #[inline(always)]
    pub fn add(&mut self, path: Path) {
        match (path.mask, self.0.is_empty()) {
            (0, _) => {}
            (_, true) => self.0.push(path),
            (_, false) => self.insert(path),
        }
    }

    fn insert(&mut self, path: Path) {
        let is_held = |path: &Path| matches!(path.state, State::AtBarrier(_));
        let can_join = |other: &&mut Path| other.place() == path.place() && !is_held(other) && !is_held(&path);
        match self.0.iter_mut().find(can_join) {
            Some(other) => *other = Path { mask: other.mask | path.mask, ..path },
            None => self.0.insert(self.0.partition_point(|other| other.place() < path.place()), path),
        }
    }

    pub fn remove_lanes(&mut self, lanes: Mask) {
        self.0.iter_mut().for_each(|path| path.mask &= !lanes);
        self.0.retain(|path| path.mask != 0);
    }

    #[inline(always)]
    pub fn take_next(&mut self) -> Option<Path> {
        if let [Path { state: State::Ready, .. }] = self.0[..] {
            return self.0.pop();
        }
        let at = self.0.iter().position(|path| path.state == State::Ready)?;
        Some(self.0.remove(at))
    }

    pub fn take_all(&mut self, state: State) -> Vec<Path> {
        self.0.extract_if(.., |path| path.state == state).collect()
    }

    /// Makes the paths in this state ready, and returns whether there were any.
    pub fn wake(&mut self, state: State) -> bool {
        if let [only] = &mut self.0[..]
            && only.state == state
        {
            only.state = State::Ready;
            return true;
        }
        let woken = self.take_all(state);
        woken.iter().for_each(|path| self.add(Path { state: State::Ready, ..*path }));
        !woken.is_empty()
    }
}
