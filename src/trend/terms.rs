//! Gives each series the terms that the gate holds its row to, and makes the series of the groups and the total.

use std::collections::BTreeMap;

use crate::kernel::{Kind, RowKey};
use crate::model::history::{Point, TimeSeries, Timeline};
use crate::policy::{self, Conditions, Policy, RowTimes, Terms};

#[derive(Clone, Debug)]
pub struct SeriesTerms {
    pub is_gated: bool,
    /// A threshold that the rules give, in place of the usual one.
    pub threshold: Option<f64>,
    /// A sum lists the indices of the series that it adds up.
    pub members: Vec<usize>,
}

impl SeriesTerms {
    fn new(terms: &Terms, members: Vec<usize>) -> Self {
        Self { is_gated: terms.is_gated(), threshold: terms.duration.threshold.given(), members }
    }
}

/// Returns the timeline with its sums as `policy` defines them, and the terms of each of its series.
///
/// The last `recent_nights` stand for head, and the night before them for the base.
pub fn resolve(mut timeline: Timeline, policy: &Policy, recent_nights: usize) -> (Timeline, Vec<SeriesTerms>) {
    let stored_total = timeline.series.extract_if(.., |series| series.key.kind == Kind::Total).next();
    let last_night = timeline.last_judged_night();
    let times: Vec<_> = timeline.series.iter().map(|series| row_times(series, last_night, recent_nights)).collect();
    let resolution = policy::resolve(policy, &times, &Conditions::default());
    let mut terms: Vec<_> = resolution.rows.iter().map(|terms| SeriesTerms::new(terms, Vec::new())).collect();
    if !timeline.is_of_workload() {
        return (timeline, terms);
    }

    let kernel_count = timeline.series.iter().filter(|series| series.key.is_kernel()).count();
    for sum in resolution.sums {
        let series = match (sum.key.kind, &stored_total) {
            (Kind::Total, None) => continue,
            // The history's own total is of all kernels.
            (Kind::Total, Some(stored)) if sum.members.len() == kernel_count => stored.clone(),
            _ => summed(sum.key, &sum.members, &timeline.series),
        };
        if !series.points.is_empty() {
            timeline.series.push(series);
            terms.push(SeriesTerms::new(&sum.terms, sum.members));
        }
    }
    (timeline, terms)
}

fn row_times(series: &TimeSeries, last_night: Option<usize>, recent_nights: usize) -> RowTimes<'_> {
    let mut times = RowTimes::new(&series.key);
    if !series.ends_before(last_night) {
        let before_recent = series.points.len().saturating_sub(recent_nights.saturating_add(1));
        times.base_ns = series.points.get(before_recent).map(Point::time_ns);
        times.head_ns = series.points.last().map(Point::time_ns);
    }
    times
}

fn summed(key: RowKey, members: &[usize], series: &[TimeSeries]) -> TimeSeries {
    let mut by_night = BTreeMap::new();
    for point in members.iter().flat_map(|&member| &series[member].points) {
        let sum = by_night.entry(point.night).or_insert(Point { profiled: false, value: 0.0, launches: 0.0, ..*point });
        sum.value += point.time_ns();
        sum.launches += point.launches;
    }
    let points = by_night.into_values().filter(|point| point.value > 0.0).collect();
    TimeSeries { name: key.symbol().to_owned(), key, points, renamed: Vec::new() }
}
