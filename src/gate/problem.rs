//! What keeps a workload from a verdict.

use super::disturbance::Disturbance;
use super::gaps::{Gap, Outdated};
use super::verdict::ProblemKind;
use crate::failure::Failure;
use crate::model::target::Target;

#[derive(Clone, Debug)]
pub enum Problem {
    /// A build, a run or a collector failed.
    Failed(Failure),
    /// The job ended before the workload was measured.
    NotReached,
    Gap(Gap),
    NoBaseline(MissingBaseline),
    Outdated(Outdated),
    Disturbed(Which, Disturbance),
}

/// One side of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    Base,
    Head,
}

/// Why nothing can stand against a measurement on the target `head`.
#[derive(Clone, Debug)]
pub enum MissingBaseline {
    /// The baselines at `place` are all for other targets.
    NotRecorded { place: String, head: Box<Target>, recorded: Vec<Target> },
    /// The base revision was measured beside head, but ran as another target.
    BaseRanElsewhere { head: Box<Target>, base: Box<Target> },
    /// No file that was given as the base is of head's target.
    NoFileMatches { head: Box<Target>, given: Vec<Target> },
}

impl Problem {
    pub fn kind(&self) -> ProblemKind {
        match self {
            Self::Failed(_) | Self::NotReached | Self::Gap(_) => ProblemKind::NotMeasured,
            Self::NoBaseline(_) => ProblemKind::NoBaseline,
            Self::Outdated(_) => ProblemKind::OutdatedBaseline,
            Self::Disturbed(..) => ProblemKind::Disturbed,
        }
    }
}
