//! What gets judged: each kernel paired with its baseline, then the groups, then the total.

use std::collections::{BTreeMap, HashMap};

use crate::kernel::{KernelName, Kind, Pattern, short_names};
use crate::model::measurement::{CardSpread, Measurement, PerRun, Series};
use crate::model::policy::{DurationTerms, GateLevel, Policy, Rule};
use crate::{metric, words};

#[derive(Clone, Debug)]
pub struct Subject {
    pub name: String,
    pub kernel_name: KernelName,
    pub kind: Kind,
    pub base: Option<Series>,
    pub head: Option<Series>,
    /// Whether its duration can fail the job.
    pub gated: bool,
    /// A rule takes its duration out of the gate, and so out of the total.
    pub report_only: bool,
    /// Under `min_share`, so only a rule that names it counts.
    pub minor: bool,
    /// The baseline's filter left it out.
    pub newly_selected: bool,
    pub share: Option<f64>,
    /// Where a rule gives one.
    pub threshold: Option<f64>,
    /// Of a group or the total: the kernels that both sides have.
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub base_ns: f64,
    pub head_ns: f64,
    pub launches: f64,
}

impl Subject {
    fn new(kernel_name: KernelName, kind: Kind, base: Option<Series>, head: Option<Series>) -> Self {
        let gated = kind != Kind::Transfer;
        let name = kernel_name.identity.clone();
        Self {
            name,
            kernel_name,
            kind,
            base,
            head,
            gated,
            report_only: false,
            minor: false,
            newly_selected: false,
            share: None,
            threshold: None,
            members: Vec::new(),
        }
    }

    pub fn symbol(&self) -> &str {
        self.head.as_ref().or(self.base.as_ref()).map_or(&self.name, |series| &series.symbol)
    }

    fn matches(&self, pattern: &Pattern) -> bool {
        match (self.kind, pattern) {
            (Kind::Kernel | Kind::Reported, _) => pattern.matches(&self.kernel_name),
            (_, Pattern::Exact(name)) => name.symbol == self.name,
            (_, Pattern::Regex(_)) => false,
        }
    }

    pub fn rules<'a>(&self, policy: &'a Policy) -> impl Iterator<Item = &'a Rule> {
        policy.rules.iter().filter(|rule| self.is_under(rule))
    }

    fn is_under(&self, rule: &Rule) -> bool {
        match &rule.kernel {
            Some(pattern) => self.matches(pattern),
            None if metric::lookup(&rule.metric).scope == metric::Scope::Workload => self.kind == Kind::Total,
            None => self.kind == Kind::Kernel,
        }
    }

    /// Whether a rule's findings about this subject can fail the job.
    pub fn is_bound_by(&self, rule: &Rule) -> bool {
        !rule.report_only && (rule.kernel.is_some() || !self.minor)
    }
}

/// A metric's value in each run. A launch count of zero is a value; a missing launch's duration is none.
pub fn column(series: &Series, name: &str) -> Option<PerRun> {
    match name {
        // Copies of all sizes share one name, so their mean says little.
        metric::DURATION if series.kind == Kind::Transfer => {
            Some((0..series.launches.len()).map(|run| Some(series.time_ns(run))).collect())
        }
        metric::DURATION => Some(series.duration_ns.clone()),
        metric::LAUNCHES => Some(series.launches.iter().map(|&launches| Some(launches as f64)).collect()),
        metric::BLOCKS | metric::BLOCK_THREADS => {
            let size = series.sizes.first()?;
            let count =
                if name == metric::BLOCKS { size.grid? } else { size.block? }.into_iter().map(f64::from).product();
            Some(vec![Some(count); series.launches.len()])
        }
        // A pass for counters is one run, however many were timed.
        _ => series.metrics.get(name).cloned().or_else(|| Some(vec![Some(counter(series, name)?)])),
    }
}

fn counter(series: &Series, name: &str) -> Option<f64> {
    series.profile.as_ref()?.counters.get(name).copied()
}

pub fn metric_names(series: &Series) -> impl Iterator<Item = &str> {
    let counters = series.profile.iter().flat_map(|profile| profile.counters.keys());
    let derived = [metric::DURATION, metric::LAUNCHES, metric::BLOCKS, metric::BLOCK_THREADS];
    derived
        .into_iter()
        .chain(series.metrics.keys().chain(counters).map(String::as_str))
        .filter(|name| is_whole(series, name) || series.metrics.contains_key(*name))
}

