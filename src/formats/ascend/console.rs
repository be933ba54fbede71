//! What `msprof op` prints: the simulator's table of cores, or each launch's basic information.

use std::collections::BTreeSet;
use std::io::Cursor;

use anyhow::{Result, bail};

use super::counters::Counters;
use super::{operator, simulator};
use crate::formats::duration::checked_duration;
use crate::formats::lines::Lines;
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::formats::table::{as_csv, first_table};
use crate::model::run::Run;
use crate::words;

const BASIC_INFORMATION: &str = "Operator Basic Information:";

/// The kernel that the simulator says it starts on.
pub fn simulated_kernel(line: &str) -> Option<&str> {
    line.split_once("Start profiling on kernel:").map(|(_, name)| name.trim())
}

/// The core's name and its duration. A saved log may lack the table's header.
fn core_row(line: &str) -> Option<(&str, &str)> {
    let is_number = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [core, duration, running]
            if core.strip_prefix("core").is_some_and(is_number) && is_number(duration) && is_number(running) =>
        {
            Some((core, duration))
        }
        _ => None,
    }
}

pub fn shows_cores(line: &str) -> bool {
    line.trim_start().starts_with("core") && core_row(line).is_some()
}

pub fn shows_basic_information(line: &str) -> bool {
    line.ends_with(BASIC_INFORMATION)
}

/// `lines` stands at the first core, and `kernels` are those named before it.
pub fn read_cores(mut lines: Lines, mut kernels: BTreeSet<String>, numbers: &mut Numbers) -> Result<Vec<Run>> {
    numbers.expect_points();
    let mut launches: Vec<Vec<(String, f64)>> = Vec::new();
    loop {
        kernels.extend(simulated_kernel(&lines.text).map(str::to_owned));
        if let Some((core, text)) = core_row(&lines.text) {
            let time = (core.to_owned(), checked_duration(numbers.read(text, lines.number), 1e3, text, core)?);
            match launches.last_mut().filter(|cores| cores.iter().all(|(known, _)| known != core)) {
                Some(cores) => cores.push(time),
                None => launches.push(vec![time]),
            }
        } else if lines.text.trim_start().strip_prefix("core").is_some_and(|rest| rest.starts_with(char::is_numeric)) {
            bail!("line {}: the core's row is cut short; save the log again", lines.number);
        }
        if !lines.advance()? {
            break;
        }
    }
    if kernels.len() > 1 {
        bail!(
            "the log does not say which times are of {}; give the `OPPROF_` folder instead",
            words::list(&kernels, 5)
        );
    }
    let mut run = Run::new(simulator::COLLECTOR);
    for cores in &launches {
        let cores: Vec<_> = cores.iter().map(|(core, time)| (core.as_str(), *time)).collect();
        simulator::add_launch(
            &mut run,
            kernels.first().map_or(simulator::UNNAMED, String::as_str),
            &cores,
            Counters::default(),
        );
    }
    Ok(vec![run])
}

/// The blocks of `Key: value` lines have OpBasicInfo.csv's columns, and are read as its rows.
pub fn read_basic_information(mut lines: Lines, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    const COLUMNS: [&str; 7] =
        ["Op Name", "Op Type", "Task Duration(us)", "Block Dim", "Device Id", "Current Freq", "Rated Freq"];
    let mut rows = vec![COLUMNS.map(str::to_owned), Default::default()];
    while lines.advance()? {
        let field = lines
            .text
            .split_once(':')
            .and_then(|(key, value)| Some((COLUMNS.iter().position(|known| *known == key.trim())?, value)));
        match (field, rows.last_mut()) {
            _ if shows_basic_information(&lines.text) => rows.push(Default::default()),
            (Some((column, value)), Some(row)) if row[column].is_empty() => value.trim().clone_into(&mut row[column]),
            _ => {}
        }
    }
    let mut table = first_table(Box::new(Cursor::new(as_csv(&rows)?)), operator::recognises)?;
    operator::read(&mut table, numbers, options)
}
