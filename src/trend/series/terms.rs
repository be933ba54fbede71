//! What a series is held to: the terms that the gate gives its row, and the least change that counts.

use super::track::Track;
use crate::gate::materiality::{
    CHANGED_WORK_SHARE, KERNEL_SHARE, MAX_OWN_SHARE, NOISE_SHARE, SETUP_SHARE, WAITING_SHARE, rewritten_floor_ns,
};
use crate::kernel::Kind;
use crate::metric::{self, Floor};
use crate::model::history::{Night, TimeSeries};
use crate::policy::{Policy, Terms, Threshold};

#[derive(Clone, Debug, Default)]
pub struct SeriesTerms {
    pub is_gated: bool,
    /// A threshold that the rules or the kind of row give, in place of the usual one.
    pub threshold: Option<f64>,
    /// The least change that the timer or the metric can show. All amounts are in the series' unit.
    pub floor: f64,
    /// The least change that is a material part of the work.
    pub material: f64,
    /// This applies instead on the nights in `rewritten`, when a kernel got another name or launch configuration.
    pub material_if_rewritten: f64,
    pub rewritten: Vec<usize>,
    /// A change under this counts only if it is clear enough for one comparison of the gate to show it.
    pub material_if_noisy: f64,
    /// A step on these nights is judged in another series: a replacement, or the kernel's time a run.
    pub judged_elsewhere: Vec<usize>,
    /// The series whose changes account for this one's, such as a sum's kernels. They all come before it.
    pub members: Vec<usize>,
}

/// What the floors depend on, as the latest night has it.
pub struct Floors {
    timer_ns: f64,
    /// The time of the selected kernels in a run.
    workload_ns: f64,
    loops: usize,
    has_given_floor: bool,
    is_modelled: bool,
}

impl Floors {
    pub fn new(night: &Night, workload_ns: f64, policy: &Policy) -> Self {
        let usual_ns = night.target.as_ref().map_or(0.0, |target| policy.floors.for_target(target));
        let tick_ns = night.division.and_then(|division| division.tick_ns).unwrap_or(0.0);
        Self {
            timer_ns: policy.floors.given.unwrap_or(usual_ns.max(tick_ns)),
            workload_ns,
            loops: night.division.map_or(1, |division| division.loops.max(1)),
            has_given_floor: policy.floors.given.is_some(),
            is_modelled: night.target.as_ref().is_some_and(|target| target.is_modelled()),
        }
    }

    /// `tracks` are those of the row, or of a sum's members.
    pub fn terms(&self, series: &TimeSeries, of_row: &Terms, tracks: &[&Track]) -> SeriesTerms {
        let mut terms = SeriesTerms::new(series, of_row);
        let (mean_ns, launches) = series.points.last().map_or((0.0, 0.0), |point| (point.value, point.launches));
        terms.floor = match metric::lookup(series.metric).floor {
            Floor::None => 0.0,
            Floor::Fixed(floor) if series.metric == metric::STEP => floor * self.loops as f64,
            Floor::Fixed(floor) => floor,
            Floor::Timer if series.metric == metric::TIME && series.key.is_kernel() => self.timer_ns * launches,
            Floor::Timer => self.timer_ns,
        };
        // A model has no noise, and a rule that names a row means it.
        if self.is_modelled || of_row.is_named() {
            return terms;
        }
        let loops_ns = tracks.iter().filter_map(|track| loops_ns(track)).reduce(f64::max);
        let whole_ns = loops_ns.unwrap_or(self.workload_ns);
        let each_ns = whole_ns / launches.max(1.0);
        let waits = matches!(of_row.duration.threshold, Threshold::Wide(_));
        terms.material = match (series.key.kind, series.metric) {
            (Kind::Setup, _) => SETUP_SHARE * self.workload_ns,
            (Kind::Transfer | Kind::Kernel, metric::TIME) if waits => WAITING_SHARE * whole_ns,
            (Kind::Kernel, _) if waits => WAITING_SHARE * each_ns,
            (Kind::Replacement, _) | (Kind::Kernel, metric::TIME) => CHANGED_WORK_SHARE * whole_ns,
            (Kind::Kernel, _) if self.has_given_floor || loops_ns.is_none() => 0.0,
            (Kind::Kernel, _) => (KERNEL_SHARE * each_ns).min(MAX_OWN_SHARE * mean_ns),
            _ => 0.0,
        };
        if matches!(series.key.kind, Kind::Kernel | Kind::Transfer | Kind::Replacement) {
            terms.material_if_noisy = NOISE_SHARE * self.workload_ns;
        }
        if let ([track], Kind::Kernel, metric::DURATION) = (tracks, series.key.kind, series.metric) {
            terms.material_if_noisy /= launches.max(1.0);
            terms.material_if_rewritten = rewritten_floor_ns(each_ns, mean_ns);
            terms.rewritten = rewritten(track, !self.has_given_floor && loops_ns.is_some());
        }
        terms
    }
}

impl SeriesTerms {
    /// The terms of a series that has no floors.
    pub fn new(series: &TimeSeries, of_row: &Terms) -> Self {
        let check = of_row.checks().find(|check| check.metric == series.metric).unwrap_or(&of_row.duration);
        Self { is_gated: check.gating.is_gated(), threshold: check.threshold.given(), ..Self::default() }
    }
}

/// The device time of the loops that launch the track's kernel, in one run.
fn loops_ns(track: &Track) -> Option<f64> {
    let entry = track.latest_work()?;
    let share = entry.reading().in_loop()?.share;
    if share > 0.0 { Some(track.time_ns(entry) / share) } else { None }
}

fn rewritten(track: &Track, counts_configs: bool) -> Vec<usize> {
    let mut nights = Vec::new();
    for [before, now] in track.entries.array_windows() {
        let configs = before.reading().config().zip(now.reading().config());
        if before.row.key != now.row.key || (counts_configs && configs.is_some_and(|(before, now)| before != now)) {
            nights.push(now.night);
        }
    }
    nights
}
