//! What a search through the history finds.

use super::report::{Problem, Row, WorkloadReport};

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub subject: String,
    pub is_merge: bool,
}

impl Commit {
    pub fn short(&self) -> &str {
        crate::words::short_commit(&self.id)
    }
}

/// Where one search ended.
pub struct Narrowed<'a> {
    /// The name of the row that was followed.
    pub row: &'a str,
    pub last_good: &'a Commit,
    /// The commits after it, up to the first that is known to be bad.
    pub suspects: &'a [Commit],
    /// The last suspect against `last_good`.
    pub step: &'a Result<WorkloadReport, Problem>,
    /// The rows of `step` to show, the followed one first.
    pub rows: Vec<&'a Row>,
    /// How much of the change between the ends `step` has. Absent where it shows none clearly.
    pub share: Option<f64>,
}

impl Narrowed<'_> {
    pub fn culprit(&self) -> Option<&Commit> {
        self.suspects.first().filter(|_| self.suspects.len() == 1 && self.share.is_some())
    }
}
