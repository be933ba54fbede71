//! What a reader must know beside the verdicts: changed conditions, widened margins.

use super::cards;
use super::decision::{Bar, Difference};
use super::findings::Judge;
use super::subjects::{self, Subject};
use crate::kernel::Kind;
use crate::model::measurement::Measurement;
use crate::model::policy::{Better, Policy};
use crate::model::report::{Finding, Row, Side, Verdict, WorkloadReport};
use crate::{metric, stats, words};

pub fn side(measurement: &Measurement, disturbed: bool) -> Side {
    let health = || measurement.runs.iter().map(|run| &run.health);
    let mut clocks: Vec<_> = health().filter_map(|health| health.sm_clock_mhz).map(f64::from).collect();
    let selection = measurement.selection;
    let repeated = measurement
        .kernels
        .iter()
        .any(|series| series.kind == Kind::Kernel && series.launches.iter().any(|&launches| launches > 1));
    Side {
        disturbed,
        target: measurement.target.clone(),
        commit: measurement.commit.clone(),
        dirty: measurement.dirty,
        measured_at: measurement.measured_at,
        runs: measurement.runs.len(),
        cards: cards::of(measurement).into_iter().map(str::to_owned).collect(),
        tools: measurement.tools.clone(),
        sm_clock_mhz: stats::median(&mut clocks).map(|clock| clock as u32),
        temperature_c: health().filter_map(|health| health.temperature_c).max(),
        warmed_up: measurement.target.is_modelled()
            || measurement.warmup_runs > 0
            || selection.launch_skip > 0
            || selection.keep_last.is_some()
            || (selection.warmup_launches > 0 && repeated),
    }
}

pub fn add(report: &mut WorkloadReport, base: Option<&Measurement>, head: &Measurement, judge: &Judge) {
    let strays: usize = head.runs.iter().map(|run| run.strays).sum();
    if strays > 0 {
        report.notes.push(format!(
            "{} took far longer than in the other runs, and counted at the usual time",
            words::count(strays, "stray launch")
        ));
    }
    report.notes.extend(head.notes.iter().cloned());
    report.notes.extend(judge.is_modelled.then(|| sample(report)));
    report.warnings.extend(likely_spills(report));
    let Some(base) = base else { return };
    explain_rows(report);
    // A profiler's file tells nothing of its command.
    report.commands_known = !base.command.is_empty() && !head.command.is_empty();
    report.differences = if report.commands_known { differences(base, head) } else { Vec::new() };
    report.warnings.extend(report.differences.iter().cloned());
    report.warnings.extend(timeline_warning(report));

    if let Some(side) = [("the baseline", base), ("this measurement", head)]
        .into_iter()
        .find(|(_, side)| side.runs.len() == 1 && !judge.is_modelled)
    {
        let threshold = words::percent(judge.policy.single_run_threshold);
        report.notes.push(format!(
            "{} has one run, so the spread is unknown: changes have no interval, and are judged against {threshold}",
            side.0
        ));
    }
    if report.rows().any(|row| row.gated && row.verdict == Verdict::Inconclusive) && !judge.disturbed {
        report.notes.extend(noisy_baseline(base, judge.policy));
    }
    if judge.pairing.other_card {
        let pooled =
            base.kernels.iter().filter_map(|series| cards::spread(base, series)).map(|spread| spread.cards).max();
        report.notes.push(match pooled {
            Some(cards) => format!(
                "the baseline is from other cards of this model, so each threshold has a margin of that kernel's \
                 spread over {cards} cards"
            ),
            None => format!(
                "the baseline is from another card of this model, so each threshold has a margin of {}; `perfgate \
                 record --append` on more cards measures the real spread",
                words::percent(judge.policy.card_margin)
            ),
        });
    }
    for (tool, now) in &head.tools {
        if let Some(before) = base.tools.get(tool).filter(|before| *before != now) {
            report.notes.push(format!("{tool} changed from {before} to {now}"));
        }
    }
    let capped = |side: &Measurement| side.runs.iter().any(|run| run.health.power_capped);
    if capped(head) && !capped(base) {
        report.notes.push("the card reached its power cap, which it did not for the baseline".to_owned());
    }
}

/// What a simulated measurement rests on.
fn sample(report: &WorkloadReport) -> String {
    const MAX_NAMED: usize = 8;
    let of_kernel = |row: &Row| {
        let head = |name| row.metrics.get(name)?.head;
        Some(format!("{:.0} of {:.0} for `{}`", head(metric::SAMPLED_BLOCKS)?, head(metric::BLOCKS)?, row.name))
    };
    let mut samples: Vec<_> = report.kernels.iter().filter_map(of_kernel).collect();
    if samples.len() > MAX_NAMED {
        samples.splice(MAX_NAMED.., ["the others in report.json".to_owned()]);
    }
    format!("times are modelled, not measured. Blocks simulated: {}", samples.join(", "))
}

fn likely_spills(report: &WorkloadReport) -> Option<String> {
    let lacks = |row: &&Row| row.metrics.get(metric::SPILLED_REGISTERS).and_then(|pair| pair.head) > Some(0.0);
    let names: Vec<_> = report.kernels.iter().filter(lacks).map(|row| &row.name).collect();
    (!names.is_empty()).then(|| {
        format!(
            "ptxas will probably spill registers of {}, which may cost far more than is modelled; with a `.cu` source \
             its own counts are used",
            words::list(names, 5)
        )
    })
}