pub fn of(base: Option<&Measurement>, head: &Measurement, policy: &Policy) -> Vec<Subject> {
    let mut subjects = paired(base, head, policy);
    let names = short_names(subjects.iter().map(|subject| &subject.kernel_name));
    let time = |series: &Option<Series>| series.as_ref().map_or(0.0, Series::mean_time_ns);
    let kernel_time = |side: fn(&Subject) -> &Option<Series>| -> f64 {
        subjects.iter().filter(|subject| subject.kind == Kind::Kernel).map(|subject| time(side(subject))).sum()
    };
    let (base_time, head_time) = (kernel_time(|subject| &subject.base), kernel_time(|subject| &subject.head));
    let share = |series: &Option<Series>, whole: f64| (series.is_some() && whole > 0.0).then(|| time(series) / whole);
    let in_group = |subject: &Subject, kernels: &[Pattern]| {
        subject.kind == Kind::Kernel && kernels.iter().any(|pattern| subject.matches(pattern))
    };

    for (subject, name) in subjects.iter_mut().zip(names) {
        subject.name = name;
        if subject.kind == Kind::Kernel {
            let (before, now) = (share(&subject.base, base_time), share(&subject.head, head_time));
            subject.share = now.or(before);
            subject.minor = before.unwrap_or(0.0).max(now.unwrap_or(0.0)) < policy.min_share;
            let grouped = policy.groups.iter().any(|group| in_group(subject, &group.kernels));
            subject.gated = policy.gate == GateLevel::Kernels && !grouped && !subject.minor;
            subject.newly_selected =
                subject.base.is_none() && base.is_some_and(|base| !base.filter.selects(&subject.kernel_name));
        }
        apply_duration_rules(subject, policy);
    }

    let kernels = || subjects.iter().filter(|subject| subject.kind == Kind::Kernel && !subject.newly_selected);
    let mut sums = Vec::new();
    for group in &policy.groups {
        let members: Vec<_> = kernels().filter(|subject| in_group(subject, &group.kernels)).collect();
        let mut subject = summed(&group.name, Kind::Group, &members, policy);
        subject.share = share(&subject.head, head_time);
        sums.push(subject);
    }
    // A rule that loosens a group loosens its members' part of the total too.
    let loosened = |kernel: &Subject| {
        let groups = || {
            policy.groups.iter().zip(&sums).filter(|(group, _)| in_group(kernel, &group.kernels)).map(|(_, sum)| sum)
        };
        Subject {
            report_only: kernel.report_only || groups().any(|group| group.report_only),
            threshold: kernel.threshold.or_else(|| groups().find_map(|group| group.threshold)),
            ..kernel.clone()
        }
    };
    let members: Vec<_> = kernels().map(loosened).collect();
    let mut total = summed("total", Kind::Total, &members.iter().collect::<Vec<_>>(), policy);
    for (series, measurement) in [(&mut total.base, base), (&mut total.head, Some(head))] {
        if let Some((series, measurement)) = series.as_mut().zip(measurement) {
            series.metrics.clone_from(&measurement.timeline);
        }
    }
    // Counting other launches than the baseline did would pass for a change in the program.
    let counts_alike = base.is_none_or(|base| counts_same_launches(base, head));
    for sum in sums.iter_mut().chain([&mut total]) {
        sum.gated &= counts_alike;
    }
    subjects.into_iter().chain(sums).chain([total]).collect()
}

pub fn counts_same_launches(base: &Measurement, head: &Measurement) -> bool {
    let counting =
        |side: &Measurement| (side.selection.launch_skip, side.selection.launch_count, side.selection.keep_last);
    counting(base) == counting(head)
}

fn apply_duration_rules(subject: &mut Subject, policy: &Policy) {
    let Subject { gated, report_only, threshold, .. } = *subject;
    let terms = DurationTerms { gated, report_only, threshold }.under(subject.rules(policy));
    (subject.gated, subject.report_only, subject.threshold) = (terms.gated, terms.report_only, terms.threshold);
}

/// By identity, then by name where that is unambiguous: a new parameter does not make a new kernel.
fn paired(base: Option<&Measurement>, head: &Measurement, policy: &Policy) -> Vec<Subject> {
    let named = |measurement: &Measurement| -> Vec<_> {
        let all = measurement.kernels.iter().map(|series| (KernelName::parse(&series.symbol), series.clone()));
        all.filter(|(name, series)| series.kind != Kind::Kernel || policy.filter.selects(name)).collect()
    };
    let mut subjects: Vec<_> =
        named(head).into_iter().map(|(name, series)| Subject::new(name, series.kind, None, Some(series))).collect();
    let mut unpaired = base.map(named).unwrap_or_default();
    let keys: [fn(&KernelName) -> String; 2] = [|name| name.identity.clone(), |name| name.qualified.replace(' ', "")];
    for key in keys {
        let mut candidates = HashMap::<_, (Vec<usize>, usize)>::new();
        for (index, subject) in subjects.iter().enumerate().filter(|(_, subject)| subject.base.is_none()) {
            candidates.entry((subject.kind, key(&subject.kernel_name))).or_default().0.push(index);
        }
        for (name, series) in &unpaired {
            candidates.entry((series.kind, key(name))).or_default().1 += 1;
        }
        unpaired.retain(|(name, series)| match candidates.get(&(series.kind, key(name))) {
            Some((heads, 1)) if heads.len() == 1 => {
                subjects[heads[0]].base = Some(series.clone());
                false
            }
            _ => true,
        });
    }
    subjects.extend(unpaired.into_iter().map(|(name, series)| Subject::new(name, series.kind, Some(series), None)));
    subjects
}

