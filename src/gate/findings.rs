//! One subject's row: its duration, its sizes and its rules, each with a verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::cards::Pairing;
use super::decision::{Bar, Difference, SEVERAL};
use super::subjects::{Member, Subject, column, is_whole, metric_names};
use crate::kernel::Kind;
use crate::metric::{self, Pair};
use crate::model::measurement::{MAX_SIZES, PerRun, Series, Size};
use crate::model::policy::{Better, Policy, Rule};
use crate::model::report::{Finding, Row, Test, Verdict};
use crate::{stats, words};

/// The timeline depends on the host, which is far noisier than the device. Without a rule, it only warns.
const TIMELINE_WARNING: f64 = 0.10;
/// The least change of the idle share that counts, since the share itself may be near zero.
const IDLE_FLOOR: f64 = 0.02;

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub pairing: Pairing<'a>,
    /// Of each interval.
    pub confidence: f64,
    pub floor_ns: f64,
    pub fresh_from: Option<usize>,
    pub disturbed: bool,
    pub is_modelled: bool,
}

/// One metric to compare with the baseline.
struct Question<'a> {
    metric: &'a str,
    threshold: Option<f64>,
    better: Better,
    gated: bool,
}

/// How many of a subject's intervals can fail the job. Its sizes are left out: their bar is far beyond noise.
pub fn intervals(subject: &Subject, policy: &Policy) -> usize {
    let noisy = questions(subject, policy)
        .into_iter()
        .filter(|question| question.gated && !metric::lookup(question.metric).exact);
    noisy.count()
}

/// The duration first.
fn questions<'a>(subject: &Subject, policy: &'a Policy) -> Vec<Question<'a>> {
    let mut questions = vec![Question {
        metric: metric::DURATION,
        threshold: subject.threshold,
        better: Better::Lower,
        gated: subject.gated,
    }];
    for rule in subject.rules(policy).filter(|rule| rule.is_relative()) {
        if rule.metric == metric::DURATION {
            questions[0].better = rule.better;
            continue;
        }
        questions.retain(|question| question.metric != rule.metric);
        questions.push(Question {
            metric: &rule.metric,
            threshold: rule.threshold,
            better: rule.better,
            gated: subject.is_bound_by(rule),
        });
    }
    for metric in [metric::SPAN, metric::IDLE_SHARE].into_iter().filter(|_| subject.kind == Kind::Total) {
        if questions.iter().all(|question| question.metric != metric) {
            questions.push(Question { metric, threshold: Some(TIMELINE_WARNING), better: Better::Lower, gated: false });
        }
    }
    questions
}

/// The sizes that both sides launched, where there are several.
fn shared_sizes(subject: &Subject) -> impl Iterator<Item = (&Size, &Size)> {
    let sides = subject.base.as_ref().zip(subject.head.as_ref()).into_iter();
    let pairs = sides.flat_map(|(base, head)| {
        head.sizes.iter().filter_map(|size| Some((base.sizes.iter().find(|other| other.same_launch(size))?, size)))
    });
    pairs.filter(|(base, head)| !base.duration_ns.is_empty() && !head.duration_ns.is_empty())
}

