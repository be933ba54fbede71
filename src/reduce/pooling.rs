//! What a new baseline takes over from the one before it: its runs, or only what they showed.

use std::collections::BTreeMap;

use super::cards;
use crate::kernel::{Pairing, RowKey};
use crate::model::measurement::Measurement;
use crate::model::series::{PerRun, Series};

/// A kernel whose time changed by more than this no longer matches its old counters.
const MAX_CHANGE_FOR_COUNTERS: f64 = 0.05;
/// Cards differ by up to 9%. A change of code that passed for their spread would blunt the gate.
const MAX_CARD_RATIO: f64 = 1.15;
/// Very short kernels may differ between cards by this much, whatever the ratio.
const MAX_CARD_DIFFERENCE_NS: f64 = 500.0;

/// Why runs are not of the same program as a baseline.
#[derive(Clone, Debug)]
pub enum Mismatch {
    Settings,
    MissingKernel(RowKey),
    NewKernel(RowKey),
    Duration { kernel: RowKey, baseline_ns: f64, added_ns: f64 },
}

fn pairing<'a>(base: &'a Measurement, head: &'a Measurement) -> Pairing<'a> {
    Pairing::new(base.series.iter().map(|series| &series.key), head.series.iter().map(|series| &series.key))
}

/// Hands on to a new baseline what only the old one has: the spread between cards, and the counters
/// of kernels that were not profiled again because they had not changed.
pub fn inherit(old: &Measurement, new: &Measurement) -> Measurement {
    let pairing = pairing(old, new);
    let mut heir = new.clone();
    for (index, series) in heir.series.iter_mut().enumerate() {
        let Some(before) = pairing.base_of(index).map(|base| &old.series[base]) else { continue };
        series.card_spread = cards::spread(old, before);
        let is_launched_alike = series.configs.first().is_some_and(|config| before.config_like(config).is_some());
        let change = series.mean_duration_ns() / before.mean_duration_ns() - 1.0;
        if series.profile.is_none() && is_launched_alike && change.abs() <= MAX_CHANGE_FOR_COUNTERS {
            series.profile.clone_from(&before.profile);
        }
    }
    heir
}

/// Adds runs to a baseline.
pub fn pool(baseline: &Measurement, added: &Measurement) -> Result<Measurement, Mismatch> {
    let has_same_settings = baseline.command == added.command
        && baseline.env == added.env
        && baseline.filter == added.filter
        && baseline.selection == added.selection;
    if !has_same_settings {
        return Err(Mismatch::Settings);
    }
    let pairing = pairing(baseline, added);
    let mut pooled = baseline.clone();
    for (index, series) in pooled.series.iter_mut().enumerate() {
        match pairing.head_of(index) {
            Some(head) => {
                check_duration(series, &added.series[head])?;
                append(series, &added.series[head]);
            }
            None if series.key.is_kernel() && series.is_in_every_run() => {
                return Err(Mismatch::MissingKernel(series.key.clone()));
            }
            None => append(series, &never_launched(&series.key, added.runs.len())),
        }
    }
    for new in pairing.unpaired_head().map(|head| &added.series[head]) {
        if new.key.is_kernel() && new.is_in_every_run() {
            return Err(Mismatch::NewKernel(new.key.clone()));
        }
        let mut series = never_launched(&new.key, baseline.runs.len());
        append(&mut series, new);
        pooled.series.push(series);
    }
    append_columns(&mut pooled.metrics, baseline.runs.len(), &added.metrics, added.runs.len());
    pooled.runs.extend(added.runs.iter().cloned());
    Ok(pooled)
}

fn check_duration(baseline: &Series, added: &Series) -> Result<(), Mismatch> {
    let (baseline_ns, added_ns) = (baseline.mean_duration_ns(), added.mean_duration_ns());
    let (faster, slower) = (baseline_ns.min(added_ns), baseline_ns.max(added_ns));
    if baseline.key.is_kernel() && slower > (faster * MAX_CARD_RATIO).max(faster + MAX_CARD_DIFFERENCE_NS) {
        return Err(Mismatch::Duration { kernel: baseline.key.clone(), baseline_ns, added_ns });
    }
    Ok(())
}

fn never_launched(key: &RowKey, runs: usize) -> Series {
    Series { key: key.clone(), launches: vec![0; runs], duration_ns: vec![None; runs], ..Series::default() }
}

fn append(series: &mut Series, added: &Series) {
    let (own_runs, added_runs) = (series.launches.len(), added.launches.len());
    if series.profile.is_none() {
        series.profile.clone_from(&added.profile);
    }
    series.launches.extend(&added.launches);
    series.duration_ns.extend(&added.duration_ns);
    append_columns(&mut series.metrics, own_runs, &added.metrics, added_runs);
    for config in series.configs.iter_mut().filter(|config| !config.duration_ns.is_empty()) {
        if let Some(same) = added.config_like(config) {
            config.duration_ns.extend(&same.duration_ns);
        }
        config.duration_ns.resize(own_runs + added_runs, None);
    }
}

fn append_columns(
    columns: &mut BTreeMap<String, PerRun>,
    own_runs: usize,
    added: &BTreeMap<String, PerRun>,
    added_runs: usize,
) {
    for (name, values) in added {
        columns.entry(name.clone()).or_insert_with(|| vec![None; own_runs]).extend(values);
    }
    for values in columns.values_mut() {
        values.resize(own_runs + added_runs, None);
    }
}
