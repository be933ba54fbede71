//! Numbers the shapes of launches, and decides at which syncs their records are flushed.
//!
//! The reader estimates a launch whose record was lost from recorded ones of its shape. So a flush is due once some
//! shape has more launches unflushed than flushed. In a steady loop that is after steps 1, 3, 7, 15 and so on.

use std::collections::HashMap;
use std::fmt::Write;

use super::calls::Wait;
use super::sink::Names;
use crate::layout::{self, Call};

/// This bounds the tracer's memory in a program whose grids never repeat.
const MAX_SHAPES: usize = 1 << 18;
/// A flush can be due at every step, as when grids keep growing. After a burst, only one sync in several then flushes,
/// since the step leaves out only its slowest rounds.
const BURST_FLUSHES: u32 = 32;
const SYNCS_PER_FLUSH: u32 = 8;

/// What tells shapes other than kernels' apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Handle {
    Graph(usize),
    /// The size is left out, since a batch's often differs at every step.
    Transfer {
        context: usize,
        callback: u32,
    },
}

pub struct Shapes {
    /// The key is the context, the function and the dimensions.
    kernels: HashMap<(usize, usize, [u32; 7]), u32>,
    others: HashMap<Handle, u32>,
    shapes: Vec<Shape>,
    functions: Names,
    symbols: Vec<Vec<u8>>,
    flushes: u64,
    is_flush_due: bool,
    /// For each kind of [`Wait`], the syncs that have yet to pass to make up for its flushes. They are kept apart so
    /// that vain flushes at a pipeline's events cannot use up the one at its final sync.
    debts: [u32; 2],
}

#[derive(Default)]
struct Shape {
    function: usize,
    launches: u64,
    flushed_launches: u64,
    /// The value of [`Shapes::flushes`] at its latest launch.
    flushes: u64,
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            kernels: HashMap::new(),
            others: HashMap::new(),
            shapes: Vec::new(),
            functions: Names::new(layout::FUNCTION),
            symbols: Vec::new(),
            flushes: 0,
            is_flush_due: false,
            debts: [0; 2],
        }
    }
}

impl Shapes {
    /// Counts a kernel's launch and returns its shape, whose lines are added to `text` if it is new.
    pub fn kernel(&mut self, key: (usize, usize, [u32; 7]), symbol: &[u8], text: &mut String) -> u32 {
        // Another kernel can get the same handle after its module is unloaded.
        if let Some(&id) = self.kernels.get(&key)
            && self.symbols[self.shapes[id as usize].function] == symbol
        {
            return self.count(id);
        }
        let Some(id) = self.add() else { return Call::UNKNOWN };
        let function = self.functions.id(symbol, text);
        if function == self.symbols.len() {
            self.symbols.push(symbol.to_owned());
        }
        self.shapes[id as usize].function = function;
        self.kernels.insert(key, id);
        let _ = write!(text, "{}\t{id}\t{function}", layout::SHAPE);
        for number in key.2 {
            let _ = write!(text, "\t{number}");
        }
        text.push('\n');
        self.count(id)
    }

    /// Counts a graph's launch or a transfer, and returns its shape.
    pub fn other(&mut self, handle: Handle) -> u32 {
        if let Some(&id) = self.others.get(&handle) {
            return self.count(id);
        }
        let Some(id) = self.add() else { return Call::UNKNOWN };
        self.others.insert(handle, id);
        self.count(id)
    }

    pub fn forget_graph(&mut self, graph: usize) {
        self.others.remove(&Handle::Graph(graph));
    }

    fn add(&mut self) -> Option<u32> {
        if self.shapes.len() == MAX_SHAPES {
            self.is_flush_due = true;
            return None;
        }
        self.shapes.push(Shape::default());
        Some(self.shapes.len() as u32 - 1)
    }

    fn count(&mut self, id: u32) -> u32 {
        let shape = &mut self.shapes[id as usize];
        if shape.flushes != self.flushes {
            (shape.flushed_launches, shape.flushes) = (shape.launches, self.flushes);
        }
        shape.launches += 1;
        self.is_flush_due |= shape.launches > 2 * shape.flushed_launches;
        id
    }

    /// Takes in a sync, and returns whether to flush at it.
    pub fn starts_flush(&mut self, wait: Wait) -> bool {
        let debt = &mut self.debts[wait as usize];
        *debt = debt.saturating_sub(1);
        if !self.is_flush_due || *debt >= BURST_FLUSHES * SYNCS_PER_FLUSH {
            return false;
        }
        *debt += SYNCS_PER_FLUSH;
        self.flushes += 1;
        self.is_flush_due = false;
        true
    }

    /// CUPTI kept records back because other work was still running.
    pub fn flush_again(&mut self) {
        self.is_flush_due = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps that end in a flush, of a loop that launches one kernel with the grid of each step.
    fn flushed_steps(steps: u32, grid: fn(u32) -> u32) -> Vec<u32> {
        let (mut shapes, mut flushed) = (Shapes::default(), Vec::new());
        for step in 1..=steps {
            shapes.kernel((1, 1, [grid(step); 7]), b"k", &mut String::new());
            shapes.other(Handle::Graph(1));
            if shapes.starts_flush(Wait::Stream) {
                flushed.push(step);
            }
        }
        flushed
    }

    #[test]
    fn a_steady_loop_is_flushed_ever_more_rarely_and_a_new_shape_at_once() {
        assert_eq!(flushed_steps(100, |_| 1), [1, 3, 7, 15, 31, 63]);
        assert_eq!(flushed_steps(50, |step| u32::from(step == 40)), [1, 3, 7, 15, 31, 40]);
    }

    #[test]
    fn grids_that_keep_growing_do_not_flush_every_step() {
        assert_eq!(flushed_steps(1000, |step| step).iter().filter(|step| **step > 200).count(), 100);
    }

    #[test]
    fn a_handle_that_is_used_again_gets_a_new_shape() {
        let (mut shapes, mut text) = (Shapes::default(), String::new());
        let ids = [b"a", b"a", b"b"].map(|symbol| shapes.kernel((1, 1, [2; 7]), symbol, &mut text));
        assert_eq!(ids, [0, 0, 1]);
        assert!(text.ends_with("function\t1\tb\nshape\t1\t1\t2\t2\t2\t2\t2\t2\t2\n"));
        let first = shapes.other(Handle::Graph(5));
        assert_eq!(shapes.other(Handle::Graph(5)), first);
        shapes.forget_graph(5);
        assert_ne!(shapes.other(Handle::Graph(5)), first);
    }
}
