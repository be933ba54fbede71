//! Warp instructions a second, with the meter and without it, on the kernels of examples/cuda.
//!
//! ```sh
//! nvcc -O3 -arch=sm_90 -ptx examples/cuda/kernels.cu -o target/kernels.ptx
//! RAYON_NUM_THREADS=1 cargo bench -p perfgate-ptx-sim -- $PWD/target/kernels.ptx
//! ```

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use ptx_sim::gpu::{Area, Call, Gpu, Options};
use ptx_sim::{Assembled, Device};

#[derive(Clone, Copy)]
enum Argument {
    Buffer,
    Int(u32),
    Float(f32),
}
use Argument::{Buffer, Float, Int};

const N: u32 = 1 << 22;
const BUFFER_BYTES: u64 = 4 * N as u64 + 4096;

/// A kernel's name, its grid, its block, its dynamic shared memory and its arguments.
type Case = (&'static str, [u32; 2], [u32; 2], u32, &'static [Argument]);

const ORDINARY: [Case; 12] = [
    ("vector_add", [N / 256, 1], [256, 1], 0, &[Buffer, Buffer, Buffer, Int(N)]),
    ("scale_copy", [N / 256, 1], [256, 1], 0, &[Buffer, Buffer, Int(N)]),
    ("transpose", [64, 64], [32, 8], 0, &[Buffer, Buffer, Int(2048)]),
    ("horner", [132, 1], [128, 1], 0, &[Buffer, Float(0.999), Int(8192)]),
    ("staged_sum", [1056, 1], [256, 1], 0, &[Buffer, Float(0.25), Int(32)]),
    ("relu_stride", [2112, 1], [256, 1], 0, &[Buffer, Buffer, Int(N)]),
    ("window_mix", [N / 256, 1], [256, 1], 0, &[Buffer, Buffer, Int(3), Int(N)]),
    ("conv1d", [N / 128, 1], [128, 1], 0, &[Buffer, Buffer, Int(N)]),
    ("sgemm", [16, 16], [32, 32], 0, &[Buffer, Buffer, Buffer, Int(512)]),
    ("logistic", [4096, 1], [256, 1], 0, &[Buffer, Int(256)]),
    ("piecewise", [1024, 1], [256, 1], 0, &[Buffer, Int(512)]),
    ("staged_copy", [N / 256, 1], [256, 1], 1024, &[Buffer, Buffer, Int(N)]),
];
const WMMA: Case = ("hgemm", [16, 64], [128, 1], 0, &[Buffer, Buffer, Buffer, Int(1024)]);

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with("--"));
    let ptx = std::fs::read_to_string(words.next().ok_or("give the PTX of examples/cuda/kernels.cu")?)?;
    let only = words.next().unwrap_or_default();
    println!("{:12} {:>8} {:>8}  million warp instructions a second", "", "meter", "values");
    let mut all = Vec::new();
    for case in ORDINARY.iter().chain([&WMMA]).filter(|case| case.0.contains(&only)) {
        let [metered, values] = speeds(&ptx, case)?;
        println!("{:12} {metered:8.1} {values:8.1}", case.0);
        all.push([metered, values]);
    }
    let ordinary = &all[..all.len().min(ORDINARY.len())];
    let [metered, values] =
        [0, 1].map(|way| (ordinary.iter().map(|own| own[way].ln()).sum::<f64>() / ordinary.len() as f64).exp());
    println!("{:12} {metered:8.1} {values:8.1}  the geometric mean of all but hgemm", "ordinary");
    Ok(())
}

fn speeds(ptx: &str, &(name, grid, block, dynamic_shared_bytes, arguments): &Case) -> Result<[f64; 2], Box<dyn Error>> {
    let check = Arc::new(|| Ok(()));
    let options = Options { sample_blocks: 512, max_block_instructions: u64::MAX, value_budget: u64::MAX, check };
    let (mut gpu, module) = (Gpu::new(Device::built_in("h100")?, options), ptx_sim::parse(ptx)?);
    let symbol = module.kernel_symbols().find(|symbol| symbol.contains(name)).ok_or(name)?.to_owned();
    let module = gpu.load(module, &[])?;
    let kernel = gpu.kernel(module, &symbol, Assembled { registers: 32, ..Assembled::default() })?;
    let (mut parameters, mut buffers) = (Vec::new(), Vec::new());
    for (argument, place) in arguments.iter().zip(gpu.attributes(kernel).parameters.clone()) {
        parameters.resize(place.start, 0);
        match *argument {
            Int(value) => parameters.extend(value.to_le_bytes()),
            Float(value) => parameters.extend(value.to_le_bytes()),
            Buffer => {
                let address = gpu.allocate(BUFFER_BYTES).ok_or("no memory")?;
                gpu.write(Area::flat(address, BUFFER_BYTES), vec![0x3c - buffers.len() as u8; BUFFER_BYTES as usize])?;
                buffers.push(Area::flat(address, 1));
                parameters.extend(address.to_le_bytes());
            }
        }
    }
    let read_all = |gpu: &mut Gpu| buffers.iter().try_for_each(|buffer| gpu.read(*buffer).map(drop));
    read_all(&mut gpu)?;

    let (grid, block) = ([grid[0], grid[1], 1], [block[0], block[1], 1]);
    let began = Instant::now();
    let timing = gpu.launch(&Call {
        kernel,
        grid,
        block,
        cluster: None,
        dynamic_shared_bytes,
        is_cooperative: false,
        parameters,
    })?;
    let metered = gpu.timing(timing)?.instructions as f64 / began.elapsed().as_secs_f64();
    let began = Instant::now();
    read_all(&mut gpu)?;
    Ok([metered / 1e6, gpu.computed_instructions() as f64 / began.elapsed().as_secs_f64() / 1e6])
}
