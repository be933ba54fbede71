//! Finds the commit at which a workload got slower.

mod cache;
mod follow;
mod regression;
mod rows;
mod search;

pub use self::cache::{Compared, RevisionCache};
pub use self::follow::{Candidate, Event, Narrowed, follow};
pub use self::regression::Regression;
pub use self::rows::named as named_rows;
pub use self::search::Mark;