impl Judge<'_> {
    pub fn row(&self, subject: &Subject) -> Row {
        let metrics = self.metrics(subject);
        let mut findings = match (&subject.base, &subject.head) {
            (Some(base), Some(head)) => self.changes(subject, base, head),
            (base, _) => {
                // A kernel that only some of the baseline's runs launched may well stay away.
                let gated = subject.gated && base.as_ref().is_none_or(|base| !base.launches.contains(&0));
                let verdict = if base.is_some() { Verdict::Missing } else { Verdict::New };
                vec![plain(
                    metric::DURATION,
                    Test::Change,
                    verdict,
                    gated,
                    metrics.get(metric::DURATION).copied().unwrap_or_default(),
                )]
            }
        };
        for rule in subject.rules(self.policy) {
            findings.extend(limit(subject, rule, metrics.get(&rule.metric).copied().unwrap_or_default()));
        }
        if self.disturbed {
            let timed = |finding: &&mut Finding| {
                !metric::lookup(&finding.metric).exact && !matches!(finding.verdict, Verdict::New | Verdict::Missing)
            };
            for finding in findings.iter_mut().filter(timed) {
                (finding.verdict, finding.reason) =
                    (Verdict::Inconclusive, Some("the device was disturbed".to_owned()));
            }
        }
        let worst = findings.iter().filter(|finding| finding.gated).map(|finding| finding.verdict).min();
        let first = findings.first();
        let durations = |series: &Option<Series>| column(series.as_ref()?, metric::DURATION);
        Row {
            name: subject.name.clone(),
            symbol: subject.symbol().to_owned(),
            kind: subject.kind,
            verdict: worst.or(first.map(|finding| finding.verdict)).unwrap_or(Verdict::Inconclusive),
            gated: worst.is_some(),
            change: first.and_then(|finding| finding.change),
            interval: first.and_then(|finding| finding.interval),
            share: subject.share,
            metrics,
            findings,
            causes: Vec::new(),
            hot_lines: subject
                .head
                .iter()
                .flat_map(|head| &head.profile)
                .flat_map(|profile| profile.hot_lines.clone())
                .collect(),
            hot: false,
            tuning: None,
            base_runs: durations(&subject.base).map(|column| self.pairing.base_values(&column)).unwrap_or_default(),
            head_runs: durations(&subject.head).map(|column| self.pairing.head_values(&column)).unwrap_or_default(),
        }
    }

    fn metrics(&self, subject: &Subject) -> BTreeMap<String, Pair> {
        let names: BTreeSet<_> = subject.base.iter().chain(&subject.head).flat_map(metric_names).collect();
        let pair = |name: &str| Pair {
            base: subject.base.as_ref().and_then(|base| stats::mean(&self.pairing.base_values(&column(base, name)?))),
            head: subject.head.as_ref().and_then(|head| stats::mean(&self.pairing.head_values(&column(head, name)?))),
        };
        names.into_iter().map(|name| (name.to_owned(), pair(name))).collect()
    }

    fn changes(&self, subject: &Subject, base: &Series, head: &Series) -> Vec<Finding> {
        let mut findings = Vec::new();
        for question in questions(subject, self.policy) {
            let whole = |series| column(series, question.metric).filter(|_| is_whole(series, question.metric));
            let Some((before, now)) = whole(base).zip(whole(head)) else { continue };
            let Some(difference) = self.difference(&question, base, &before, &now) else { continue };
            let bar = self.bar(&question, &difference, subject, base);
            let mut finding = self.change(&question, &difference, bar, &now);
            if question.metric == metric::DURATION
                && finding.verdict == Verdict::Regressed
                && self.only_the_mix_changed(&question, Bar { floor: self.floor_ns, ..bar }, base, head)
            {
                (finding.verdict, finding.reason) =
                    (Verdict::Unchanged, Some("no size is slower; their mix changed".to_owned()));
            }
            findings.push(finding);

            let expected = subject.rules(self.policy).filter(|rule| rule.metric == question.metric);
            findings.extend(
                expected
                    .filter_map(|rule| Some(expectation(subject, rule, rule.expect_improvement?, &difference, bar))),
            );
            if question.metric == metric::DURATION && findings[0].verdict != Verdict::Regressed {
                // A size is a smaller sample than its kernel, and differs more between cards.
                let several = if self.is_modelled { 1.0 } else { SEVERAL };
                let bar = Bar {
                    threshold: bar.threshold + (several - 1.0) * question.threshold.unwrap_or(self.policy.threshold),
                    floor: several * self.floor_ns,
                };
                let of_size = |(before, now): (&Size, &Size)| {
                    let difference = self.difference(&question, base, &before.duration_ns, &now.duration_ns)?;
                    Some(Finding {
                        size: Some(now.label()),
                        ..self.change(&question, &difference, bar, &now.duration_ns)
                    })
                };
                findings.extend(
                    shared_sizes(subject).filter_map(of_size).filter(|finding| finding.verdict == Verdict::Regressed),
                );
            }
        }
        findings
    }

    fn difference(&self, question: &Question, series: &Series, base: &PerRun, head: &PerRun) -> Option<Difference> {
        let mut difference = Difference::new(
            &self.pairing.base_values(base),
            &self.pairing.head_values(head),
            self.confidence,
            question.better,
        )?;
        if metric::lookup(question.metric).exact {
            difference.interval = difference.interval.or(Some([difference.head - difference.base; 2]));
            return Some(difference);
        }
        Some(
            self.pairing
                .margin(series, self.policy.card_margin)
                .map_or(difference, |margin| difference.widened(margin)),
        )
    }

    fn bar(&self, question: &Question, difference: &Difference, subject: &Subject, base: &Series) -> Bar {
        let usual = if difference.interval.is_some() || self.is_modelled {
            self.policy.threshold
        } else {
            self.policy.single_run_threshold
        };
        let threshold = match question.threshold {
            // What a sum inherits from its members only ever loosens it.
            Some(inherited) if matches!(base.kind, Kind::Group | Kind::Total) && !self.names(base, question) => {
                inherited.max(usual)
            }
            given => given.unwrap_or(usual),
        };
        if metric::lookup(question.metric).exact {
            return Bar { threshold, floor: 0.0 };
        }
        let margin = self.pairing.margin(base, self.policy.card_margin);
        // A kernel of a microsecond differs between cards by about the floor itself.
        let (threshold, launch_floor) =
            margin.map_or((threshold, self.floor_ns), |margin| (threshold + margin, 2.0 * self.floor_ns));
        let floor = match question.metric {
            metric::DURATION | metric::SPAN => {
                launch_floor.max(threshold * difference.base + unresolved(subject, threshold, launch_floor))
            }
            metric::IDLE_SHARE => IDLE_FLOOR,
            _ => 0.0,
        };
        Bar { threshold, floor }
    }

    /// Whether a kernel's mean rose only because it has fewer of its cheap launches.
    fn only_the_mix_changed(&self, question: &Question, bar: Bar, base: &Series, head: &Series) -> bool {
        let is_steady = |size: &Size| {
            let before = base.sizes.iter().find(|other| other.same_launch(size));
            let now = if size.duration_ns.is_empty() { &head.duration_ns } else { &size.duration_ns };
            let difference = before.and_then(|before| self.difference(question, base, &before.duration_ns, now));
            difference.is_some_and(|difference| difference.worsening()[1] <= difference.allowance(bar))
        };
        base.mean_launches() != head.mean_launches()
            && (1..MAX_SIZES).contains(&head.sizes.len())
            && head.sizes.iter().all(is_steady)
    }

    /// Whether a rule gives this very sum a threshold for the metric.
    fn names(&self, sum: &Series, question: &Question) -> bool {
        let is_for_sum = |rule: &Rule| {
            rule.kernel.as_ref().map_or(metric::lookup(&rule.metric).scope == metric::Scope::Workload, |kernel| {
                kernel.to_string() == sum.symbol
            })
        };
        self.policy
            .rules
            .iter()
            .any(|rule| rule.metric == question.metric && rule.threshold.is_some() && is_for_sum(rule))
    }

    fn change(&self, question: &Question, difference: &Difference, bar: Bar, head: &PerRun) -> Finding {
        let (mut verdict, mut reason) = difference.verdict(bar);
        let fresh = self
            .fresh_from
            .and_then(|first| stats::mean(&head.iter().skip(first).flatten().copied().collect::<Vec<_>>()));
        if let (Verdict::Regressed, Some(fresh)) = (verdict, fresh) {
            let [_, worsening, _] = Difference { head: fresh, ..*difference }.worsening();
            if worsening <= difference.allowance(bar) {
                (verdict, reason) = (Verdict::Inconclusive, Some("the added runs did not confirm it"));
            }
        }
        Finding {
            threshold: Some(bar.threshold),
            reason: reason.map(str::to_owned),
            ..measured(question.metric, Test::Change, verdict, question.gated, difference)
        }
    }
}

