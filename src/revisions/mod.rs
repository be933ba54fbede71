//! Measures other revisions: their checkouts, their isolation from the working tree, and the set-up of two sides.

mod against;
mod copy;
mod installs;
mod isolation;
mod set_up;
mod source;

pub use self::against::MergeBase;
pub use self::copy::RevisionCopy;
pub use self::set_up::{Side, set_up};
pub use self::source::ManifestSource;
