//! History and rules in; steps, drift and the verdict out. docs/trend.md explains the choices.

mod cards;
mod drift;
pub mod events;
mod judge;
mod partition;
mod shape;
mod steps;

use std::collections::{BTreeMap, HashMap};

use self::judge::{Judge, LEEWAY, MIN_NIGHTS};
use crate::kernel::{KernelName, Kind};
use crate::model::history::{History, Night, Series, Timeline};
use crate::model::policy::Policy;
use crate::model::report::{Outcome, REPORT_FORMAT};
use crate::model::trend::{Finding, SeriesReport, Status, TrendReport, TrendRules, Until};
use crate::words;

/// What the run that was just added lacks.
#[derive(Default)]
pub struct Arrival {
    pub outcome: Outcome,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

/// `policy` gives a workload's.
pub fn analyse<'a>(
    history: &mut History,
    rules: &TrendRules,
    policy: impl Fn(Option<&str>) -> &'a Policy,
    arrival: Arrival,
) -> TrendReport {
    history.timelines.iter_mut().for_each(events::join_renamed);
    let all_nights = || history.timelines.iter().flat_map(|timeline| &timeline.nights);
    let newest = all_nights().filter_map(|night| night.measured_at).max();
    let (mut series, mut notes) = (Vec::new(), arrival.notes);
    for (place, timeline) in history.timelines.iter().enumerate() {
        let Some(last) = timeline.nights.last() else { continue };
        let days_behind =
            newest.zip(last.measured_at).map(|(newest, own)| (newest.as_second() - own.as_second()) / 86_400);
        let has_ended = last.workload.is_some() && days_behind.is_some_and(|days| days > rules.recent_nights as i64);
        series.extend(of_timeline(timeline, place, rules, policy(last.workload.as_deref()), has_ended));
        notes.extend(recent_remarks(timeline, rules.recent_nights).into_iter().filter(|_| !has_ended));
    }
    tell_targets_apart(&mut series);
    let size = |series: &SeriesReport| series.leading().map_or(0.0, |finding| finding.change.abs());
    series.sort_by(|a, b| a.status.cmp(&b.status).then(size(b).total_cmp(&size(a))).then(a.name.cmp(&b.name)));
    for line in &rules.acknowledged {
        if let Until::Commit(commit) = &line.until
            && !all_nights().any(|night| judge::is_at(night, &line.until))
        {
            notes.push(format!(
                "no night measured `{commit}`, so it acknowledges nothing; name the commit of the finding"
            ));
        }
    }
    let damage = if history.damaged.is_empty() { Outcome::Pass } else { Outcome::Inconclusive };
    let problems = [arrival.problems, history.damaged.clone()].concat();
    let mut report = TrendReport {
        format: REPORT_FORMAT,
        verdict: damage,
        exit_code: 0,
        headline: String::new(),
        problems,
        notes,
        series,
    };
    report.verdict = if report.alarms() > 0 { Outcome::Regression } else { damage.max(arrival.outcome) };
    (report.exit_code, report.headline) = (report.verdict.exit_code(), headline(&report));
    report
}

fn of_timeline(
    timeline: &Timeline,
    place: usize,
    rules: &TrendRules,
    policy: &Policy,
    has_ended: bool,
) -> Vec<SeriesReport> {
    let (nights, mut numbers) = (&timeline.nights, HashMap::new());
    let mut cards = Vec::new();
    for night in nights {
        let next = numbers.len();
        cards.push(*numbers.entry(&night.cards).or_insert(next));
    }
    // A CSV's series need not share their nights.
    let last = nights.iter().rposition(|night| night.workload.is_some() && night.disturbed.is_none());
    let is_absent = |series: &Series| {
        last.is_some_and(|last| series.points.last().is_none_or(|point| point.night as usize != last))
    };
    let kernels = timeline.series.iter().filter(|series| series.kind == Kind::Kernel && !is_absent(series));
    let kernel_time = kernels.map(Series::latest_time).sum();
    let report = |(own, series): (usize, &Series)| {
        let has_ended = has_ended || is_absent(series);
        Judge { series, nights, cards: &cards, rules, policy, has_ended, kernel_time }.report([place, own])
    };
    let mut reports: Vec<_> = timeline.series.iter().enumerate().map(report).collect();
    excuse_total(&mut reports, timeline);
    for report in &mut reports {
        let leading = report.leading().map(|finding| finding.status).filter(|_| report.status != Status::Ended);
        report.status = leading.unwrap_or(report.status);
    }
    reports
}

