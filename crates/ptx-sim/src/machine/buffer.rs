//! A buffer of global memory. Only the pages that are written take up room.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::launch::Random;
use crate::number::{F16, Rounding};

pub const PAGE_BYTES: usize = 1024;

/// What a buffer holds before the launch.
#[derive(Clone)]
pub enum Content {
    Byte(u8),
    /// The buffer starts with these bytes, and the rest is zero.
    Bytes(Rc<[u8]>),
    Random(Random),
}

impl Content {
    #[inline(always)]
    pub fn copy_to(&self, offset: usize, out: &mut [u8]) {
        match self {
            Self::Byte(byte) => out.fill(*byte),
            Self::Bytes(bytes) => match bytes.get(offset..offset + out.len()) {
                Some(bytes) => out.copy_from_slice(bytes),
                None => (offset..).zip(out).for_each(|(at, byte)| *byte = bytes.get(at).copied().unwrap_or(0)),
            },
            Self::Random(random) => copy_random(random, offset, out),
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

#[derive(Clone)]
pub struct Buffer {
    /// The name that error messages use.
    pub label: String,
    pub bytes: u64,
    pub content: Content,
    pages: FxHashMap<usize, Box<[u8; PAGE_BYTES]>>,
}

impl Buffer {
    pub fn new(label: String, bytes: u64, content: Content) -> Self {
        Self { label, bytes, content, pages: FxHashMap::default() }
    }

    pub fn written_bytes(&self) -> usize {
        self.pages.len() * PAGE_BYTES
    }

    /// `out` must be no longer than a page.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        match out.split_at_mut_checked(PAGE_BYTES - offset % PAGE_BYTES) {
            Some((first, rest)) if !rest.is_empty() => {
                self.read_in_page(offset, first);
                self.read_in_page(offset + first.len(), rest);
            }
            _ => self.read_in_page(offset, out),
        }
    }

    #[inline(always)]
    fn read_in_page(&self, offset: usize, out: &mut [u8]) {
        match self.pages.get(&(offset / PAGE_BYTES)) {
            Some(page) => out.copy_from_slice(&page[offset % PAGE_BYTES..][..out.len()]),
            None => self.content.copy_to(offset, out),
        }
    }

    pub fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        while let Some(part) =
            bytes.split_off(..bytes.len().min(PAGE_BYTES - offset % PAGE_BYTES)).filter(|part| !part.is_empty())
        {
            let page = self.pages.entry(offset / PAGE_BYTES).or_insert_with(|| {
                let mut page = Box::new([0; PAGE_BYTES]);
                self.content.copy_to(offset - offset % PAGE_BYTES, &mut page[..]);
                page
            });
            page[offset % PAGE_BYTES..][..part.len()].copy_from_slice(part);
            offset += part.len();
        }
    }
}
