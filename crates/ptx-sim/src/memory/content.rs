//! What a buffer holds. Bytes that follow from a rule take up no room until something changes them.

use std::ops::DerefMut;
use std::sync::Arc;

use crate::launch::Random;
use crate::number::{F16, Rounding};

/// Memory that a program's host code sees too.
pub type HostMemory = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

pub enum Content {
    Byte(u8),
    /// The buffer starts with these bytes, and the rest is zero.
    Bytes(Arc<Vec<u8>>),
    Random(Random),
    Host(HostMemory),
}

impl Content {
    /// The first bytes, as far as they are stored.
    #[inline(always)]
    pub fn stored(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Host(memory) => memory,
            Self::Byte(_) | Self::Random(_) => &[],
        }
    }

    /// Stores all the buffer's `bytes`, and returns them.
    pub fn stored_mut(&mut self, bytes: usize) -> &mut [u8] {
        if self.stored().len() < bytes {
            // Zeros are not written, so the system hands out only the pages that are used later.
            let mut all = vec![0; bytes];
            if !matches!(self, Self::Byte(0)) {
                self.copy_to(0, &mut all);
            }
            *self = Self::Bytes(Arc::new(all));
        }
        match self {
            Self::Bytes(all) => Arc::make_mut(all).as_mut_slice(),
            Self::Host(memory) => memory,
            Self::Byte(_) | Self::Random(_) => &mut [],
        }
    }

    #[inline(always)]
    pub fn copy_to(&self, offset: usize, out: &mut [u8]) {
        match (self.stored().get(offset..offset + out.len()), self) {
            (Some(bytes), _) => out.copy_from_slice(bytes),
            (None, Self::Byte(byte)) => out.fill(*byte),
            (None, Self::Random(random)) => copy_random(random, offset, out),
            (None, _) => {
                let rest = self.stored().get(offset..).unwrap_or_default();
                out.fill(0);
                out[..rest.len()].copy_from_slice(rest);
            }
        }
    }
}

/// Floats are uniform in [-1, 1), and exact in their type.
fn copy_random(random: &Random, offset: usize, out: &mut [u8]) {
    let uniform = |bits: u64, kept: u32| (bits >> (64 - kept)) as i64 as f64 / (1u64 << (kept - 1)) as f64 - 1.0;
    match random.kind.name {
        "f32" => copy_elements(random, offset, out, |bits| (uniform(bits, 24) as f32).to_bits().into()),
        "f64" => copy_elements(random, offset, out, |bits| uniform(bits, 53).to_bits()),
        "f16" => copy_elements(random, offset, out, |bits| F16.encode(uniform(bits, 8), Rounding::Nearest)),
        "bf16" => copy_elements(random, offset, out, |bits| ((uniform(bits, 8) as f32).to_bits() >> 16).into()),
        _ => copy_elements(random, offset, out, |bits| random.below.map_or(bits, |below| bits % below)),
    }
}

#[inline(always)]
fn copy_elements(random: &Random, offset: usize, mut out: &mut [u8], element: impl Fn(u64) -> u64) {
    let size = random.kind.bytes;
    let (mut index, mut skipped) = (offset >> size.trailing_zeros(), offset & (size - 1));
    while let Some(part) = out.split_off_mut(..out.len().min(size - skipped)).filter(|part| !part.is_empty()) {
        let bits = element(split_mix(random.seed, index as u64)) >> (8 * skipped);
        part.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        index += 1;
        skipped = 0;
    }
}

/// SplitMix64, which can start at any index.
fn split_mix(seed: u64, index: u64) -> u64 {
    let mut bits =
        (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(seed.wrapping_mul(0xd1b5_4a32_d192_ed03));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
