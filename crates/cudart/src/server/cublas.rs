//! cuBLAS's handles, its copies and its plain matrix products.

use ptx_sim::gpu::Area;
use rustc_hash::FxHashMap;

use super::commands::Command;
use super::error::{Code, Error, Result, require, unsupported};
use super::gemm::{Element, Gemm, Matrix};
use super::runtime::Runtime;

const NOT_INITIALIZED: u32 = 1;
const INVALID_VALUE: u32 = 7;

#[derive(Clone, Copy, Default)]
struct Handle {
    stream: u64,
    math_mode: u32,
    pointer_mode: u32,
}

#[derive(Default)]
pub struct Handles(FxHashMap<u64, Handle>);

impl Handles {
    fn get(&mut self, handle: u64) -> Result<&mut Handle> {
        Ok(self.0.get_mut(&handle).ok_or(Code::InvalidResourceHandle)?)
    }
}

/// The `cublasStatus_t` that stands for an error of the runtime.
pub fn status(code: Code) -> u64 {
    if code == Code::InvalidResourceHandle { NOT_INITIALIZED.into() } else { INVALID_VALUE.into() }
}

pub fn status_name(status: u32) -> &'static str {
    match status {
        0 => "CUBLAS_STATUS_SUCCESS",
        NOT_INITIALIZED => "CUBLAS_STATUS_NOT_INITIALIZED",
        INVALID_VALUE => "CUBLAS_STATUS_INVALID_VALUE",
        _ => "<unknown>",
    }
}

/// The type of `alpha` and `beta` under a `cublasComputeType_t`.
fn scalar_type(compute: u64) -> Element {
    match compute as u32 {
        64 | 65 => Element::F16,
        70 | 71 => Element::F64,
        72 | 73 => Element::I32,
        _ => Element::F32,
    }
}

/// Sizes are C's `int`, and may not be negative.
fn size(word: u64) -> Result<u32> {
    Ok(u32::try_from(word as i32).map_err(|_| Code::InvalidValue)?)
}

impl Runtime<'_> {
    pub fn cublas_call(&mut self, name: &str, words: &[u64]) -> Result {
        match (name, words) {
            ("cublasCreate_v2", &[out]) => {
                let handle = self.new_handle();
                self.cublas.0.insert(handle, Handle::default());
                self.process.put_word(out, handle)?;
            }
            ("cublasDestroy_v2", [handle]) => {
                require(self.cublas.0.remove(handle).is_some(), Code::InvalidResourceHandle)?
            }
            ("cublasGetVersion_v2", &[_, out]) => {
                self.process.put_int(out, 10_000 * self.process.runtime_major as u32)?
            }
            ("cublasSetStream_v2", &[handle, stream]) => self.cublas.get(handle)?.stream = stream,
            ("cublasGetStream_v2", &[handle, out]) => self.process.put_word(out, self.cublas.get(handle)?.stream)?,
            ("cublasSetMathMode", &[handle, mode]) => self.cublas.get(handle)?.math_mode = mode as u32,
            ("cublasGetMathMode", &[handle, out]) => self.process.put_int(out, self.cublas.get(handle)?.math_mode)?,
            ("cublasSetPointerMode_v2", &[handle, mode]) => self.cublas.get(handle)?.pointer_mode = mode as u32,
            ("cublasGetPointerMode_v2", &[handle, out]) => {
                self.process.put_int(out, self.cublas.get(handle)?.pointer_mode)?
            }
            ("cublasSetWorkspace_v2" | "cublasSetAtomicsMode" | "cublasLoggerConfigure", []) => {}
            ("cublasSetVector" | "cublasGetVector", &[count, bytes, from, from_step, to, to_step]) => {
                self.copy_matrix([1, count, bytes], [to, to_step], [from, from_step])?;
            }
            ("cublasSetMatrix" | "cublasGetMatrix", &[rows, columns, bytes, from, from_leading, to, to_leading]) => {
                self.copy_matrix([rows, columns, bytes], [to, to_leading], [from, from_leading])?;
            }
            _ if name.starts_with("cublas") && name.to_lowercase().contains("gemm") => self.gemm(name, words)?,
            _ => return Err(Error::Unknown),
        }
        Ok(())
    }

    fn copy_matrix(&mut self, [rows, columns, bytes]: [u64; 3], to: [u64; 2], from: [u64; 2]) -> Result {
        let [rows, height, bytes] = [size(rows)?, size(columns)?, size(bytes)?].map(u64::from);
        let area = |[address, leading]: [u64; 2]| Area {
            address,
            width: rows * bytes,
            height,
            pitch: u64::from(leading as u32) * bytes,
        };
        self.submit_and_wait(Command::Copy { to: area(to), from: area(from) })
    }

    /// The variants differ in whether each matrix is followed by its type, and by its stride in a batch.
    fn gemm(&mut self, name: &str, words: &[u64]) -> Result {
        let &[handle, transposes_a, transposes_b, m, n, k, ref rest @ ..] = words else { return Err(Error::Unknown) };
        let (has_types, is_batch) = (name.ends_with("Ex"), name.contains("StridedBatched"));
        let named = match name.strip_prefix("cublas").and_then(|rest| rest.chars().next()) {
            Some('S') => Some(Element::F32),
            Some('D') => Some(Element::F64),
            Some('H') => Some(Element::F16),
            _ => None,
        };
        let mut rest = rest.iter().copied();
        let mut next = || rest.next().unwrap_or(0);
        let matrix = |next: &mut dyn FnMut() -> u64, transposes: u64| -> Result<Matrix> {
            let address = next();
            let element = if has_types { Element::numbered(next() as u32) } else { named };
            let element = element.ok_or_else(|| unsupported(&format!("`{name}` with these types")))?;
            let leading = size(next())?;
            Ok(Matrix {
                address,
                element,
                leading,
                stride: if is_batch { next() as i64 } else { 0 },
                is_transposed: transposes as u32 != 0,
            })
        };
        let (alpha, a, b) = (next(), matrix(&mut next, transposes_a)?, matrix(&mut next, transposes_b)?);
        let (beta, c) = (next(), matrix(&mut next, 0)?);
        let batch = if is_batch { size(next())? } else { 1 };
        let scalar = named.unwrap_or_else(|| scalar_type(next()));

        let stream = self.cublas.get(handle)?.stream;
        let (alpha, beta) = (self.scalar(alpha, scalar)?, self.scalar(beta, scalar)?);
        let name = name.trim_end_matches("_v2").to_owned();
        let gemm = Gemm { name, sizes: [size(m)?, size(n)?, size(k)?], matrices: [a, b, c], alpha, beta, batch };
        if gemm.sizes[0] == 0 || gemm.sizes[1] == 0 || batch == 0 {
            return Ok(());
        }
        for area in gemm.areas(0).into_iter().chain(gemm.areas(batch - 1)).filter(|area| area.width * area.height > 0) {
            require(self.locate(area)?.1, Code::InvalidValue)?;
        }
        self.submit(stream, Command::Gemm(gemm))
    }

    fn scalar(&mut self, address: u64, element: Element) -> Result<f64> {
        let area = Area::flat(address, element.bytes() as u64);
        let bytes = if self.locate(area)?.1 { self.gpu.read(area)? } else { self.process.read(area)? };
        Ok(element.decode(&bytes).first().copied().unwrap_or(0.0))
    }
}
