//! Turns CUPTI's activity records into lines of the trace.

use std::ffi::CStr;
use std::fmt::Write;

use super::abi::activity_kind::{CONCURRENT_KERNEL, MEMCPY, MEMCPY2, MEMSET};
use super::abi::copy_kind::{ATOA, ATOD, ATOH, DTOA, DTOD, DTOH, HTOA, HTOD, HTOH, PTOP};
use super::abi::{Field, activity, copy, kernel, memset, peer_copy, transfer};
use super::sink::Names;
use crate::layout;

/// The kinds of record that the tracer enables.
pub const KINDS: [u32; 4] = [CONCURRENT_KERNEL, MEMCPY, MEMSET, MEMCPY2];

/// # Safety
/// `record` must be a whole activity record.
pub unsafe fn write(record: *const u8, text: &mut String, names: &mut Names) {
    // SAFETY: each record is read as the kind that it states.
    unsafe {
        match activity::KIND.read(record) {
            CONCURRENT_KERNEL => write_kernel(record, text, names),
            MEMCPY => write_transfer(record, copy_name(copy::KIND.read(record)), copy::CORRELATION, text, names),
            MEMCPY2 => write_transfer(record, copy_name(copy::KIND.read(record)), peer_copy::CORRELATION, text, names),
            MEMSET => write_transfer(record, layout::MEMSET, memset::CORRELATION, text, names),
            _ => {}
        }
    }
}

unsafe fn write_kernel(record: *const u8, text: &mut String, names: &mut Names) {
    // SAFETY: the caller passes a kernel's record, whose name is null or a C string.
    unsafe {
        let symbol = kernel::NAME.read(record);
        let symbol = if symbol.is_null() { c"unnamed kernel" } else { CStr::from_ptr(symbol) };
        let id = names.id(symbol.to_bytes(), text);
        let device = kernel::DEVICE.read(record);
        let (start, end) = (kernel::START_NS.read(record), kernel::END_NS.read(record));
        let _ = write!(text, "{}\t{id}\t{device}\t{start}\t{end}", layout::KERNEL);
        for number in [
            kernel::GRID_X.read(record),
            kernel::GRID_Y.read(record),
            kernel::GRID_Z.read(record),
            kernel::BLOCK_X.read(record),
            kernel::BLOCK_Y.read(record),
            kernel::BLOCK_Z.read(record),
            kernel::REGISTERS.read(record).into(),
            kernel::STATIC_SHARED_BYTES.read(record),
            kernel::DYNAMIC_SHARED_BYTES.read(record),
            kernel::CORRELATION.read(record),
            kernel::STREAM.read(record),
        ] {
            let _ = write!(text, "\t{number}");
        }
        text.push('\n');
    }
}

unsafe fn write_transfer(record: *const u8, name: &str, correlation: Field<u32>, text: &mut String, names: &mut Names) {
    let id = names.id(name.as_bytes(), text);
    // SAFETY: the caller passes the record of a copy or a memset.
    unsafe {
        let device = transfer::DEVICE.read(record);
        let (start, end) = (transfer::START_NS.read(record), transfer::END_NS.read(record));
        let (bytes, call, stream) =
            (transfer::BYTES.read(record), correlation.read(record), transfer::STREAM.read(record));
        let _ = writeln!(text, "{}\t{id}\t{device}\t{start}\t{end}\t{bytes}\t{call}\t{stream}", layout::TRANSFER);
    }
}

/// A CUDA array counts as device memory.
fn copy_name(kind: u8) -> &'static str {
    match u32::from(kind) {
        HTOD | HTOA => layout::COPY_TO_DEVICE,
        DTOH | ATOH => layout::COPY_TO_HOST,
        ATOA | ATOD | DTOA | DTOD => layout::COPY_ON_DEVICE,
        HTOH => "copy host to host",
        PTOP => "copy peer to peer",
        _ => "copy of unknown kind",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Record([u8; 128]);

    impl Record {
        fn new(kind: u32) -> Self {
            Self([0; 128]).with(activity::KIND, kind)
        }

        fn with<T>(mut self, field: Field<T>, value: T) -> Self {
            let bytes = &mut self.0[field.offset..][..size_of::<T>()];
            // SAFETY: the slice has the size of the value.
            unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) };
            self
        }
    }

    fn lines(records: &[&Record]) -> String {
        let (mut text, mut names) = (String::new(), Names::new(layout::NAME));
        for record in records {
            // SAFETY: the record is longer than any layout that is read.
            unsafe { write(record.0.as_ptr(), &mut text, &mut names) };
        }
        text.replace('\t', " ")
    }

    #[test]
    fn a_kernel_is_named_once_and_keeps_its_launch_configuration() {
        let record = Record::new(CONCURRENT_KERNEL)
            .with(kernel::NAME, c"two\nlines".as_ptr())
            .with(kernel::DEVICE, 1)
            .with(kernel::START_NS, 100)
            .with(kernel::END_NS, 200)
            .with(kernel::GRID_X, 2)
            .with(kernel::GRID_Y, 3)
            .with(kernel::GRID_Z, 4)
            .with(kernel::BLOCK_X, 5)
            .with(kernel::BLOCK_Y, 6)
            .with(kernel::BLOCK_Z, 7)
            .with(kernel::REGISTERS, 8)
            .with(kernel::STATIC_SHARED_BYTES, 9)
            .with(kernel::DYNAMIC_SHARED_BYTES, 10)
            .with(kernel::CORRELATION, 11)
            .with(kernel::STREAM, 12);
        let launch = "k 0 1 100 200 2 3 4 5 6 7 8 9 10 11 12\n";
        assert_eq!(lines(&[&record, &record]), format!("name 0 two lines\n{launch}{launch}"));
        assert!(lines(&[&Record::new(CONCURRENT_KERNEL)]).starts_with("name 0 unnamed kernel\n"));
    }

    #[test]
    fn a_transfer_is_named_by_its_direction_and_other_records_are_skipped() {
        for (kind, direction, name) in [
            (MEMCPY, HTOA, "copy host to device"),
            (MEMCPY, DTOH, "copy device to host"),
            (MEMCPY, ATOD, "copy device to device"),
            (MEMCPY, 99, "copy of unknown kind"),
            (MEMCPY2, PTOP, "copy peer to peer"),
            (MEMSET, HTOD, "memset"),
        ] {
            let record = Record::new(kind)
                .with(copy::KIND, direction as u8)
                .with(transfer::DEVICE, 1)
                .with(transfer::START_NS, 100)
                .with(transfer::END_NS, 200)
                .with(transfer::BYTES, 4096)
                .with(transfer::STREAM, 7)
                .with(if kind == MEMCPY2 { peer_copy::CORRELATION } else { copy::CORRELATION }, 11);
            assert_eq!(lines(&[&Record::new(99), &record]), format!("name 0 {name}\nt 0 1 100 200 4096 11 7\n"));
        }
    }
}