/// Otherwise each kernel's change would need a second acknowledgement.
fn excuse_total(reports: &mut [SeriesReport], timeline: &Timeline) {
    let night = |place: [usize; 2], finding: &Finding| timeline.series[place[1]].points[finding.index].night;
    let counts = |finding: &&Finding| [Status::Worsened, Status::Acknowledged].contains(&finding.status);
    let kernels = reports.iter().filter(|report| report.kind == Kind::Kernel);
    let known: Vec<_> = kernels
        .flat_map(|report| report.findings().filter(counts).map(|own| (night(report.place, own), own.is_drift)))
        .collect();
    for total in reports.iter_mut().filter(|report| report.kind == Kind::Total) {
        let place = total.place;
        for finding in total.findings_mut().filter(|finding| finding.status == Status::Worsened) {
            let is_same = |&(other, is_drift): &(u32, bool)| {
                is_drift == finding.is_drift && (is_drift || other.abs_diff(night(place, finding)) as usize <= LEEWAY)
            };
            if known.iter().any(is_same) {
                (finding.status, finding.acknowledge) = (Status::Explained, None);
            }
        }
    }
}

fn tell_targets_apart(series: &mut [SeriesReport]) {
    let mut uses = HashMap::<String, usize>::new();
    series.iter().for_each(|own| *uses.entry(own.name.clone()).or_default() += 1);
    for own in series.iter_mut().filter(|own| uses[&own.name] > 1) {
        own.name = format!("{} ({})", own.name, own.target.as_deref().unwrap_or_default());
    }
}

fn recent_remarks(timeline: &Timeline, recent: usize) -> Vec<String> {
    let first = timeline.nights.len().saturating_sub(recent);
    let about = |night: &Night, remark: &str| {
        let workload = night.workload.as_ref().map(|workload| format!("`{workload}`"));
        format!("{}: {remark}", workload.into_iter().chain(night.date()).collect::<Vec<_>>().join(" on "))
    };
    let of_nights = timeline.nights.iter().zip(events::remarks(timeline)).skip(first);
    let of_nights = of_nights.filter(|(_, own)| !own.is_empty()).map(|(night, own)| about(night, &own.join("; ")));
    let renames = timeline.series.iter().flat_map(|series| {
        let nights = series.renamed.iter().map(|(at, old)| (series.points[*at].night as usize, old));
        let remark = move |(night, old): (usize, &String)| {
            let old = KernelName::parse(old).short();
            about(&timeline.nights[night], &format!("`{}` continues `{old}`", series.name))
        };
        nights.filter(|(night, _)| *night >= first).map(remark)
    });
    let mut arrivals = BTreeMap::<usize, Vec<&str>>::new();
    for series in timeline.series.iter().filter(|_| timeline.nights.iter().any(|night| night.workload.is_some())) {
        let night = series.points.first().map(|point| point.night as usize).filter(|night| *night >= first.max(1));
        night.into_iter().for_each(|night| arrivals.entry(night).or_default().push(&series.name));
    }
    let arrival = |(night, names): (usize, Vec<&str>)| {
        about(&timeline.nights[night], &format!("first seen: {}", words::list(names, 3)))
    };
    of_nights.chain(renames).chain(arrivals.into_iter().map(arrival)).collect()
}

fn headline(report: &TrendReport) -> String {
    let with = |status| report.series.iter().filter(|series| series.status == status).count();
    let (short, live) = (with(Status::TooShort), report.series.len() - with(Status::Ended));
    let longest =
        report.series.iter().filter(|series| series.status != Status::Ended).map(|series| series.nights).max();
    let found = match report.alarms() {
        0 if short == live => {
            format!(
                "Too little history: {} of the {MIN_NIGHTS} that a trend needs",
                words::count(longest.unwrap_or(0), "night")
            )
        }
        0 => format!("No recent worsening in {} series", live - short),
        alarms => format!("Worsened: {alarms} of {} series", live - short),
    };
    let too_short = (short > 0 && short < live).then(|| format!("too little history for {short} more"));
    let problems = (!report.problems.is_empty()).then(|| words::count(report.problems.len(), "problem"));
    [found].into_iter().chain(too_short).chain(problems).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests;
