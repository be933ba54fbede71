//! A buffer of global memory. Only the pages that are written take up room.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::model::sim_launch::Random;
use crate::sim::number::{BF16, F16, Rounding};

pub const PAGE_BYTES: usize = 512;

/// What a buffer holds before the launch.
#[derive(Clone)]
pub enum Content {
    Byte(u8),
    /// Followed by zeros.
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

fn copy_random(random: &Random, offset: usize, out: &mut [u8]) {
    let (size, shift) = (random.kind.bytes, random.kind.bytes.trailing_zeros());
    let (mut bits, mut index) = (0, usize::MAX);
    for (at, byte) in (offset..).zip(out) {
        if at >> shift != index {
            index = at >> shift;
            bits = element(random, index as u64);
        }
        *byte = (bits >> ((at & (size - 1)) * 8)) as u8;
    }
}

/// SplitMix64, which can start at any index. Floats are uniform in [-1, 1) and exact in their type.
fn element(random: &Random, index: u64) -> u64 {
    let mut bits =
        (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(random.seed.wrapping_mul(0xd1b5_4a32_d192_ed03));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^= bits >> 31;
    let uniform = |kept: u32| (bits >> (64 - kept)) as i64 as f64 / (1u64 << (kept - 1)) as f64 - 1.0;
    match random.kind.name {
        "f32" => (uniform(24) as f32).to_bits().into(),
        "f64" => uniform(53).to_bits(),
        "f16" => F16.encode(uniform(8), Rounding::Nearest),
        "bf16" => BF16.encode(uniform(8), Rounding::Nearest),
        _ => random.below.map_or(bits, |below| bits % below),
    }
}

#[derive(Clone)]
pub struct Buffer {
    /// As an error names it.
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

    /// Within one page, as every aligned access is.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        match self.pages.get(&(offset / PAGE_BYTES)) {
            Some(page) => out.copy_from_slice(&page[offset % PAGE_BYTES..][..out.len()]),
            None => self.content.copy_to(offset, out),
        }
    }

    #[inline(always)]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let page = self.pages.entry(offset / PAGE_BYTES).or_insert_with(|| {
            let mut page = Box::new([0; PAGE_BYTES]);
            self.content.copy_to(offset - offset % PAGE_BYTES, &mut page[..]);
            page
        });
        page[offset % PAGE_BYTES..][..bytes.len()].copy_from_slice(bytes);
    }
}
