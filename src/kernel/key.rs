//! The key of a row: of a kernel, a transfer, a reported time, a group or the total.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::name::KernelName;

/// What a row of a measurement or a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Kernel,
    /// Copies and memsets.
    Transfer,
    /// A time that the program wrote to `PERFGATE_OUTPUT` beside a profiler's kernels.
    Reported,
    Group,
    Total,
}

const TOTAL: &str = "total";

/// Two keys are equal if they name the same row, even where a rebuild has changed the symbol.
#[derive(Clone, Debug, Default)]
pub struct RowKey {
    /// The part of the workload that the row belongs to. `None` is the whole workload.
    pub scope: Option<Arc<str>>,
    pub kind: Kind,
    pub name: Arc<KernelName>,
}

impl RowKey {
    /// Demangling is slow, so a key is made once and then cloned.
    pub fn new(kind: Kind, symbol: &str) -> Self {
        let name = if kind.is_sum() { KernelName::verbatim(symbol) } else { KernelName::parse(symbol) };
        Self { scope: None, kind, name: Arc::new(name) }
    }

    pub fn total() -> Self {
        Self::new(Kind::Total, TOTAL)
    }

    pub fn symbol(&self) -> &str {
        &self.name.symbol
    }

    pub fn is_kernel(&self) -> bool {
        self.kind == Kind::Kernel
    }

    fn compared_parts(&self) -> (Option<&str>, Kind, &str) {
        (self.scope.as_deref(), self.kind, &self.name.identity)
    }
}

impl Kind {
    /// A group or the total adds up the time of other rows.
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Group | Self::Total)
    }
}

impl PartialEq for RowKey {
    fn eq(&self, other: &Self) -> bool {
        self.compared_parts() == other.compared_parts()
    }
}

impl Eq for RowKey {}

impl Hash for RowKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.compared_parts().hash(state);
    }
}

impl Ord for RowKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compared_parts().cmp(&other.compared_parts())
    }
}

impl PartialOrd for RowKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
