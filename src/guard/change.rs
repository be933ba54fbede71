//! One difference between this change's manifest or baselines and those of the baseline's revision.

use super::baselines::Rewrite;
use crate::model::target::Target;
use crate::policy;

pub struct GateChange {
    /// This is `None` for a change that concerns every workload.
    pub workload: Option<String>,
    pub edit: Edit,
    /// The edit could let a regression through.
    pub loosens: bool,
    /// The edit loosens the gate, and that has not been allowed.
    pub blocks: bool,
}

pub enum Edit {
    /// These manifests are gone, and this change's may be one of them.
    ManifestMoved(Vec<String>),
    /// The earlier manifest or a baseline of it cannot be read.
    Unreadable(anyhow::Error),
    WorkloadAdded,
    /// `kernels` is the size of its baseline, if it has one.
    WorkloadSkipped {
        kernels: Option<usize>,
    },
    WorkloadRemoved {
        kernels: Option<usize>,
    },
    Setting(policy::Edit),
    /// Some key of this table has another value.
    Table(&'static str),
    Command {
        old: Vec<String>,
        new: Vec<String>,
    },
    BaselineAdded(Target),
    BaselineRemoved(Target),
    BaselineRewritten(Rewrite),
}

impl Edit {
    pub(super) fn into_change(self, workload: Option<&str>, loosens: bool, is_allowed: bool) -> GateChange {
        GateChange { workload: workload.map(str::to_owned), edit: self, loosens, blocks: loosens && !is_allowed }
    }
}