/// Where a baseline's own noise would keep any run from a verdict.
pub fn noisy_baseline(base: &Measurement, policy: &Policy) -> Option<String> {
    let pairing = cards::Pairing::new(None, base);
    let subjects = subjects::of(None, base, policy);
    let gated = || subjects.iter().filter(|subject| subject.gated);
    let level = stats::welch::each_of(gated().count(), policy.confidence);
    let is_noisy = |subject: &&Subject| {
        let runs = subject.head.as_ref().map(|series| pairing.head_values(&series.duration_ns)).unwrap_or_default();
        let steady = [stats::mean(&runs).unwrap_or(0.0); 2];
        let bar =
            Bar { threshold: subject.threshold.unwrap_or(policy.threshold), floor: policy.floors.of(&base.target) };
        Difference::new(&runs, &steady, level, Better::Lower)
            .is_some_and(|difference| difference.verdict(bar).0 == Verdict::Inconclusive)
    };
    let noisy: Vec<_> = gated().filter(is_noisy).map(|subject| &subject.name).collect();
    (!noisy.is_empty()).then(|| {
        format!(
            "the baseline's own runs of {} vary too much for a verdict; record it with more `--runs`, or see \
             `perfgate calibrate`",
            words::list(noisy, 5)
        )
    })
}

fn differences(base: &Measurement, head: &Measurement) -> Vec<String> {
    let mut differences = Vec::new();
    if base.command != head.command {
        differences.push(format!("the command changed {}", words::command_change(&base.command, &head.command)));
    }
    let variables =
        base.env.keys().chain(head.env.keys()).filter(|variable| base.env.get(*variable) != head.env.get(*variable));
    let variables: std::collections::BTreeSet<_> = variables.collect();
    if !variables.is_empty() {
        differences.push(format!("the environment differs from the baseline's in {}", words::list(variables, 10)));
    }
    if base.selection.warmup_launches != head.selection.warmup_launches {
        differences.push(format!(
            "`warmup_launches` changed from {} to {}",
            base.selection.warmup_launches, head.selection.warmup_launches
        ));
    }
    differences
}

/// Gives a missing kernel its likely new name, and a slower sum its added launches.
fn explain_rows(report: &mut WorkloadReport) {
    /// Each missing kernel is compared with each new one.
    const MAX_CANDIDATES: usize = 100;
    let arrivals = report.kernels.iter().filter(|row| {
        row.metrics.get(metric::DURATION).is_some_and(|pair| pair.base.is_none()) && row.kind != Kind::Transfer
    });
    let arrivals: Vec<_> = arrivals.take(MAX_CANDIDATES).map(|row| row.name.clone()).collect();
    for (position, row) in report.kernels.iter_mut().chain(&mut report.total).enumerate() {
        let launches = row.metrics.get(metric::LAUNCHES).and_then(|pair| pair.base.zip(pair.head));
        let Some(duration) = row.findings.first_mut().filter(|finding| finding.reason.is_none()) else { continue };
        if duration.verdict == Verdict::Missing {
            let candidates = arrivals.iter().map(String::as_str).filter(|_| position < MAX_CANDIDATES);
            let likely =
                words::nearest(&row.name, candidates).filter(|(_, likeness)| *likeness > 0.5 || arrivals.len() == 1);
            duration.reason = Some(likely.map_or("no longer launched".to_owned(), |(name, _)| {
                format!("no longer launched; probably now `{name}`")
            }));
        } else if let Some((before, now)) = launches.filter(|(before, now)| (now - before).abs() >= 1.0) {
            duration.reason = Some(format!("launches went from {before:.0} to {now:.0}"));
        }
    }
}

/// Only where the device waits longer: slower kernels lengthen the span too, and are reported as such.
fn timeline_warning(report: &WorkloadReport) -> Option<String> {
    let findings = &report.total.as_ref()?.findings;
    let find = |name| findings.iter().find(|finding| finding.metric == name && finding.threshold.is_some());
    let (span, idle) = (find(metric::SPAN)?, find(metric::IDLE_SHARE)?);
    let grew = |finding: &Finding| finding.verdict == Verdict::Regressed && !finding.gated;
    let kernels_explain_it = report.total.as_ref()?.verdict == Verdict::Regressed && !grew(idle);
    let shown = |finding: &Finding| {
        Some(format!(
            "from {} to {}",
            metric::format(&finding.metric, finding.base?),
            metric::format(&finding.metric, finding.head?)
        ))
    };
    // Faster kernels raise the idle share of a step that takes as long as before.
    let longer = span.change.is_some_and(|change| change > 0.02);
    ((grew(span) || (grew(idle) && longer)) && !kernels_explain_it && !span.gated).then_some(format!(
        "the span after warm-up went {} and the device's idle share {}. Look for an added sync or copy, or a lost \
         graph; a rule on `span_ns` gates this",
        shown(span)?,
        shown(idle)?
    ))
}
