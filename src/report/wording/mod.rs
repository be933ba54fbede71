//! The sentences for typed reasons, notes, problems and edits. Each is worded once, here.

pub mod division;
pub mod edits;
pub mod notes;
pub mod problems;
pub mod reasons;
pub mod trend;
