//! Explains a judgement: the causes of each change, and the checklists of the hot kernels.

use super::checklist::Limits;
use super::types::{Cause, Tuning};
use super::view::View;
use super::{bottleneck, causes, checklist, npu};
use crate::backends::{self, CounterSource};
use crate::gate::{Judgement, Row, Side, Verdict, Warning};
use crate::kernel::Kind;
use crate::metric;

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// These are in the order of the judgement's rows.
    pub rows: Vec<RowDiagnosis>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Default)]
pub struct RowDiagnosis {
    /// The likeliest cause comes first.
    pub causes: Vec<Cause>,
    /// The kernel is among the few that make up most of the time.
    pub is_hot: bool,
    pub tuning: Option<Tuning>,
}

/// A note says which capture would explain the regressions that this one cannot.
#[derive(Clone, Debug)]
pub enum Note {
    NoCounters {
        kernels: Vec<String>,
        source: CounterSource,
    },
    /// These kernels have only a summary of their counters, and it shows no cause.
    FewCounters(Vec<String>),
}

/// `build` is the workload's build command, where there is one.
pub fn explain(judgement: &Judgement, build: &[String]) -> Diagnosis {
    let clock_hz = |side: &Option<Side>| Some(f64::from(side.as_ref()?.sm_clock_mhz?) * 1e6);
    let clocks_hz = [clock_hz(&judgement.base), clock_hz(&judgement.head)];
    let new_kernels = judgement.rows.iter().filter(|row| row.key.is_kernel() && row.verdict() == Verdict::New).count();
    let kernels_regressed = judgement.total().is_some_and(|total| total.time_verdict() == Some(Verdict::Regressed));
    let timeline_grew = judgement.warnings.iter().any(|warning| matches!(warning, Warning::TimelineGrew { .. }));
    let mut rows = Vec::new();
    for row in &judgement.rows {
        let causes = match (row.key.kind, row.time_verdict()) {
            (Kind::Kernel, Some(verdict @ (Verdict::Regressed | Verdict::Improved))) => {
                causes::of_kernel(row, verdict, clocks_hz)
            }
            (Kind::Replacement, Some(Verdict::Regressed | Verdict::Improved)) => {
                causes::of_replacement(row, &judgement.rows, clocks_hz)
            }
            (Kind::Step | Kind::Memory | Kind::Setup, _) => Vec::from_iter(causes::of_built_in(row, kernels_regressed)),
            (Kind::Group | Kind::Total, Some(Verdict::Regressed)) => {
                Vec::from_iter(causes::more_launches(row, new_kernels))
            }
            (Kind::Total, _) if timeline_grew || row.verdict() == Verdict::Regressed => {
                Vec::from_iter(causes::longer_waits(row))
            }
            _ => Vec::new(),
        };
        rows.push(RowDiagnosis { causes, ..RowDiagnosis::default() });
    }
    if let Some(limits) = Limits::built_in() {
        review_kernels(&judgement.rows, &mut rows, build, &limits);
    }
    let notes = no_counters(judgement).into_iter().chain(few_counters(&judgement.rows, &rows)).collect();
    Diagnosis { rows, notes }
}

fn is_gated_slowdown(row: &Row) -> bool {
    row.key.is_kernel() && row.is_gated() && row.time_verdict() == Some(Verdict::Regressed)
}

fn both_sides_have(row: &Row, name: &str) -> bool {
    View::base(row).get(name).is_some() && View::head(row).get(name).is_some()
}

fn no_counters(judgement: &Judgement) -> Option<Note> {
    let source = backends::counter_source(&judgement.head.as_ref()?.target.backend)?;
    let lacking =
        judgement.rows.iter().filter(|row| is_gated_slowdown(row) && !both_sides_have(row, metric::INSTRUCTIONS));
    let kernels: Vec<_> = lacking.map(|row| row.name.clone()).collect();
    let has_launch_configs = judgement.rows.iter().any(|row| row.metrics.contains_key(metric::BLOCKS));
    if kernels.is_empty() || !has_launch_configs { None } else { Some(Note::NoCounters { kernels, source }) }
}

fn few_counters(rows: &[Row], diagnoses: &[RowDiagnosis]) -> Option<Note> {
    let mut kernels = Vec::new();
    for (row, diagnosis) in rows.iter().zip(diagnoses) {
        let has_summary_only =
            both_sides_have(row, metric::INSTRUCTIONS) && !both_sides_have(row, metric::LOCAL_LOAD_SECTORS);
        if is_gated_slowdown(row) && diagnosis.causes.is_empty() && has_summary_only {
            kernels.push(row.name.clone());
        }
    }
    if kernels.is_empty() { None } else { Some(Note::FewCounters(kernels)) }
}

/// Marks the hot kernels, and gives a checklist to them and to those that changed.
fn review_kernels(rows: &[Row], diagnoses: &mut [RowDiagnosis], build: &[String], limits: &Limits) {
    let is_measured_kernel = |row: &Row| row.key.is_kernel() && View::head(row).get(metric::DURATION).is_some();
    let mut kernels: Vec<_> = rows.iter().zip(diagnoses).filter(|(row, _)| is_measured_kernel(row)).collect();
    kernels.sort_by(|(a, _), (b, _)| a.hottest_first(b));
    let (mut covered, mut reviewed) = (0.0, 0);
    for (row, diagnosis) in kernels {
        diagnosis.is_hot = covered < limits.hot_share;
        covered += row.share.unwrap_or(0.0);
        if (diagnosis.is_hot || row.time_changed()) && reviewed < limits.max_kernels {
            diagnosis.tuning = tuning(row, build, limits);
            reviewed += usize::from(diagnosis.tuning.is_some());
        }
    }
}

/// A kernel of which only the time is known has none.
fn tuning(row: &Row, build: &[String], limits: &Limits) -> Option<Tuning> {
    let (base, head) = (View::base(row), View::head(row));
    // A kernel that did not change is not profiled again.
    let from_baseline = row.time_verdict() == Some(Verdict::Unchanged)
        && head.get(metric::INSTRUCTIONS).is_none()
        && base.get(metric::INSTRUCTIONS).is_some();
    let view = if from_baseline { base } else { head };
    let (bottleneck, checklist) = if npu::is_npu(view) {
        (npu::classify(view, limits), npu::review(view, build, limits))
    } else if view.get(metric::BLOCK_THREADS).is_some() || view.get(metric::INSTRUCTIONS).is_some() {
        (bottleneck::classify(view, limits), checklist::review(view, build, limits))
    } else {
        return None;
    };
    let (base_point, head_point) = (bottleneck::roofline(base), bottleneck::roofline(head));
    Some(Tuning { bottleneck, checklist, from_baseline, base_point, head_point })
}
