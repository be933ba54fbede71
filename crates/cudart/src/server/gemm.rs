//! cuBLAS's matrix product, on the CPU. Programs mostly use it as the reference for their own kernels.

use half::{bf16, f16};
use ptx_sim::gpu::{Area, Task};
use rayon::prelude::*;

/// A product counts against the budget for values as one warp instruction for this many multiplications.
const PRODUCTS_PER_INSTRUCTION: u64 = 256;
/// Each core takes this many columns of the result at a time.
const COLUMNS_PER_PART: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I32,
}

impl Element {
    /// Reads a `cudaDataType`.
    pub fn numbered(number: u32) -> Option<Self> {
        let all = [(0, Self::F32), (1, Self::F64), (2, Self::F16), (3, Self::I8), (10, Self::I32), (14, Self::Bf16)];
        all.into_iter().find(|(own, _)| *own == number).map(|(_, element)| element)
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().copied().map(value).collect()
        }
        match self {
            Self::F16 => each(bytes, |own| f16::from_le_bytes(own).into()),
            Self::Bf16 => each(bytes, |own| bf16::from_le_bytes(own).into()),
            Self::F32 => each(bytes, |own| f32::from_le_bytes(own).into()),
            Self::F64 => each(bytes, f64::from_le_bytes),
            Self::I8 => each(bytes, |own| i8::from_le_bytes(own).into()),
            Self::I32 => each(bytes, |own| i32::from_le_bytes(own).into()),
        }
    }

    fn encode(self, value: f64, out: &mut [u8]) {
        match self {
            Self::F16 => out.copy_from_slice(&f16::from_f64(value).to_le_bytes()),
            Self::Bf16 => out.copy_from_slice(&bf16::from_f64(value).to_le_bytes()),
            Self::F32 => out.copy_from_slice(&(value as f32).to_le_bytes()),
            Self::F64 => out.copy_from_slice(&value.to_le_bytes()),
            Self::I8 => out.copy_from_slice(&(value as i8).to_le_bytes()),
            Self::I32 => out.copy_from_slice(&(value as i32).to_le_bytes()),
        }
    }
}

/// A matrix in column-major order. The leading dimension and the batch's stride count elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub address: u64,
    pub element: Element,
    pub leading: u32,
    pub stride: i64,
    pub is_transposed: bool,
}

/// `c = alpha * a * b + beta * c`, for each of a batch.
#[derive(Clone, Debug)]
pub struct Gemm {
    pub name: String,
    /// These are m, n and k.
    pub sizes: [u32; 3],
    pub matrices: [Matrix; 3],
    pub alpha: f64,
    pub beta: f64,
    pub batch: u32,
}

impl Gemm {
    /// The areas of a, b and c in one product of the batch.
    pub fn areas(&self, index: u32) -> [Area; 3] {
        let [m, n, k] = self.sizes.map(u64::from);
        let area = |matrix: Matrix, rows: u64, columns: u64| {
            let (rows, columns) = if matrix.is_transposed { (columns, rows) } else { (rows, columns) };
            let size = matrix.element.bytes() as u64;
            let address =
                matrix.address.wrapping_add_signed(matrix.stride.wrapping_mul(i64::from(index) * size as i64));
            Area { address, width: rows * size, height: columns, pitch: u64::from(matrix.leading) * size }
        };
        [area(self.matrices[0], m, k), area(self.matrices[1], k, n), area(self.matrices[2], m, n)]
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        let products = self.sizes.into_iter().fold(1, |all: u64, size| all.saturating_mul(size.into()));
        (0..self.batch).map(move |index| {
            let ([a, b, output], gemm) = (self.areas(index), self.clone());
            Task {
                name: self.name.clone(),
                key: format!("{self:?}").into_bytes(),
                inputs: if products == 0 { Vec::new() } else { vec![a, b] },
                output,
                reads_output: self.beta != 0.0,
                instructions: products / PRODUCTS_PER_INSTRUCTION,
                run: Box::new(move |inputs, result| gemm.multiply(inputs, result)),
            }
        })
    }

    /// The columns of all matrices are packed.
    fn multiply(&self, inputs: &[Vec<u8>], result: &mut [u8]) {
        let ([m, n, k], [a, b, c]) = (self.sizes.map(|size| size as usize), self.matrices);
        let mut sums = vec![0.0; m * n];
        if let [left, right] = inputs {
            let (left, right) = (a.element.decode(left), b.element.decode(right));
            let left = view(&left, m, k, a.is_transposed);
            let right = view(&right, k, n, b.is_transposed);
            sums.par_chunks_mut(m * COLUMNS_PER_PART).enumerate().for_each(|(part, sums)| {
                let right = (&right.0[part * COLUMNS_PER_PART * right.2..], right.1, right.2);
                // SAFETY: each matrix has all the elements that these sizes and strides reach.
                unsafe {
                    let (a, b, c) = (left.0.as_ptr(), right.0.as_ptr(), sums.as_mut_ptr());
                    let [a_down, a_across, b_down, b_across] =
                        [left.1, left.2, right.1, right.2].map(|step| step as isize);
                    matrixmultiply::dgemm(
                        m,
                        k,
                        sums.len() / m,
                        1.0,
                        a,
                        a_down,
                        a_across,
                        b,
                        b_down,
                        b_across,
                        0.0,
                        c,
                        1,
                        m as isize,
                    );
                }
            });
        }
        let olds = c.element.decode(result);
        for ((out, sum), old) in result.chunks_exact_mut(c.element.bytes()).zip(sums).zip(olds) {
            c.element.encode(self.alpha * sum + if self.beta == 0.0 { 0.0 } else { self.beta * old }, out);
        }
    }
}

/// The elements, with the steps to the next row and to the next column.
fn view(elements: &[f64], rows: usize, columns: usize, is_transposed: bool) -> (&[f64], usize, usize) {
    if is_transposed { (&elements[..rows * columns], columns, 1) } else { (&elements[..rows * columns], 1, rows) }
}
