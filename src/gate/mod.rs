//! A baseline, a measurement and a policy in; verdicts with typed reasons out. `report` puts them into words.
//!
//! `paired` pairs the sides and gives each row its terms, `allowance` says how much it may worsen, and `decision`
//! turns that into a finding's verdict. Nothing changes a verdict afterwards.

mod allowance;
mod cards;
mod decision;
mod disturbance;
mod findings;
mod gaps;
mod judge;
mod judgement;
mod notes;
mod options;
mod paired;
mod problem;
mod row;
mod verdict;

pub use self::allowance::Allowance;
pub use self::decision::{NOISE_LIMIT_FACTOR, Reason};
pub use self::disturbance::Disturbance;
pub use self::gaps::{Gap, Outdated};
pub use self::judge::{judge, judge_alone, unfit_as_baseline};
pub use self::judgement::{Judgement, Side};
pub use self::notes::{InputChange, Note, SimulatedBlocks, Warning, noisy_baseline};
pub use self::options::{Focus, Options, Round};
pub use self::problem::{MissingBaseline, Problem, Which};
pub use self::row::{Finding, Row};
pub use self::verdict::{JobFacts, Outcome, Outcomes, ProblemKind, Test, Verdict};

#[cfg(test)]
mod tests;
