//! CUPTI's activity records, read by offset.
//!
//! The offsets are those of the prefix that `CUpti_ActivityKernel3` to `13` share, and likewise for copies
//! and memsets, so that one build serves every CUDA release.

use std::ffi::{CStr, c_char};
use std::fmt::Write;

use crate::layout;
use crate::sink::Names;

const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const CONCURRENT_KERNEL: u32 = 10;
const PEER_MEMCPY: u32 = 22;
pub const KINDS: [u32; 4] = [CONCURRENT_KERNEL, MEMCPY, MEMSET, PEER_MEMCPY];

unsafe fn field<T>(record: *const u8, offset: usize) -> T {
    // SAFETY: the caller knows the record's layout.
    unsafe { record.add(offset).cast::<T>().read_unaligned() }
}

/// # Safety
/// `record` must be a whole activity record.
pub unsafe fn write(record: *const u8, text: &mut String, names: &mut Names) {
    // SAFETY: each offset lies within a record of the kind that it is read from.
    unsafe {
        let kind: u32 = field(record, 0);
        if !KINDS.contains(&kind) {
            return;
        }
        let [start, end]: [u64; 2] = field(record, 16);
        if kind != CONCURRENT_KERNEL {
            let name = if kind == MEMSET { "memset" } else { copy_name(field(record, 4)) };
            let (id, device, bytes) =
                (names.id(name.as_bytes(), text), field::<u32>(record, 32), field::<u64>(record, 8));
            let _ = writeln!(text, "{}\t{id}\t{device}\t{start}\t{end}\t{bytes}", layout::TRANSFER);
            return;
        }
        let symbol: *const c_char = field(record, 104);
        let id = names.id(if symbol.is_null() { b"unnamed kernel" } else { CStr::from_ptr(symbol).to_bytes() }, text);
        let _ = write!(text, "{}\t{id}\t{}\t{start}\t{end}", layout::KERNEL, field::<u32>(record, 40));
        let [grid_and_block @ .., static_shared, dynamic_shared]: [u32; 8] = field(record, 52);
        for number in grid_and_block.into_iter().chain([
            field::<u16>(record, 6).into(),
            static_shared,
            dynamic_shared,
            field(record, 92),
        ]) {
            let _ = write!(text, "\t{number}");
        }
        text.push('\n');
    }
}

/// By `CUpti_ActivityMemcpyKind`. A CUDA array lies on the device.
fn copy_name(kind: u8) -> &'static str {
    match kind {
        1 | 3 => "copy host to device",
        2 | 4 => "copy device to host",
        5..=8 => "copy device to device",
        9 => "copy host to host",
        10 => "copy peer to peer",
        _ => "copy of unknown kind",
    }
}
