//! The few calls into libc that the standard library lacks.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;
use std::sync::OnceLock;

unsafe extern "C" {
    static stdout: *mut c_void;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn memfd_create(name: *const c_char, flags: c_int) -> c_int;
    fn mmap(at: u64, length: u64, protection: c_int, flags: c_int, file: c_int, offset: i64) -> u64;
    fn munmap(at: u64, length: u64) -> c_int;
    fn fwrite(bytes: *const c_void, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fflush(file: *mut c_void) -> c_int;
    safe fn pthread_self() -> usize;
    safe fn _exit(status: c_int) -> !;
}

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const MFD_CLOEXEC: c_int = 1;
const READ_AND_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;

pub fn thread() -> u64 {
    pthread_self() as u64
}

fn loaded(library: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string, and nothing new is loaded.
    unsafe { dlopen(library.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) }
}

/// Some structures differ between the versions, and only the library's name tells which the program was built for.
pub fn runtime_major() -> u64 {
    let versions = [(c"libcudart.so.13", 13), (c"libcudart.so.12", 12)];
    versions.into_iter().find(|(name, _)| !loaded(name).is_null()).map_or(0, |(_, major)| major)
}

/// perfgate's tracer serves NVTX, and so knows the open ranges.
pub fn add_ranges(text: &mut Vec<u8>) {
    type Append = unsafe extern "C" fn(&mut Vec<u8>, *const u8, usize);
    type EachRange = unsafe extern "C" fn(Append, &mut Vec<u8>);
    unsafe extern "C" fn append(text: &mut Vec<u8>, name: *const u8, bytes: usize) {
        // SAFETY: the tracer passes a name with its length.
        let name = unsafe { std::slice::from_raw_parts(name, bytes) };
        text.push(b'\n');
        text.extend(name.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
    }
    static EACH_RANGE: OnceLock<Option<EachRange>> = OnceLock::new();
    let find = || {
        let tracer = CString::new(std::env::var_os("NVTX_INJECTION64_PATH")?.into_vec()).ok()?;
        // SAFETY: the names are C strings, and the tracer's function has this type.
        unsafe {
            let library = dlopen(tracer.as_ptr(), RTLD_LAZY).as_mut()?;
            std::mem::transmute::<*mut c_void, Option<EachRange>>(dlsym(library, c"PerfgateEachRange".as_ptr()))
        }
    };
    if let Some(each_range) = EACH_RANGE.get_or_init(find) {
        // SAFETY: the tracer only hands `text` back to `append`.
        unsafe { each_range(append, text) }
    }
}

/// # Safety
/// The bytes must be readable.
pub unsafe fn memory(at: u64, bytes: u64) -> &'static [u8] {
    // SAFETY: the caller guarantees it.
    unsafe { std::slice::from_raw_parts(at as *const u8, bytes as usize) }
}

/// # Safety
/// The bytes must be writable.
pub unsafe fn memory_mut(at: u64, bytes: u64) -> &'static mut [u8] {
    // SAFETY: the caller guarantees it.
    unsafe { std::slice::from_raw_parts_mut(at as *mut u8, bytes as usize) }
}

/// # Safety
/// There must be a C string at the address.
pub unsafe fn text(at: u64) -> &'static [u8] {
    // SAFETY: the caller guarantees it.
    unsafe { CStr::from_ptr(at as *const c_char).to_bytes() }
}

/// Returns the address of memory that another process can map too, and the file by which it can.
pub fn map(bytes: u64) -> Option<(u64, File)> {
    // SAFETY: the descriptor is new, and the mapping replaces nothing.
    unsafe {
        let file = File::from_raw_fd(Some(memfd_create(c"cuda".as_ptr(), MFD_CLOEXEC)).filter(|own| *own >= 0)?);
        file.set_len(bytes).ok()?;
        let address = mmap(0, bytes, READ_AND_WRITE, MAP_SHARED, file.as_raw_fd(), 0);
        (address != u64::MAX).then_some((address, file))
    }
}

/// # Safety
/// The memory must come from [`map`], and be used no more.
pub unsafe fn unmap(at: u64, bytes: u64) {
    // SAFETY: the caller guarantees it.
    unsafe { munmap(at, bytes) };
}

/// This goes through the program's own buffer, to keep its place among what the host prints.
pub fn print(text: &[u8]) {
    // SAFETY: the text has this length, and `stdout` is libc's.
    unsafe { fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
}

/// The program's exit handlers are left out, since they may call CUDA.
pub fn exit(message: &[u8]) -> ! {
    // SAFETY: null stands for all files.
    unsafe { fflush(null_mut()) };
    let _ = std::io::stderr().write_all(&[b"perfgate: ", message, b"\n"].concat());
    _exit(1)
}
