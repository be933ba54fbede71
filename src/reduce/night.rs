//! A measurement, reduced to one night of the history.

use std::collections::BTreeMap;

use super::cards;
use crate::kernel::{Kind, RowKey, short_names};
use crate::metric;
use crate::model::history::{Night, NightRow};
use crate::model::measurement::Measurement;
use crate::model::series::{Series, rounded};

/// The night still lacks its id, and whether it was disturbed.
pub fn night(measurement: &Measurement) -> Night {
    Night {
        workload: Some(measurement.workload.clone()),
        target: Some(measurement.target.clone()),
        commit: measurement.commit.clone(),
        dirty: measurement.dirty,
        measured_at: measurement.measured_at,
        cards: measurement.cards().into_iter().map(str::to_owned).collect(),
        tools: measurement.tools.clone(),
        command: measurement.command.clone(),
        sm_clock_mhz: measurement.sm_clock_mhz(),
        ..Night::default()
    }
}

/// The hottest kernel comes first, and the total last. It is of all kernels, since the rules may change later.
pub fn rows(measurement: &Measurement) -> Vec<NightRow> {
    let names = short_names(measurement.series.iter().map(|series| &*series.key.name));
    let mut named: Vec<_> = names.into_iter().zip(&measurement.series).collect();
    let kernel_time = |series: &Series| if series.key.is_kernel() { series.mean_time_ns() } else { 0.0 };
    let is_transfer = |series: &Series| series.key.kind == Kind::Transfer;
    named.sort_by(|(_, a), (_, b)| is_transfer(a).cmp(&is_transfer(b)).then(kernel_time(b).total_cmp(&kernel_time(a))));
    let mut rows: Vec<_> = named.into_iter().map(|(name, series)| row(name, series, measurement)).collect();

    let kernels: Vec<_> = measurement.kernels().collect();
    if let Some(total) = Series::sum(RowKey::total(), &kernels) {
        let total = Series { metrics: measurement.metrics.clone(), ..total };
        rows.push(row(total.key.symbol().to_owned(), &total, measurement));
    }
    rows.retain(|row| row.metrics.contains_key(metric::DURATION));
    rows
}

fn row(name: String, series: &Series, measurement: &Measurement) -> NightRow {
    let mut metrics = BTreeMap::new();
    for metric in series.metric_names() {
        let values = cards::centred(measurement, &series.column(metric).unwrap_or_default());
        if let Some(value) = metric::lookup(metric).aggregate.apply(&values).filter(|value| value.is_finite()) {
            metrics.insert(metric.to_owned(), rounded(value));
        }
    }
    NightRow { name, identity: series.key.name.identity.clone(), kind: series.key.kind, metrics }
}
