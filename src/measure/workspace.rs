//! Where a command measures.

use std::path::PathBuf;

use crate::git::Checkout;

pub struct Workspace {
    pub checkout: Checkout,
    /// The folder for reports and logs.
    pub out: PathBuf,
}

impl Workspace {
    pub fn logs(&self) -> PathBuf {
        self.out.join("logs")
    }

    /// The logs of another revision that is measured beside head.
    pub fn base_logs(&self) -> PathBuf {
        self.out.join("base-logs")
    }
}
