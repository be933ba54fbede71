//! For `bisect`: what regressed between two ends, and how much of that another comparison shows.

use crate::kernel::KernelName;
use crate::metric;
use crate::model::report::{Finding, Problem, ProblemKind, Row, Test, Verdict, WorkloadReport};

/// A commit is bad when it has more than this share of the change between the ends.
pub const MOST: f64 = 0.5;

pub fn is_named(row: &Row, name: &str) -> bool {
    row.name == name || KernelName::parse(&row.symbol).identity == KernelName::parse(name).identity
}

/// With only the row of this name gated, whether or not the manifest gates it.
pub fn focused(mut report: WorkloadReport, name: &str) -> WorkloadReport {
    for row in report.kernels.iter_mut().chain(&mut report.total) {
        row.gated = is_named(row, name);
        for finding in &mut row.findings {
            finding.gated = row.gated && (finding.gated || finding.metric == metric::DURATION);
        }
    }
    super::settled(report)
}

/// What makes all of a comparison unfit to go by. A kernel that has left spoils only its own row.
pub fn flaw(report: &WorkloadReport) -> Option<&Problem> {
    report.problems.iter().find(|problem| problem.kind != ProblemKind::OutdatedBaseline)
}

pub struct Symptom<'a> {
    pub row: &'a Row,
    finding: &'a Finding,
}

/// A comparison's change, as a share of the symptom's.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub estimate: f64,
    low: f64,
    high: f64,
    inconclusive: bool,
}

impl Share {
    pub fn is_clear(self) -> bool {
        self.low > 0.0
    }

    /// Absent where the noise hides the answer.
    pub fn is_most(self) -> Option<bool> {
        if self.estimate > MOST {
            self.is_clear().then_some(true)
        } else {
            (!self.inconclusive || self.high <= MOST).then_some(false)
        }
    }
}

impl<'a> Symptom<'a> {
    /// One for each row that regressed, the hottest first and the total last. A limit says nothing about
    /// a change, since both ends may break it.
    pub fn all(ends: &'a WorkloadReport) -> Vec<Self> {
        let regressed =
            |finding: &&Finding| finding.gated && finding.test == Test::Change && finding.verdict == Verdict::Regressed;
        ends.rows().filter_map(|row| Some(Self { row, finding: row.findings.iter().find(regressed)? })).collect()
    }

    pub fn row_in<'r>(&self, report: &'r WorkloadReport) -> Option<&'r Row> {
        let alike = || report.rows().filter(|row| row.kind == self.row.kind);
        let namesakes = || alike().filter(|row| row.name == self.row.name);
        let is_same = |row: &&Row| is_named(row, &self.row.symbol);
        // Namesakes first, since demangling every row for each of thousands of symptoms takes minutes.
        namesakes().find(is_same).or_else(|| alike().find(is_same)).or_else(|| namesakes().next())
    }

    /// Absent where the comparison did not measure it.
    pub fn share_in(&self, report: &WorkloadReport) -> Option<Share> {
        let row = self.row_in(report)?;
        let of_size = |size: &Option<String>| {
            let mut changes = row.findings.iter().filter(|finding| finding.test == Test::Change);
            changes.find(|finding| finding.metric == self.finding.metric && finding.size == *size)
        };
        let Some(finding) = of_size(&self.finding.size) else {
            // A size has a finding only if it regressed, and only if its kernel as a whole did not.
            return matches!(of_size(&None)?.verdict, Verdict::Unchanged | Verdict::Improved).then(Share::default);
        };
        let (whole, base) = (self.finding.head? - self.finding.base?, finding.base?);
        let estimate = (finding.head? - base) / whole;
        let [a, b] = finding.interval.map_or([estimate; 2], |bounds| bounds.map(|bound| bound * base.abs() / whole));
        Some(Share { estimate, low: a.min(b), high: a.max(b), inconclusive: finding.verdict == Verdict::Inconclusive })
    }
}
