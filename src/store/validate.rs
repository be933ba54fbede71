//! Refuses a measurement that parses but could not have been measured. Later stages rely on this.

use anyhow::{Result, ensure};

use super::format::latest::{Measurement, Series};

/// No launch takes three centuries, and sums of longer times would overflow.
const MAX_DURATION_NS: f64 = 1e19;

const MAX_ROUNDS: f64 = 1e10;

pub fn measurement(measurement: &Measurement) -> Result<()> {
    let runs = measurement.runs.len();
    ensure!(runs > 0 && !measurement.kernels.is_empty(), "it holds no run or no kernel");
    for (name, column) in &measurement.metrics {
        ensure!(column.len() == runs, "`{name}` does not have a value for each of the {runs} runs");
    }
    rows(&measurement.kernels, runs)?;
    if let Some(split) = &measurement.split {
        ensure!(!split.whole_run.is_empty(), "it holds no kernel of a whole run");
        ensure!(split.loops.iter().all(|own| own.launches > 0 && own.rounds > 0), "it has an empty loop");
        ensure!(split.tick_ns.is_none_or(is_time), "it has an impossible `tick_ns`");
        rows(&split.whole_run, runs)?;
    }
    Ok(())
}

fn rows(all: &[Series], runs: usize) -> Result<()> {
    for series in all {
        let symbol = &series.symbol;
        ensure!(has_every_run(series, runs), "`{symbol}` does not have a value for each of the {runs} runs");
        ensure!(has_possible_times(series), "`{symbol}` has an impossible duration");
        ensure!(
            series.follows.iter().flatten().all(|&row| row < all.len()),
            "`{symbol}` follows a kernel that is not there"
        );
    }
    Ok(())
}

fn has_every_run(series: &Series, runs: usize) -> bool {
    let mut needed = vec![series.launches.len(), series.duration_ns.len()];
    needed.extend(series.metrics.values().map(Vec::len));
    needed.extend(series.per_round.iter().map(|per_round| per_round.launches.len()));
    let mut optional = vec![series.outliers.removed_ns.len()];
    optional.extend(series.configs.iter().map(|config| config.duration_ns.len()));
    optional.extend(series.per_round.iter().map(|per_round| per_round.duration_ns.len()));
    needed.iter().all(|&length| length == runs) && optional.iter().all(|&length| length == runs || length == 0)
}

fn has_possible_times(series: &Series) -> bool {
    let is_possible = |(&launches, duration): (&u64, &Option<f64>)| match duration {
        Some(duration) => launches > 0 && is_time(*duration),
        None => launches == 0,
    };
    let has_possible_rounds = series.per_round.as_ref().is_none_or(|own| {
        (0.0..=1.0).contains(&own.share)
            && series.launches.iter().zip(&own.launches).all(|(&all, &each)| is_part(each, all as f64))
            && series.launches.iter().zip(&own.duration_ns).all(is_possible)
    });
    series.duration_ns.iter().any(Option::is_some)
        && series.launches.iter().zip(&series.duration_ns).all(is_possible)
        && series.outliers.removed_ns.iter().all(|&time| is_time(time))
        && has_possible_rounds
}

/// Whether one round can have `each` of `all` launches.
fn is_part(each: f64, all: f64) -> bool {
    (all / MAX_ROUNDS..=all).contains(&each)
}

fn is_time(ns: f64) -> bool {
    (0.0..MAX_DURATION_NS).contains(&ns)
}
