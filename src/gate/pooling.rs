//! What a new baseline takes over from the one before it: its runs, or only what they showed.

use std::collections::{BTreeMap, HashMap};

use super::cards::spread;
use crate::kernel::{KernelName, Kind};
use crate::model::measurement::{Measurement, PerRun, Series};
use crate::words;

fn key(series: &Series) -> (Kind, String) {
    (series.kind, KernelName::parse(&series.symbol).identity)
}

/// Hands on to a new baseline what only the old one has: the spread between cards, and the counters
/// of kernels that were not profiled again because they had not changed.
pub fn inherit(old: &Measurement, new: &mut Measurement) {
    const MAX_CHANGE: f64 = 0.05;
    let known: HashMap<_, _> = old.kernels.iter().map(|series| (key(series), series)).collect();
    for series in &mut new.kernels {
        let Some(before) = known.get(&key(series)) else { continue };
        series.card_spread = spread(old, before);
        let same_launch =
            before.sizes.first().zip(series.sizes.first()).is_some_and(|(before, now)| before.same_launch(now));
        if series.profile.is_none()
            && same_launch
            && (series.mean_duration_ns() / before.mean_duration_ns() - 1.0).abs() <= MAX_CHANGE
        {
            series.profile.clone_from(&before.profile);
        }
    }
}

/// Adds runs to a baseline. Fails with the reason if they are not of the same program.
pub fn pool(mut pooled: Measurement, added: &Measurement) -> Result<Measurement, String> {
    /// Cards differ by up to 9%. A change of code that passed for their spread would blunt the gate.
    const MAX_SHIFT: f64 = 1.15;
    const MIN_SHIFT_NS: f64 = 500.0;
    let settings = |side: &Measurement| (side.command.clone(), side.env.clone(), side.filter.clone(), side.selection);
    if settings(&pooled) != settings(added) {
        return Err("its command, environment or choice of kernels and launches differs from the baseline's".to_owned());
    }
    let (before, after) = (pooled.runs.len(), added.runs.len());
    let mut others: HashMap<_, _> = added.kernels.iter().map(|series| (key(series), series)).collect();
    for series in &mut pooled.kernels {
        let name = KernelName::parse(&series.symbol).short();
        let other = others.remove(&key(series));
        if other.is_none() && series.kind == Kind::Kernel && !series.launches.contains(&0) {
            return Err(format!("it does not launch the baseline's `{name}`"));
        }
        let (old, new) = (series.mean_duration_ns(), other.unwrap_or(series).mean_duration_ns());
        if series.kind == Kind::Kernel && old.max(new) > (old.min(new) * MAX_SHIFT).max(old.min(new) + MIN_SHIFT_NS) {
            return Err(format!(
                "`{name}` takes {} against the baseline's {}, which is more than cards differ",
                words::duration(new),
                words::duration(old)
            ));
        }
        append(series, before, other, after);
    }
    for other in added.kernels.iter().filter(|series| others.contains_key(&key(series))) {
        if other.kind == Kind::Kernel && !other.launches.contains(&0) {
            return Err(format!(
                "it launches `{}`, which the baseline lacks",
                KernelName::parse(&other.symbol).short()
            ));
        }
        let mut series = Series {
            symbol: other.symbol.clone(),
            kind: other.kind,
            launches: vec![0; before],
            duration_ns: vec![None; before],
            ..Series::default()
        };
        append(&mut series, before, Some(other), after);
        pooled.kernels.push(series);
    }
    append_columns(&mut pooled.timeline, before, &added.timeline, after);
    pooled.runs.extend(added.runs.iter().cloned());
    Ok(pooled)
}

fn append(series: &mut Series, before: usize, other: Option<&Series>, after: usize) {
    let absent = Series { launches: vec![0; after], duration_ns: vec![None; after], ..Series::default() };
    let other = other.unwrap_or(&absent);
    series.profile = series.profile.take().or_else(|| other.profile.clone());
    series.launches.extend(&other.launches);
    series.duration_ns.extend(&other.duration_ns);
    append_columns(&mut series.metrics, before, &other.metrics, after);
    for size in series.sizes.iter_mut().filter(|size| !size.duration_ns.is_empty()) {
        let same = other.sizes.iter().find(|other| other.same_launch(size));
        size.duration_ns.extend(same.iter().flat_map(|same| &same.duration_ns));
        size.duration_ns.resize(before + after, None);
    }
}

fn append_columns(
    columns: &mut BTreeMap<String, PerRun>,
    before: usize,
    added: &BTreeMap<String, PerRun>,
    after: usize,
) {
    for (name, values) in added {
        columns.entry(name.clone()).or_insert_with(|| vec![None; before]).extend(values);
    }
    for values in columns.values_mut() {
        values.resize(before + after, None);
    }
}
