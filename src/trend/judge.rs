//! One series' findings, and whether each is a reason to fail the job.

use super::shape::Shape;
use super::steps::{FRESH, SETTLED, Step};
use super::{cards, events};
use crate::kernel::{KernelName, Kind, Pattern};
use crate::model::history::{Night, Series};
use crate::model::policy::{DurationTerms, GateLevel, Policy};
use crate::model::trend::{Acknowledgement, Finding, SeriesReport, Status, TrendRules, Until};
use crate::words;

pub const MIN_NIGHTS: usize = SETTLED + FRESH;
/// More nights can move a step by so many, and two steps are further apart.
pub const LEEWAY: usize = FRESH - 1;

pub struct Judge<'a> {
    pub series: &'a Series,
    pub nights: &'a [Night],
    /// A number for each night's card.
    pub cards: &'a [usize],
    pub rules: &'a TrendRules,
    pub policy: &'a Policy,
    pub has_ended: bool,
    /// Of all kernels on the last night.
    pub kernel_time: f64,
}

/// What the manifest says of one series.
struct Terms<'a> {
    is_gated: bool,
    /// As logarithms.
    step: f64,
    drift: f64,
    /// The last night that is accepted.
    accepted: Option<(usize, &'a Acknowledgement)>,
}

impl Judge<'_> {
    fn night(&self, index: usize) -> &Night {
        &self.nights[self.series.points[index].night as usize]
    }

    fn card(&self, index: usize) -> usize {
        self.cards[self.series.points[index].night as usize]
    }

    pub fn report(&self, place: [usize; 2]) -> SeriesReport {
        let (series, terms) = (self.series, self.terms());
        let mut values: Vec<_> = series.points.iter().map(|point| point.value.ln()).collect();
        cards::equalise(&mut values, &(0..series.points.len()).map(|index| self.card(index)).collect::<Vec<_>>());
        let (shape, last) = (Shape::of(&values, terms.step, terms.drift), values.len() - 1);
        let of_step = |step: &Step| {
            let [from, to] = shape.span_of(step, &values);
            // A step near the acknowledged night may be another one, which that night did not show.
            let is_covered = |night: usize| {
                let excess = step.before + step.size - values[night];
                to <= night || step.index <= night + LEEWAY && excess < terms.step + 3.0 * shape.noise
            };
            let is_accepted = terms.accepted.is_some_and(|(night, _)| is_covered(night));
            let status = self.status_of_step(step, &shape, is_accepted, &terms);
            let finding = self.finding([from, to], [step.before, step.size], false, status, &terms);
            let night = self.night(step.index);
            Finding { index: step.index, commit: night.commit.clone(), date: night.date(), ..finding }
        };
        let drift = shape.drift.map(|ramp| {
            let open = ramp.size * (1.0 - terms.accepted.map_or(0.0, |(night, _)| ramp.progress(night)));
            let status = match () {
                _ if ramp.size < 0.0 => Status::Improved,
                _ if shape.level_at(last) - shape.level_at(ramp.start) < terms.drift * 0.75 => Status::Recovered,
                _ if open < terms.drift => Status::Acknowledged,
                _ => self.status_in_effect(ramp.end, &terms),
            };
            self.finding([ramp.start, ramp.end], [shape.level_at(ramp.start), ramp.size], true, status, &terms)
        });
        let (workload, target) = (self.night(0).workload.clone(), self.night(0).target.as_ref());
        SeriesReport {
            name: workload.iter().chain([&series.name]).cloned().collect::<Vec<_>>().join(" / "),
            workload,
            target: target.map(ToString::to_string),
            kernel: series.name.clone(),
            kind: series.kind,
            status: match () {
                _ if self.has_ended => Status::Ended,
                _ if values.len() < MIN_NIGHTS => Status::TooShort,
                _ => Status::Steady,
            },
            nights: values.len(),
            latest: series.points[last].value,
            noise: shape.noise,
            renamed_from: series.renamed.iter().map(|(_, identity)| identity.clone()).collect(),
            change_points: shape.steps.iter().map(of_step).collect(),
            drift,
            place,
            level: shape.level.iter().map(|(index, level)| (*index, level.exp())).collect(),
        }
    }

    fn terms(&self) -> Terms<'_> {
        let Self { series, policy, rules, .. } = self;
        let name = KernelName::parse(&series.identity);
        let is_named = |pattern: &Pattern| {
            pattern.to_string() == series.name || series.kind != Kind::Total && pattern.matches(&name)
        };
        let own = policy.rules.iter().filter(|rule| rule.kernel.as_ref().map_or(series.kind == Kind::Kernel, is_named));
        let gated = match series.kind {
            Kind::Kernel => {
                policy.gate == GateLevel::Kernels && series.latest_time() >= policy.min_share * self.kernel_time
            }
            kind => kind != Kind::Transfer,
        };
        let DurationTerms { gated: is_gated, threshold, .. } = DurationTerms { gated, ..Default::default() }.under(own);
        let floor_ns = self.night(0).target.as_ref().map_or(0.0, |target| policy.floors.of(target));
        let floor = floor_ns / series.points[series.points.len() - 1].value;
        // A kernel that the gate gives more room has it here too.
        let least = threshold.unwrap_or(0.0).max(floor);
        let applies = |line: &&Acknowledgement| {
            let workload = self.night(0).workload.as_deref().unwrap_or_default();
            line.kernel.as_ref().is_none_or(is_named)
                && crate::model::policy::is_chosen(workload, line.workload.as_slice())
        };
        let accepted = rules.acknowledged.iter().filter(applies);
        Terms {
            is_gated,
            step: rules.step.max(least).ln_1p(),
            drift: rules.drift.max(least).ln_1p(),
            accepted: accepted.filter_map(|line| Some((self.index_of(&line.until)?, line))).max_by_key(|(at, _)| *at),
        }
    }

    fn index_of(&self, until: &Until) -> Option<usize> {
        (0..self.series.points.len()).find(|index| is_at(self.night(*index), until))
    }

    /// The first nights after a step share no card with the last ones before it.
    fn has_new_card(&self, index: usize) -> bool {
        let (before, mut after) = (index.saturating_sub(SETTLED)..index, (index..self.series.points.len()).take(FRESH));
        let is_known = |index: usize| !self.night(index).cards.is_empty();
        is_known(index - 1)
            && after.all(|new| is_known(new) && before.clone().all(|old| self.card(old) != self.card(new)))
    }

    fn status_of_step(&self, step: &Step, shape: &Shape, is_accepted: bool, terms: &Terms) -> Status {
        let (index, last) = (step.index, self.series.points.len() - 1);
        let later: f64 = shape.steps.iter().filter(|later| later.index >= index).map(|later| later.size).sum();
        match () {
            _ if step.size.abs() < terms.step => Status::Small,
            _ if step.size < 0.0 => Status::Improved,
            _ if later < terms.step || shape.level_at(last) - step.before < terms.step / 2.0 => Status::Recovered,
            _ if is_accepted => Status::Acknowledged,
            _ if self.has_new_card(index) && step.size < terms.step + self.policy.card_margin => Status::OtherCard,
            _ => self.status_in_effect(index, terms),
        }
    }

    fn status_in_effect(&self, index: usize, terms: &Terms) -> Status {
        match () {
            _ if self.has_ended => Status::Ended,
            _ if self.series.points.len() - index > self.rules.recent_nights => Status::Old,
            _ if !terms.is_gated => Status::NotGated,
            _ => Status::Worsened,
        }
    }

    fn finding(
        &self,
        [from, index]: [usize; 2],
        [before, size]: [f64; 2],
        is_drift: bool,
        status: Status,
        terms: &Terms,
    ) -> Finding {
        let (earlier, later) = (self.night(from), self.night(index));
        let mut context = events::differences(earlier, later);
        context.extend((!is_drift && self.has_new_card(index)).then(|| "the card changed".to_owned()));
        let renames = self.series.renamed.iter().filter(|(at, _)| (from + 1..=index).contains(at));
        context.extend(renames.map(|(_, old)| format!("it was renamed from `{}`", KernelName::parse(old).short())));
        let is_same_code = earlier.commit.is_some() && earlier.commit == later.commit;
        let is_dirty = earlier.dirty || later.dirty;
        context.extend(is_dirty.then(|| "it was measured with uncommitted changes".to_owned()));
        context.extend((is_same_code && !is_dirty).then(|| "both nights measured the same commit".to_owned()));
        let accepted = if is_drift { self.series.points.len() - 1 } else { index };
        Finding {
            index,
            commit: later.commit.clone(),
            date: later.date(),
            from_index: from,
            from_commit: earlier.commit.clone(),
            to_commit: later.commit.clone(),
            is_drift,
            change: size.exp_m1(),
            before: before.exp(),
            after: (before + size).exp(),
            status,
            reason: terms.accepted.filter(|_| status == Status::Acknowledged).map(|(_, line)| line.reason.clone()),
            context,
            causes: Vec::new(),
            bisect: None,
            acknowledge: self.line_that_accepts(accepted).filter(|_| status == Status::Worsened),
        }
    }

    /// By date where the commit had been measured before.
    fn line_that_accepts(&self, index: usize) -> Option<String> {
        let night = self.night(index);
        let commit = night.commit.as_deref().map(words::short_commit);
        let commit = commit.filter(|commit| self.index_of(&Until::Commit((*commit).to_owned())) == Some(index));
        let until = commit.map(|commit| ("commit", commit.to_owned())).or_else(|| Some(("date", night.date()?)))?;
        let workload = night.workload.clone().map(|workload| ("workload", workload));
        let rest = [("kernel", self.series.name.clone()), ("reason", String::new())];
        let quoted = |(key, text): (&str, String)| format!("{key} = {}", serde_json::Value::from(text));
        Some(format!(
            "{{ {} }},",
            [until].into_iter().chain(workload).chain(rest).map(quoted).collect::<Vec<_>>().join(", ")
        ))
    }
}

/// Git's shortest usual abbreviation stands for a commit. A date stands for the first night from then on.
pub fn is_at(night: &Night, until: &Until) -> bool {
    match until {
        Until::Commit(given) => {
            night.commit.as_ref().is_some_and(|own| own == given || given.len() >= 7 && own.starts_with(given))
        }
        Until::Date(given) => night.date().is_some_and(|own| own >= *given),
    }
}
