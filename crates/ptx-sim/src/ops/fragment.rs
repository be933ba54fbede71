//! How a matrix is spread over a warp's registers.

use crate::number::Type;
use crate::registers::{LANES, Lanes, Register, per_lane};

/// The largest operand has 16 by 64 elements of four bits.
const MAX_ELEMENTS: usize = 1024;

/// A matrix in a warp's registers, as tiles of eight rows in column-major order.
///
/// Four lanes share a tile's row, and each holds `run` adjacent elements.
/// The rows of a B operand are the product's columns, so that both inputs run along k.
#[derive(Clone)]
pub struct Fragment {
    pub element: Type,
    pub rows: usize,
    pub columns: usize,
    pub run: usize,
    pub registers: Vec<Register>,
}

impl Fragment {
    pub fn new(
        element: Type,
        [rows, columns]: [usize; 2],
        is_sum: bool,
        registers: Vec<Register>,
    ) -> Result<Self, String> {
        let mut fragment = Self { element, rows, columns, run: 2, registers };
        if !is_sum {
            fragment.run = fragment.per_register();
        }
        let fits = element.bits >= 4
            && !element.is_pair
            && (1..=MAX_ELEMENTS).contains(&(rows * columns))
            && rows % 8 == 0
            && columns % (4 * fragment.run) == 0
            && fragment.run >= fragment.per_register()
            && fragment.registers.len() >= fragment.used_registers();
        if fits { Ok(fragment) } else { Err("it lacks this shape with these types".to_owned()) }
    }

    pub fn per_register(&self) -> usize {
        (32 / self.element.bits as usize).max(1)
    }

    /// `wmma` gives half-precision inputs more registers than this, and the extra ones repeat the first.
    pub fn used_registers(&self) -> usize {
        self.rows * self.columns / LANES / self.per_register()
    }

    /// The row and column of a lane's element of this number.
    pub fn position(&self, lane: usize, number: usize) -> (usize, usize) {
        let (tile, tiles_down) = (number / self.run, self.rows / 8);
        (tile % tiles_down * 8 + lane / 4, (tile / tiles_down * 4 + lane % 4) * self.run + number % self.run)
    }
}

/// Transposes an 8 by 8 tile of 16-bit elements, of which each lane holds two.
#[inline(always)]
pub fn transposed(tile: &Lanes<u32>) -> Lanes<u32> {
    let element = |row: usize, column: usize| tile[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    per_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}
