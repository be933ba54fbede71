//! What a caller can ask of the gate, beside the policy.

use crate::kernel::{KernelName, RowKey};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub round: Round,
    pub focus: Option<&'a Focus>,
    /// The sides ran in turns on one host.
    pub is_interleaved: bool,
}

/// One round of a sampling plan. A verdict is taken after each.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// The error rate is divided among this many rounds.
    pub planned: usize,
    /// The runs from this one on were added in this round. A regression must show in them too.
    pub first_added_run: Option<usize>,
}

impl Round {
    pub fn first_of(planned: usize) -> Self {
        Self { planned, first_added_run: None }
    }
}

impl Default for Round {
    fn default() -> Self {
        Self::first_of(1)
    }
}

/// The one row that is gated, whether or not the manifest gates it.
#[derive(Clone, Debug)]
pub struct Focus(KernelName);

impl Focus {
    /// `name` is a symbol, or a row's name as reports show it.
    pub fn new(name: &str) -> Self {
        Self(KernelName::parse(name))
    }

    pub fn name(&self) -> &str {
        &self.0.symbol
    }

    pub fn is_on(&self, name: &str, key: &RowKey) -> bool {
        name == self.name() || key.name.identity == self.0.identity
    }
}
