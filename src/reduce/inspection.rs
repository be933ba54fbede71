//! Every launch of each kernel, summed up over all runs.

use std::collections::{BTreeMap, BTreeSet};

use crate::kernel::{KernelName, Kind, short_names};
use crate::model::inspection::{InspectedKernel, Inspection};
use crate::model::measurement::{Measurement, Size};
use crate::model::run::Run;

#[derive(Default)]
struct Sum {
    launches: u64,
    time_ns: f64,
    sizes: BTreeSet<String>,
}

pub fn of_runs(runs: &[Run]) -> Inspection {
    let mut sums = BTreeMap::<_, Sum>::new();
    for run in runs {
        for trace in &run.traces {
            let sum = sums.entry((trace.kind, trace.symbol.as_str())).or_default();
            sum.launches += trace.launches.len() as u64;
            sum.time_ns += trace.launches.iter().map(|launch| launch.duration_ns).sum::<f64>();
            let configs: BTreeSet<_> = trace.launches.iter().map(|launch| launch.config).collect();
            let configs = configs.into_iter().map(|config| run.configs[config as usize]);
            sum.sizes.extend(configs.map(|config| {
                let inputs = config.inputs.and_then(|key| run.labels.get(&key)).cloned();
                Size { grid: config.grid, block: config.block, inputs, ..Size::default() }.label()
            }));
        }
    }
    let notes =
        runs.last().into_iter().flat_map(|run| run.notes.iter().chain(&run.health.disturbance)).cloned().collect();
    Inspection { notes, ..inspection(runs.iter().map(|run| run.target().to_string()).collect(), runs.len(), sums) }
}

/// A stored measurement has only the means after warm-up.
pub fn of_measurements(measurements: &[Measurement]) -> Inspection {
    let mut sums = BTreeMap::<_, Sum>::new();
    for series in measurements.iter().flat_map(|measurement| &measurement.kernels) {
        let sum = sums.entry((series.kind, series.symbol.as_str())).or_default();
        sum.launches = series.launches.iter().fold(sum.launches, |sum, &launches| sum.saturating_add(launches));
        sum.time_ns += series.mean_time_ns() * series.launches.len() as f64;
        sum.sizes.extend(series.sizes.iter().map(Size::label));
    }
    let targets = measurements.iter().map(|measurement| measurement.target.to_string()).collect();
    inspection(targets, measurements.iter().map(|measurement| measurement.runs.len()).sum(), sums)
}

fn inspection(targets: BTreeSet<String>, runs: usize, sums: BTreeMap<(Kind, &str), Sum>) -> Inspection {
    let names: Vec<_> = sums.keys().map(|(_, symbol)| KernelName::parse(symbol)).collect();
    let kernel_time: f64 = sums.iter().filter(|((kind, _), _)| *kind == Kind::Kernel).map(|(_, sum)| sum.time_ns).sum();
    let row = |(((kind, symbol), mut sum), name): (((Kind, &str), Sum), String)| InspectedKernel {
        name,
        symbol: symbol.to_owned(),
        kind,
        tuning: None,
        launches: sum.launches,
        mean_duration_ns: sum.time_ns / sum.launches.max(1) as f64,
        share: if kernel_time > 0.0 { sum.time_ns / kernel_time } else { 0.0 },
        launch: if sum.sizes.len() > 1 {
            format!("{} sizes", sum.sizes.len())
        } else {
            sum.sizes.pop_first().unwrap_or_default()
        },
    };
    let mut rows: Vec<_> = sums.into_iter().zip(short_names(names.iter())).map(row).collect();
    rows.sort_by(|a, b| b.share.total_cmp(&a.share));
    let (kernels, others) = rows.into_iter().partition(|row| row.kind == Kind::Kernel);
    Inspection { targets: targets.into_iter().collect(), runs, kernels, others, notes: Vec::new() }
}
