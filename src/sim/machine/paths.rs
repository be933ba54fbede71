//! Where a warp's lanes are. The earliest that can run goes first, and lanes that meet go on together.

use crate::sim::registers::Mask;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// At an instruction that needs lanes which are elsewhere.
    Gathering,
    /// Just past a barrier with this number.
    AtBarrier(usize),
    /// Spinning on memory, and so letting the other lanes go first.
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

/// The earliest first.
#[derive(Default)]
pub struct Paths(Vec<Path>);

impl Paths {
    pub fn all(&self) -> &[Path] {
        &self.0
    }

    pub fn lanes(&self) -> Mask {
        self.0.iter().fold(0, |lanes, path| lanes | path.mask)
    }

    pub fn add(&mut self, path: Path) {
        let is_held = |path: &Path| matches!(path.state, State::AtBarrier(_));
        let can_join = |other: &&mut Path| other.place() == path.place() && !is_held(other) && !is_held(&path);
        match self.0.iter_mut().find(can_join) {
            _ if path.mask == 0 => {}
            Some(other) => *other = Path { mask: other.mask | path.mask, ..path },
            None => self.0.insert(self.0.partition_point(|other| other.place() < path.place()), path),
        }
    }

    pub fn remove_lanes(&mut self, lanes: Mask) {
        self.0.iter_mut().for_each(|path| path.mask &= !lanes);
        self.0.retain(|path| path.mask != 0);
    }

    pub fn take_next(&mut self) -> Option<Path> {
        let at = self.0.iter().position(|path| path.state == State::Ready)?;
        Some(self.0.remove(at))
    }

    pub fn take_all(&mut self, state: State) -> Vec<Path> {
        self.0.extract_if(.., |path| path.state == state).collect()
    }

    /// False if no path was in this state.
    pub fn wake(&mut self, state: State) -> bool {
        let woken = self.take_all(state);
        woken.iter().for_each(|path| self.add(Path { state: State::Ready, ..*path }));
        !woken.is_empty()
    }
}
