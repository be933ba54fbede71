//! Converts between the latest stored types and the runtime types.

mod measurement;
mod night;

pub use self::night::{read_night, stored_night};