/// A group or the total. Its threshold leaves room for what rules allow its members.
fn summed(name: &str, kind: Kind, members: &[&Subject], policy: &Policy) -> Subject {
    let counted: Vec<_> = members.iter().copied().filter(|member| !member.report_only).collect();
    let gated = !counted.is_empty();
    let members = if gated { &counted } else { members };
    let side = |side: fn(&Subject) -> Option<&Series>| {
        sum(name, kind, &members.iter().filter_map(|member| side(member)).collect::<Vec<_>>())
    };
    let plain_name = KernelName::verbatim(name);
    let mut subject =
        Subject::new(plain_name, kind, side(|member| member.base.as_ref()), side(|member| member.head.as_ref()));
    subject.gated = gated;
    let paired = members.iter().filter_map(|member| member.base.as_ref().zip(member.head.as_ref()));
    subject.members = paired
        .map(|(base, head)| Member {
            base_ns: base.mean_duration_ns(),
            head_ns: head.mean_duration_ns(),
            launches: base.mean_launches(),
        })
        .collect();
    if members.iter().any(|member| member.threshold.is_some()) {
        let time = |series: &Option<Series>| series.as_ref().map_or(0.0, Series::mean_time_ns);
        let allowed: f64 =
            members.iter().map(|member| time(&member.base) * member.threshold.unwrap_or(policy.threshold)).sum();
        subject.threshold = Some(allowed / time(&subject.base)).filter(|threshold| *threshold > policy.threshold);
    }
    apply_duration_rules(&mut subject, policy);
    subject
}

fn sum(name: &str, kind: Kind, members: &[&Series]) -> Option<Series> {
    let runs = 0..members.first()?.launches.len();
    let launches: Vec<u64> = runs
        .clone()
        .map(|run| members.iter().fold(0_u64, |sum, member| sum.saturating_add(member.launches[run])))
        .collect();
    let duration_ns =
        runs.map(|run| (launches[run] > 0).then(|| members.iter().map(|member| member.time_ns(run)).sum())).collect();
    let spread_members: Vec<_> =
        members.iter().filter_map(|member| Some((member.card_spread?, member.mean_time_ns()))).collect();
    let weight: f64 = spread_members.iter().map(|(_, time)| time).sum();
    let card_spread =
        spread_members.iter().map(|(spread, _)| spread.cards).min().filter(|_| weight > 0.0).map(|cards| CardSpread {
            cards,
            range: spread_members.iter().map(|(spread, time)| spread.range * time).sum::<f64>() / weight,
        });
    Some(Series {
        symbol: name.to_owned(),
        kind,
        launches,
        duration_ns,
        metrics: BTreeMap::new(),
        sizes: Vec::new(),
        card_spread,
        profile: None,
    })
}

/// All that the policy asks to be judged and the measurement lacks.
pub fn gaps(subjects: &[Subject], policy: &Policy) -> Vec<String> {
    let measured = || subjects.iter().filter_map(|subject| Some((subject, subject.head.as_ref()?)));
    let seen = || {
        words::list(measured().filter(|(subject, _)| subject.kind != Kind::Total).map(|(subject, _)| &subject.name), 40)
    };
    let mut gaps = Vec::new();
    for subject in subjects.iter().filter(|subject| subject.kind == Kind::Group && subject.head.is_none()) {
        gaps.push(format!("the group `{}` matches nothing. Kernels seen: {}", subject.name, seen()));
    }
    let timeless =
        measured().filter(|(subject, head)| subject.kind != Kind::Total && subject.gated && head.mean_time_ns() == 0.0);
    let timeless: Vec<_> = timeless.map(|(subject, _)| &subject.name).collect();
    if !timeless.is_empty() {
        gaps.push(format!(
            "every launch of {} took no time at all, so the timer did not work",
            words::list(timeless, 5)
        ));
    }
    for rule in policy.rules.iter().filter(|rule| !rule.report_only) {
        let under: Vec<_> = measured().filter(|(subject, _)| subject.is_under(rule)).collect();
        if let (Some(pattern), []) = (&rule.kernel, &under[..]) {
            gaps.push(format!("the rule for `{pattern}` matches nothing. Kernels seen: {}", seen()));
        }
        let lacking: Vec<_> =
            under.iter().filter(|(subject, head)| subject.is_bound_by(rule) && !is_whole(head, &rule.metric)).collect();
        if let Some((_, first)) = lacking.first() {
            let known = metric_names(first).filter(|name| is_whole(first, name));
            let names = words::list(lacking.iter().map(|(subject, _)| &subject.name), 5);
            gaps.push(format!(
                "the gated metric `{}` is missing or NaN for {names}. Metrics measured: {}",
                rule.metric,
                words::list(known, 20)
            ));
        }
    }
    gaps
}

/// Whether every run that launched the kernel has a value.
pub fn is_whole(series: &Series, name: &str) -> bool {
    column(series, name).is_some_and(|values| {
        values.iter().zip(&series.launches).all(|(value, &launches)| value.is_some() || launches == 0)
    })
}
