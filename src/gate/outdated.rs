//! What a baseline lacks for a comparison, apart from kernels that have left the run.

use std::collections::BTreeSet;

use super::subjects::{self, Subject};
use crate::kernel::Kind;
use crate::model::measurement::Measurement;
use crate::model::policy::Policy;
use crate::model::report::{Problem, ProblemKind};
use crate::words;

pub fn problems(base: &Measurement, head: &Measurement, subjects: &[Subject], policy: &Policy) -> Vec<Problem> {
    let mut reasons = Vec::new();
    let unselected: Vec<_> =
        subjects.iter().filter(|subject| subject.newly_selected).map(|subject| &subject.name).collect();
    if !unselected.is_empty() {
        reasons.push(format!("the baseline was recorded with a filter that left out {}", words::list(unselected, 10)));
    }
    let unrecorded =
        subjects.iter().filter(|subject| subject.kind == Kind::Reported && subject.gated && subject.base.is_none());
    reasons
        .extend(unrecorded.map(|subject| format!("the program reports `{}`, which the baseline lacks", subject.name)));
    if !subjects::counts_same_launches(base, head) {
        reasons.push("the baseline was recorded with another `launch_skip`, `launch_count` or `keep_last`".to_owned());
    }
    let metrics = unrecorded_metrics(subjects, policy);
    if !metrics.is_empty() {
        reasons.push(format!("a rule compares {}, which the baseline lacks", words::list(metrics, 10)));
    }
    reasons.into_iter().map(|reason| Problem::new(ProblemKind::OutdatedBaseline, reason)).collect()
}

/// The metrics that a rule compares, and that head has but the baseline lacks.
fn unrecorded_metrics<'a>(subjects: &[Subject], policy: &'a Policy) -> BTreeSet<&'a String> {
    let mut lacking = BTreeSet::new();
    for subject in subjects {
        let Some((base, head)) = subject.base.as_ref().zip(subject.head.as_ref()) else { continue };
        let compared = subject
            .rules(policy)
            .filter(|rule| rule.is_relative() && subject.is_bound_by(rule))
            .map(|rule| &rule.metric);
        lacking.extend(compared.filter(|name| subjects::is_whole(head, name) && !subjects::is_whole(base, name)));
    }
    lacking
}
