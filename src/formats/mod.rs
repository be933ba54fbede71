//! Streaming readers: a profiler's output in, runs out. Vendors' metric names stop here.

mod aligned;
pub mod ascend;
mod columns;
mod dates;
pub mod failures;
pub mod history_csv;
pub mod json;
mod launch_csv;
pub mod lines;
pub mod nsight;
mod nsys;
mod number;
pub mod rocprof;
mod rows;
pub mod smi;
mod summary;
mod table;
pub mod trace;

use std::collections::BTreeSet;
use std::io::BufRead;

use anyhow::{Result, bail};

use self::lines::Lines;
use self::number::Numbers;
use self::table::{Header, Table};
use crate::model::run::Run;

/// A program's own output before a profiler's table is far shorter.
const MAX_LINES_BEFORE_A_TABLE: u64 = 2_000_000;

/// Gives a file's text from its start, as often as it is asked.
pub type Open<'a> = dyn Fn() -> Result<Box<dyn BufRead>> + 'a;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Vendor metrics to keep under their own names. A full capture has thousands.
    pub vendor_metrics: Vec<String>,
    /// The file is the output of one process, whatever it says about runs.
    pub one_run: bool,
    /// Variables that a vendor's exporter must not inherit.
    pub withheld: Vec<std::ffi::OsString>,
}

type Recognise = fn(&Header) -> bool;
type ReadTable = fn(&mut Table, &mut Numbers, &ReadOptions) -> Result<Vec<Run>>;

/// How to tell a table by its header, and how to read it.
const TABLES: [(Recognise, ReadTable); 11] = [
    (launch_csv::recognises, launch_csv::read),
    (nsight::tables::is_details, nsight::tables::read_details),
    (nsight::tables::is_summary, nsight::tables::read_details),
    (nsight::tables::is_raw, nsight::tables::read_raw),
    (nsight::tables::is_transposed, nsight::tables::read_transposed),
    (nsys::recognises, nsys::read),
    (summary::recognises, summary::read),
    (rocprof::recognises, rocprof::read),
    (ascend::network::recognises, ascend::network::read),
    (ascend::operator::recognises, ascend::operator::read),
    (ascend::tuner::recognises, ascend::tuner::read),
];

fn known_formats() -> &'static str {
    "perfgate reads launch CSV (columns `kernel` and `duration_ns`, `_us` or `_ms`); ncu's and mcu's CSV pages and \
     console text; the kernel traces and summaries of nsys, msys and rocprof; the folders of `msprof op`, its \
     simulator, `msprof` and torch_npu; msTuner's results; PyTorch profiler traces; nvbench and Google Benchmark JSON; \
     .ncu-rep, .nsys-rep, .mcu-rep and .msys-rep where their tool is installed; and its own traces"
}

/// Recognises a format by its content, and reads it.
pub fn read(open: &Open, options: &ReadOptions) -> Result<Vec<Run>> {
    let mut runs = in_any_locale(|numbers| {
        let mut source = open()?;
        if json::recognises(source.fill_buf()?) {
            json::read(source, options)
        } else {
            read_text(Lines::new(source), numbers, options)
        }
    })?;
    runs.retain(|run| !run.traces.is_empty());
    if runs.is_empty() {
        bail!("it has a header but no launches");
    }
    Ok(runs)
}

/// Reads again if the file's way of writing numbers shows only after some have been read.
fn in_any_locale<T>(mut read: impl FnMut(&mut Numbers) -> Result<T>) -> Result<T> {
    let mut numbers = Numbers::new(None);
    let first = read(&mut numbers)?;
    numbers.correction()?.map_or(Ok(first), |decimal| read(&mut Numbers::new(Some(decimal))))
}

/// Passes over titles, logs and the program's own output, up to the first line that starts a format.
fn read_text(mut lines: Lines, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let (mut is_mcu, mut simulated, mut hint) = (false, BTreeSet::new(), None);
    let (mut is_empty, mut is_in_report) = (true, false);
    while lines.advance()? {
        let line = lines.text.as_str();
        if lines.number > MAX_LINES_BEFORE_A_TABLE {
            bail!("its first {MAX_LINES_BEFORE_A_TABLE} lines hold no table. {}", known_formats());
        }
        if line.is_empty() {
            continue;
        }
        let known = |header: Header| Some((TABLES.iter().find(|(recognises, _)| recognises(&header))?.1, header));
        let table = Header::readings(line).find_map(known);
        if let Some((read, header)) = table {
            return read(&mut Table::new(header, lines), numbers, options);
        } else if is_in_report && line == "[" {
            return json::read(lines.into_rest(), options);
        } else if nsight::console::recognises(line) {
            return nsight::console::read(lines, is_mcu, numbers, options);
        } else if ascend::console::shows_cores(line) {
            return ascend::console::read_cores(lines, simulated, numbers);
        } else if ascend::console::shows_basic_information(line) {
            return ascend::console::read_basic_information(lines, numbers, options);
        }
        // nsys and msys announce each report that they print.
        is_in_report = line.starts_with("Processing [");
        is_mcu |= nsight::console::shows_mcu(line);
        simulated.extend(ascend::console::simulated_kernel(line).map(str::to_owned));
        (hint, is_empty) = (failures::why_no_table(line).or(hint), false);
    }
    match hint {
        _ if is_empty => bail!("the file is empty"),
        Some(hint) => bail!("{hint}"),
        None => bail!("the format is not recognised. {}", known_formats()),
    }
}

/// For a file whose kind its name has told.
fn first_table(source: Box<dyn BufRead>, recognises: impl Fn(&Header) -> bool) -> Result<Table> {
    let mut lines = Lines::new(source);
    while lines.advance()? && lines.number <= MAX_LINES_BEFORE_A_TABLE {
        let header = Header::readings(&lines.text).find(&recognises);
        if let Some(header) = header {
            return Ok(Table::new(header, lines));
        }
    }
    bail!("it lacks the header that the profiler writes; capture it again, or remove the file")
}

fn as_csv(rows: &[impl AsRef<[String]>]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row.as_ref()))?;
    Ok(writer.into_inner()?)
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
        "ns" | "nsec" | "nsecond" => Some(1.0),
        "us" | "µs" | "μs" | "usec" | "usecond" => Some(1e3),
        "ms" | "msec" | "msecond" => Some(1e6),
        "s" | "sec" | "second" => Some(1e9),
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
#[cfg(test)]
mod vendor_tests;
