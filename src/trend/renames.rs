//! Joins the series of a kernel that was renamed from one night to the next.

use std::collections::BTreeMap;

use crate::kernel::{Count, Pairing, Work};
use crate::model::history::{Point, TimeSeries, Timeline};

/// The indices of the series that ended on the night before, and of those that start on this one.
#[derive(Default)]
struct Turnover {
    ended: Vec<usize>,
    started: Vec<usize>,
}

/// A CSV's series are not kernels, so they stay as they are.
pub fn joined(mut timeline: Timeline) -> Timeline {
    if !timeline.is_of_workload() {
        return timeline;
    }
    for turnover in turnovers(&timeline) {
        for (old, new) in pairs(&timeline.series, &turnover) {
            let mut old = std::mem::take(&mut timeline.series[old]);
            let new = &mut timeline.series[new];
            old.renamed.push((old.points.len(), old.key));
            old.points.append(&mut new.points);
            new.points = old.points;
            new.renamed = old.renamed;
        }
    }
    timeline.series.retain(|series| !series.points.is_empty());
    timeline
}

fn turnovers(timeline: &Timeline) -> Vec<Turnover> {
    let mut by_night = BTreeMap::<usize, Turnover>::new();
    for (index, series) in timeline.series.iter().enumerate().filter(|(_, series)| series.key.is_kernel()) {
        let (Some(first), Some(last)) = (series.points.first(), series.points.last()) else { continue };
        by_night.entry(first.night as usize).or_default().started.push(index);
        let mut later = last.night as usize + 1..timeline.nights.len();
        if let Some(next) = later.find(|&night| timeline.nights[night].disturbed.is_none()) {
            by_night.entry(next).or_default().ended.push(index);
        }
    }
    by_night.into_values().filter(|turnover| !turnover.ended.is_empty() && !turnover.started.is_empty()).collect()
}

fn pairs(series: &[TimeSeries], Turnover { ended, started }: &Turnover) -> Vec<(usize, usize)> {
    let work = |index: usize, point: Option<&Point>| {
        let (launches, duration_ns) = point.map_or((0.0, 0.0), |point| (point.launches, point.value));
        Work { launches: Count::of_runs(&[launches]), duration_ns, ..Work::named(&series[index].key) }
    };
    let before = ended.iter().map(|&old| work(old, series[old].points.last())).collect();
    let after = started.iter().map(|&new| work(new, series[new].points.first())).collect();
    let pairing = Pairing::by_work(before, after);
    (0..ended.len()).filter_map(|old| Some((ended[old], started[pairing.head_of(old)?]))).collect()
}