/// The part of a sum's change that comes from members whose launches moved by less than the floor.
fn unresolved(sum: &Subject, threshold: f64, floor: f64) -> f64 {
    let excess = |member: &Member| {
        let change = (member.head_ns - member.base_ns).abs();
        if change <= floor { (change - threshold * member.base_ns).max(0.0) * member.launches } else { 0.0 }
    };
    sum.members.iter().map(excess).sum()
}

fn plain(metric: &str, test: Test, verdict: Verdict, gated: bool, values: Pair) -> Finding {
    let Pair { base, head } = values;
    Finding {
        metric: metric.to_owned(),
        size: None,
        test,
        verdict,
        gated,
        base,
        head,
        change: None,
        interval: None,
        threshold: None,
        reason: None,
    }
}

fn measured(metric: &str, test: Test, verdict: Verdict, gated: bool, difference: &Difference) -> Finding {
    Finding {
        change: difference.relative(difference.head - difference.base),
        interval: difference
            .interval
            .and_then(|[low, high]| Some([difference.relative(low)?, difference.relative(high)?])),
        ..plain(metric, test, verdict, gated, Pair { base: Some(difference.base), head: Some(difference.head) })
    }
}

fn expectation(subject: &Subject, rule: &Rule, gain: f64, difference: &Difference, bar: Bar) -> Finding {
    let [low, estimate, high] = difference.worsening();
    let needed = if gain > 0.0 { gain * difference.base.abs() * (1.0 - 1e-9) } else { difference.allowance(bar) };
    let expected =
        if gain > 0.0 { format!("an improvement of {}", words::percent(gain)) } else { "an improvement".to_owned() };
    let (verdict, reason) = if -estimate >= needed && high < 0.0 {
        (Verdict::Improved, format!("{expected} was expected, and reached"))
    } else if -low >= needed {
        (Verdict::Inconclusive, format!("{expected} is expected, and the noise hides whether it was reached"))
    } else {
        (
            Verdict::Regressed,
            format!("{expected} is expected; if the baseline has it already, remove `expect_improvement`"),
        )
    };
    Finding {
        reason: Some(reason),
        ..measured(&rule.metric, Test::ExpectedImprovement, verdict, subject.is_bound_by(rule), difference)
    }
}

fn limit(subject: &Subject, rule: &Rule, values: Pair) -> Option<Finding> {
    let head = values.head.filter(|_| rule.max.is_some() || rule.min.is_some())?;
    let shown = |limit| metric::format(&rule.metric, limit);
    let above = rule.max.filter(|max| head > *max).map(|max| format!("above the limit of {}", shown(max)));
    let reason = above.or(rule.min.filter(|min| head < *min).map(|min| format!("below the limit of {}", shown(min))));
    let verdict = if reason.is_some() { Verdict::Regressed } else { Verdict::Unchanged };
    let change = values.base.map(|base| (head - base) / base.abs()).filter(|change| change.is_finite());
    Some(Finding { reason, change, ..plain(&rule.metric, Test::Limit, verdict, subject.is_bound_by(rule), values) })
}
