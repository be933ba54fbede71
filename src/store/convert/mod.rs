//! Converts between the latest stored types and the runtime types.

mod measurement;
mod night;
