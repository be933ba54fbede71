//! The start of a trace, which was mapped into its process's memory and so is right however that ended.

use std::io::Read;

use anyhow::{Result, bail};
use perfgate_tracer::layout::{self, Counter};

pub struct Header {
    /// The first version of the format logs no calls and no memory.
    pub has_calls: bool,
    words: Vec<u64>,
}

impl Header {
    pub fn read(source: &mut dyn Read) -> Result<Self> {
        let mut magic = [0; layout::MAGIC.len()];
        if source.read_exact(&mut magic).is_ok() && [layout::MAGIC, layout::MAGIC_1].contains(&&magic) {
            let has_calls = magic == *layout::MAGIC;
            let size = if has_calls { layout::HEADER_BYTES - magic.len() } else { layout::COUNTERS * size_of::<u64>() };
            let mut bytes = vec![0; size];
            if source.read_exact(&mut bytes).is_ok() {
                let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
                return Ok(Self { has_calls, words });
            }
        }
        bail!("this is not a whole trace of this perfgate's; the disk may be full");
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.words[counter as usize]
    }

    pub fn peak_memory_bytes(&self, device: u32) -> Option<u64> {
        self.words.get(layout::COUNTERS..layout::COUNTERS + layout::DEVICES)?.get(device as usize).copied()
    }

    /// The word of a call, unless a later one has taken its place in the ring.
    pub fn call(&self, number: u64) -> Option<u64> {
        if self.counter(Counter::Calls).checked_sub(number)? > layout::RING_CALLS as u64 {
            return None;
        }
        self.words.get(layout::COUNTERS + layout::DEVICES + number as usize % layout::RING_CALLS).copied()
    }
}
