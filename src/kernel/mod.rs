//! Which kernel is which: a name parsed once, the key of a row, patterns, and the pairing of base with head.

mod key;
mod name;
mod pairing;
mod pattern;

pub use self::key::{Kind, RowKey};
pub use self::name::{KernelName, short_names};
pub use self::pairing::{Pairing, Timing};
pub use self::pattern::{KernelFilter, Pattern};
