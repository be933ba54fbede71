//! The stored formats, and writes that are whole or not at all.

mod atomic;
pub mod baseline;
mod convert;
mod file_name;
mod format;
pub mod history;
mod json;
pub mod lock;
pub mod measurements;
#[expect(dead_code, reason = "the module never changes, and nothing writes format 1 any more")]
mod v1;
mod v2;
mod validate;

pub use self::atomic::write_atomically;
pub use self::file_name::file_stem;
