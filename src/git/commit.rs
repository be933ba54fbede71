//! A commit, as `bisect` lists it.

use crate::words;

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub subject: String,
    pub is_merge: bool,
}

impl Commit {
    pub fn short(&self) -> &str {
        words::short_commit(&self.id)
    }
}
