//! The product of matrices in a warp's registers: `d = a * b + c`, summed in double precision and rounded once.
//!
//! A *plane* is one element of each lane. A sum's two planes of one tile hold eight rows of four lanes, so four lanes'
//! sums fit a vector, and only `b` has to be put in another order.

use std::cell::RefCell;

use multiversion::multiversion;

use super::fragment::Fragment;
use super::{Compute, Decoded};
use crate::number::{BF16, F16, F32, F64, Rounding, TF32};
use crate::registers::{LANES, Lanes, Mask, Registers, Value, per_lane};

/// A step along k: `a`'s plane for the first tile of rows, with the lane in each group of four, and `b`'s.
#[derive(Clone, Copy)]
struct Step {
    a_plane: usize,
    a_lane: usize,
    b_plane: usize,
    b_lane: usize,
}

struct Product {
    fragments: [Fragment; 4],
    steps: Vec<Step>,
    saturates: bool,
}

thread_local! {
    /// The planes of `a`, `b` and the sum.
    static PLANES: RefCell<[Vec<Lanes<f64>>; 3]> = RefCell::default();
}

pub fn decode(fragments: [Fragment; 4], saturates: bool) -> Decoded<Compute> {
    let [d, a, b, c] = &fragments;
    if d.run != 2 || c.run != 2 {
        return Err("it lacks this shape with these types".to_owned());
    }
    let place = |own: &Fragment, k: usize| (k / own.run / 4 * (own.rows / 8) * own.run + k % own.run, k / own.run % 4);
    let step = |k| {
        let ((a_plane, a_lane), (b_plane, b_lane)) = (place(a, k), place(b, k));
        Step { a_plane, a_lane, b_plane, b_lane }
    };
    let product = Product { steps: (0..a.columns).map(step).collect(), fragments, saturates };
    Ok(Box::new(move |registers, mask| PLANES.with_borrow_mut(|planes| compute(&product, planes, registers, mask))))
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+popcnt"))]
fn compute(product: &Product, planes: &mut [Vec<Lanes<f64>>; 3], registers: &mut Registers, mask: Mask) {
    let ([d, a, b, c], [left, right, sums]) = (&product.fragments, planes);
    for (fragment, planes) in [(a, &mut *left), (b, &mut *right), (c, &mut *sums)] {
        unpack(fragment, registers, planes);
    }
    // A lane of `b` has one column, and a lane of the sum has two neighbours, of which each plane holds one.
    for plane in right.iter_mut().take(b.planes()) {
        let old = *plane;
        *plane = per_lane(|at| old[(at % 4 * 2 + at / 4 % 2) * 4 + at / 8]);
    }
    let tiles_down = a.rows / 8;
    for (tile, sums) in sums[..c.planes()].as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let (left, right) = (&left[tile % tiles_down * a.run..], &right[tile / tiles_down * b.run..]);
        for half in 0..2 {
            let mut totals = [[[0.0; 4]; 2]; 4];
            for (row, totals) in totals.iter_mut().enumerate() {
                *totals = [0, 1].map(|plane| sums[plane].as_chunks::<4>().0[half * 4 + row]);
            }
            for step in &product.steps {
                let factors = &left[step.a_plane].as_chunks::<16>().0[half];
                let others = right[step.b_plane].as_chunks::<8>().0[step.b_lane % 4];
                for (row, totals) in totals.iter_mut().enumerate() {
                    let factor = factors[row * 4 + step.a_lane % 4];
                    for (total, other) in totals.as_flattened_mut().iter_mut().zip(others) {
                        *total = factor.mul_add(other, *total);
                    }
                }
            }
            for (row, totals) in totals.iter().enumerate() {
                for plane in 0..2 {
                    sums[plane].as_chunks_mut::<4>().0[half * 4 + row] = totals[plane];
                }
            }
        }
    }
    pack(d, &sums[..d.planes()], product.saturates, registers, mask);
}

impl Fragment {
    fn planes(&self) -> usize {
        self.rows * self.columns / LANES
    }
}

#[inline(always)]
fn unpack(fragment: &Fragment, registers: &Registers, planes: &mut Vec<Lanes<f64>>) {
    if planes.len() < fragment.planes() {
        planes.resize(fragment.planes(), [0.0; LANES]);
    }
    let (element, per_register) = (fragment.element, fragment.per_register());
    for (register, planes) in fragment.registers.iter().zip(planes[..fragment.planes()].chunks_mut(per_register)) {
        let (words, _) = registers.rows(*register);
        for (plane, number) in planes.iter_mut().zip(0..) {
            let bits = |lane: usize| u64::from(words[lane] >> (number * element.bits % 32));
            *plane = match element.format() {
                Some(F16) => per_lane(|lane| F16.decode(bits(lane))),
                Some(BF16) => per_lane(|lane| BF16.decode(bits(lane))),
                Some(F32) => per_lane(|lane| F32.decode(bits(lane))),
                Some(TF32) => per_lane(|lane| F32.decode(bits(lane) & !0x1fff)),
                Some(F64) => registers.read(*register),
                Some(format) => per_lane(|lane| format.decode(bits(lane))),
                None => per_lane(|lane| f64::from(element.extend(bits(lane)) as i32)),
            };
        }
    }
}

#[inline(always)]
fn pack(fragment: &Fragment, planes: &[Lanes<f64>], saturates: bool, registers: &mut Registers, mask: Mask) {
    let element = fragment.element;
    for (register, planes) in fragment.registers.iter().zip(planes.chunks(fragment.per_register())) {
        if element.format() == Some(F32) {
            registers.write(*register, mask, &per_lane(|lane| planes[0][lane] as f32));
            continue;
        }
        let mut packed = [0; LANES];
        for (plane, number) in planes.iter().zip(0..) {
            let bits: Lanes<u64> = match element.format() {
                Some(F16) => per_lane(|lane| F16.nearest_half(plane[lane].into()).into()),
                Some(F64) => per_lane(|lane| plane[lane].to_raw()),
                Some(format) => per_lane(|lane| format.encode(plane[lane], Rounding::Nearest)),
                None if saturates => per_lane(|lane| plane[lane] as i32 as u64),
                None => per_lane(|lane| plane[lane] as i64 as u64),
            };
            packed = per_lane(|lane| packed[lane] | bits[lane] << (number * element.bits));
        }
        registers.write(*register, mask, &packed);
    }
}
