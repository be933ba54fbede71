//! Streaming readers: a profiler's output in, runs out. Vendors' metric names stop here.

mod launch_csv;
mod ncu_csv;
mod ncu_metrics;
pub mod ncu_source;
mod number;
mod table;
pub mod trace;

use std::io::BufRead;

use anyhow::{Result, bail};

use self::number::{Decimal, Numbers};
use self::table::{Header, Table};
use crate::model::run::Run;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Vendor metrics to keep under their own names. A full capture has thousands.
    pub vendor_metrics: Vec<String>,
    /// The file is the output of one process, whatever it says about runs.
    pub one_run: bool,
}

struct TableFormat {
    name: &'static str,
    recognises: fn(&Header) -> bool,
    read: fn(&mut Table, &mut Numbers, &ReadOptions) -> Result<Vec<Run>>,
}

const TABLE_FORMATS: [TableFormat; 3] = [
    TableFormat {
        name: "launch CSV (columns `kernel` and `duration_ns`, `_us` or `_ms`)",
        recognises: launch_csv::recognises,
        read: launch_csv::read,
    },
    TableFormat { name: "ncu's details CSV", recognises: ncu_csv::is_details, read: ncu_csv::read_details },
    TableFormat { name: "ncu's raw CSV", recognises: ncu_csv::is_raw, read: ncu_csv::read_raw },
];

/// Recognises a text format by its content and reads it. `open` is called again if the file's
/// way of writing numbers shows only after some have been read.
pub fn read(open: &dyn Fn() -> Result<Box<dyn BufRead>>, options: &ReadOptions) -> Result<Vec<Run>> {
    let mut decimal: Option<Decimal> = None;
    loop {
        let recognise = |header: &Header| TABLE_FORMATS.iter().find(|format| (format.recognises)(header));
        let Some((format, mut table)) = Table::find(open()?, recognise, ncu_csv::check_log_line)? else {
            let known: Vec<_> = TABLE_FORMATS.iter().map(|format| format.name).collect();
            bail!("the format is not recognised. perfgate reads {}, and its own traces", known.join(", "));
        };
        let mut numbers = Numbers::new(decimal);
        let runs = (format.read)(&mut table, &mut numbers, options)?;
        if runs.iter().all(|run| run.traces.is_empty()) {
            bail!("it has a header but no launches");
        }
        match numbers.correction()? {
            Some(correct) if decimal.is_none() => decimal = Some(correct),
            _ => return Ok(runs),
        }
    }
}

/// `32x8x1`, `(32, 8, 1)` or `32`.
fn dimensions(text: &str) -> Option<[u32; 3]> {
    let inner = text.trim_matches(['(', ')', '[', ']']);
    let mut parts = inner.split(['x', 'X', ',', '×', ' ']).filter(|part| !part.is_empty()).peekable();
    parts.peek()?;
    let mut size = [1; 3];
    for (axis, part) in size.iter_mut().zip(parts.by_ref()) {
        *axis = part.parse().ok()?;
    }
    parts.next().is_none().then_some(size)
}

fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "ns" | "nsecond" => Some(1.0),
        "us" | "µs" | "μs" | "usecond" => Some(1e3),
        "ms" | "msecond" => Some(1e6),
        "s" | "second" => Some(1e9),
        _ => None,
    }
}

/// Beyond this, about 30 years, sums and squares could overflow.
const LONGEST_NS: f64 = 1e18;

fn checked_duration(value: Option<f64>, scale: f64, text: &str, kernel: &str) -> Result<f64> {
    match value.map(|value| value * scale) {
        Some(duration) if (0.0..LONGEST_NS).contains(&duration) => Ok(duration),
        _ if text.is_empty() => bail!("a launch of `{kernel}` has no duration; capture it again"),
        _ => bail!("the duration of `{kernel}` is `{text}`, which is not a time; capture it again"),
    }
}

#[cfg(test)]
mod tests;
