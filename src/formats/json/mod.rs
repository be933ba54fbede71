//! JSON files: traces from PyTorch and Ascend's simulator, nvbench, Google Benchmark, and nsys's and msys's tables.

mod benchmarks;
mod lenient;
mod trace;

use std::io::{BufRead, BufReader, Cursor};

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::lenient::Lenient;
use super::{ReadOptions, as_csv};
use crate::model::run::Run;

/// A log may start with a bracket too, as in `[INFO]`, and a program may print a line of JSON before a profiler's table.
pub fn recognises(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let holds = |key: &&str| has_key(start, key);
    match start.split_first() {
        Some((b'{', _)) => {
            ["traceEvents", "deviceProperties", "schemaVersion", "benchmarks", "context", "meta"].iter().any(holds)
        }
        Some((b'[', rest)) => rest.trim_ascii_start().starts_with(b"{"),
        _ => false,
    }
}

pub fn has_key(text: &[u8], key: &str) -> bool {
    let quoted = format!("\"{key}\"");
    memchr::memmem::find_iter(text, &quoted).any(|at| text[at + quoted.len()..].trim_ascii_start().starts_with(b":"))
}

/// What any of the files that are one object may have.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    trace_events: Option<trace::Events>,
    device_properties: Vec<Device>,
    devices: Vec<Device>,
    benchmarks: Option<Vec<benchmarks::Benchmark>>,
}

#[derive(Deserialize)]
struct Device {
    id: u64,
    name: String,
}

pub fn read(mut source: Box<dyn BufRead>, options: &ReadOptions) -> Result<Vec<Run>> {
    let start = source.fill_buf()?.trim_ascii_start();
    let (is_list, has_events) = (start.starts_with(b"["), has_key(start, "ph"));
    let source = BufReader::with_capacity(1 << 16, Lenient::new(source));
    if is_list && !has_events {
        let rows: Vec<Map<String, Value>> = serde_json::from_reader(source).map_err(explained)?;
        let titles: Vec<_> = rows.first().into_iter().flat_map(Map::keys).cloned().collect();
        let text = |value: Option<&Value>| {
            value.map_or(String::new(), |value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let cells = rows.iter().map(|row| titles.iter().map(|title| text(row.get(title))).collect());
        let table = as_csv(&[titles.clone()].into_iter().chain(cells).collect::<Vec<Vec<_>>>())?;
        return super::read(&|| Ok(Box::new(Cursor::new(table.clone()))), options);
    }
    let document = match is_list {
        true => {
            Document { trace_events: Some(serde_json::from_reader(source).map_err(explained)?), ..Document::default() }
        }
        false => serde_json::from_reader(source).map_err(explained)?,
    };
    match (document.trace_events, document.benchmarks) {
        (Some(events), _) => events.into_run(&document.device_properties).map(|run| vec![run]),
        (_, Some(benchmarks)) => benchmarks::read(&benchmarks, &document.devices).map(|run| vec![run]),
        _ => bail!("the JSON has neither `traceEvents` nor `benchmarks`. {}", super::known_formats()),
    }
}

fn explained(error: serde_json::Error) -> anyhow::Error {
    match error.is_eof() {
        true => anyhow!(
            "the JSON ends at line {} before it is complete, so it was cut short; save or capture it again",
            error.line()
        ),
        false => anyhow!("the JSON cannot be read: {error}"),
    }
}
