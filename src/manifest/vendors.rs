//! `[workload.msprof]` and `[workload.mcu]`, with the limits of their tools.

use std::ops::RangeInclusive;

use super::arithmetic;
use super::combination::Combination;
use super::layer::{McuTable, MsprofTable, WorkTable};
use super::values::Text;
use crate::kernel::Pattern;

#[derive(Clone, Debug, PartialEq)]
pub struct MsprofSettings {
    pub metrics: Vec<String>,
    pub warm_up: Option<usize>,
    pub replay_mode: String,
    pub launch_count: Option<usize>,
    pub launch_skip: Option<usize>,
    pub soc_version: Option<String>,
    pub cores: Option<usize>,
    pub work: Vec<Work>,
}

/// The least that a launch could take, by what the workload says it does.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub kernel: Pattern,
    pub transfer_ns: Option<f64>,
    pub compute_ns: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct McuSettings {
    pub sections: Vec<String>,
    pub metrics: Vec<String>,
    pub devices: Vec<String>,
    pub sampling_interval: Option<usize>,
    pub dump_mode: Option<String>,
    pub kernel_name_base: Option<String>,
    pub launch_count: Option<usize>,
    pub launch_skip: Option<usize>,
    pub per_rank: bool,
}

fn within(key: &str, value: Option<usize>, range: RangeInclusive<usize>) -> Result<Option<usize>, String> {
    match value {
        Some(value) if !range.contains(&value) => {
            Err(format!("`{key}` is {value}, but its tool takes {} to {}", range.start(), range.end()))
        }
        _ => Ok(value),
    }
}

pub fn msprof(table: &MsprofTable, combination: &Combination) -> Result<MsprofSettings, String> {
    let replay_mode = combination.text(&table.replay_mode).unwrap_or_default();
    if !["kernel", "application", "range"].contains(&replay_mode.as_str()) {
        return Err(format!(
            "msprof's `replay_mode` cannot be `{replay_mode}`; use one of `kernel`, `application`, `range`"
        ));
    }
    let time = |key: &str, amount: &Option<Text>, rate: Option<f64>| {
        let Some(text) = combination.text(amount) else { return Ok(None) };
        let amount = arithmetic::evaluate(&text).map(|whole| whole as f64).or(text.parse().ok());
        let nanoseconds =
            amount.zip(rate).map(|(amount, rate)| amount / rate * 1e9).filter(|time| time.is_finite() && *time > 0.0);
        nanoseconds.map(Some).ok_or_else(|| {
            format!("`{key}` is `{text}` in `msprof.work`; it and `{key}_per_s` must be numbers above zero")
        })
    };
    let work = |work: &WorkTable| {
        Ok(Work {
            kernel: combination.fill(&work.kernel.0).parse()?,
            transfer_ns: time("bytes", &work.bytes, table.bytes_per_s)?,
            compute_ns: time("operations", &work.operations, work.operations_per_s.or(table.operations_per_s))?,
        })
    };
    Ok(MsprofSettings {
        metrics: combination.list(&table.metrics),
        warm_up: within("msprof.warm_up", table.warm_up.map(|count| count.0), 0..=500)?,
        replay_mode,
        launch_count: within("msprof.launch_count", table.launch_count.map(|count| count.0), 1..=5000)?,
        launch_skip: within("msprof.launch_skip", table.launch_skip.map(|count| count.0), 0..=1000)?,
        soc_version: combination.text(&table.soc_version),
        cores: table.cores.map(|count| count.0),
        work: table.work.iter().flatten().map(work).collect::<Result<_, String>>()?,
    })
}

pub fn mcu(table: &McuTable, combination: &Combination) -> Result<McuSettings, String> {
    Ok(McuSettings {
        sections: combination.list(&table.sections),
        metrics: combination.list(&table.metrics),
        devices: combination.list(&table.devices),
        sampling_interval: within("mcu.sampling_interval", table.sampling_interval.map(|count| count.0), 1..=65_535)?,
        dump_mode: combination.text(&table.dump_mode),
        kernel_name_base: combination.text(&table.kernel_name_base),
        launch_count: table.launch_count.map(|count| count.0),
        launch_skip: table.launch_skip.map(|count| count.0),
        per_rank: table.per_rank.unwrap_or(false),
    })
}
