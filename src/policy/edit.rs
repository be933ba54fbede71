//! One difference between two revisions' settings.

use super::settings::Rule;
use crate::kernel::Pattern;

#[derive(Clone, Debug)]
pub struct Change {
    pub edit: Edit,
    /// The edit could let a regression through.
    pub loosens: bool,
}

#[derive(Clone, Debug)]
pub enum Edit {
    /// A key of the manifest has another value. Both are as a user would write them.
    Key {
        key: &'static str,
        old: String,
        new: String,
    },
    /// The rules on one metric of one choice of kernels differ.
    Rules {
        kernel: Option<Pattern>,
        metric: String,
        old: Vec<Rule>,
        new: Vec<Rule>,
    },
    RuleOrder,
}

impl Change {
    /// This is `None` where the key has the value that it had.
    pub fn of_key(key: &'static str, old: String, new: String, loosens: bool) -> Option<Self> {
        if old == new { None } else { Some(Self { edit: Edit::Key { key, old, new }, loosens }) }
    }
}
