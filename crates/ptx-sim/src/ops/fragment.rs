//! How a matrix is spread over a warp's registers, and the product of such matrices.

use std::array::from_fn;

use multiversion::multiversion;

use crate::number::{BF16, F16, F32, Rounding, Type};
use crate::registers::{LANES, Lanes, Mask, Register, Registers, Value, per_lane};

/// The largest operand has 16 by 64 elements of four bits.
const MAX_ELEMENTS: usize = 1024;

/// Where one element of a fragment lies: its register, its shift in that register, and each lane's index in the matrix.
type Place = (Register, u32, Lanes<u16>);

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

    fn places(&self, index: impl Fn(usize, usize) -> usize) -> Vec<Place> {
        let place = |number: usize| {
            let indices = from_fn(|lane| self.position(lane, number)).map(|(row, column)| index(row, column) as u16);
            let shift = (number % self.per_register()) as u32 * self.element.bits;
            (self.registers[number / self.per_register()], shift, indices)
        };
        (0..self.rows * self.columns / LANES).map(place).collect()
    }
}

/// `d = a * b + c`, summed in double precision and rounded once.
pub fn product([d, a, b, c]: [Fragment; 4], saturates: bool) -> impl Fn(&mut Registers, Mask) {
    let (m, n, k) = (a.rows, b.rows, a.columns);
    let of_sum = |row, column| row * n + column;
    let inputs = [
        (a.element, a.places(|row, column| row * k + column)),
        (b.element, b.places(|row, column| column * n + row)),
        (c.element, c.places(of_sum)),
    ];
    let outputs = d.places(of_sum);
    let matrices = std::cell::RefCell::new([m * k, k * n, m * n].map(|elements| vec![0.0; elements]));
    move |registers, mask| {
        let mut matrices = matrices.borrow_mut();
        for ((element, places), matrix) in inputs.iter().zip(&mut *matrices) {
            match element.format() {
                Some(F16) => gather(registers, places, matrix, |bits| F16.decode(bits)),
                Some(BF16) => gather(registers, places, matrix, |bits| BF16.decode(bits)),
                Some(F32) => gather(registers, places, matrix, |bits| F32.decode(bits)),
                Some(format) => gather(registers, places, matrix, |bits| format.decode(bits)),
                None => gather(registers, places, matrix, |bits| element.extend(bits) as i64 as f64),
            }
        }
        let [left, right, sum] = &mut *matrices;
        multiply(left, right, sum, n, k);
        let mut packed = [0; LANES];
        for (register, shift, indices) in &outputs {
            let bits = encode(d.element, per_lane(|lane| sum[usize::from(indices[lane])]), saturates);
            packed = if *shift == 0 { bits } else { per_lane(|lane| packed[lane] | bits[lane] << shift) };
            registers.write(*register, mask, &packed);
        }
    }
}

#[inline(always)]
fn gather(registers: &Registers, places: &[Place], matrix: &mut [f64], decode: impl Fn(u64) -> f64) {
    for (register, shift, indices) in places {
        let bits = registers.read::<u64>(*register);
        let values = per_lane(|lane| decode(bits[lane] >> shift));
        indices.iter().zip(&values).for_each(|(index, value)| matrix[usize::from(*index)] = *value);
    }
}

fn encode(element: Type, values: Lanes<f64>, saturates: bool) -> Lanes<u64> {
    match element.format() {
        Some(F32) => per_lane(|lane| (values[lane] as f32).to_raw()),
        Some(format) => values.map(|value| format.encode(value, Rounding::Nearest)),
        None => values.map(|value| if saturates { value as i32 as u64 } else { value as i64 as u64 }),
    }
}

/// `n` is a multiple of eight.
#[multiversion(targets("x86_64+avx2"))]
fn multiply(left: &[f64], right: &[f64], sum: &mut [f64], n: usize, k: usize) {
    let right = right.as_chunks::<8>().0;
    for (sums, factors) in sum.chunks_exact_mut(n).zip(left.chunks_exact(k)) {
        for (part, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let mut totals = *sums;
            for (step, factor) in factors.iter().enumerate() {
                totals
                    .iter_mut()
                    .zip(&right[step * (n / 8) + part])
                    .for_each(|(total, other)| *total += factor * other);
            }
            *sums = totals;
        }
    }
}

/// Transposes an 8 by 8 tile of 16-bit elements, of which each lane holds two.
pub fn transposed(tile: &Lanes<u32>) -> Lanes<u32> {
    let element = |row: usize, column: usize| tile[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    per_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}
