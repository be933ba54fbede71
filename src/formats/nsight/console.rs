//! What ncu and mcu print: a line for each launch, and under it tables of metrics among paragraphs of advice.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::launch::{Captures, Metric, Pending};
use crate::formats::columns::Columns;
use crate::formats::dimensions::dimensions;
use crate::formats::lines::Lines;
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::model::run::Run;

/// Old versions of ncu print a date in place of the sizes, and a summary has `Invocations` in place of the stream.
static LAUNCH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"^\s*(?<id>\d+ - )?(?<name>\S.*?)(?: (?<grid>\([\d, ]+\))x(?<block>\([\d, ]+\))|, \d{4}-\w+-\d+ [\d:]+|, Block Size \d+, Grid Size \d+)(?:, Context \d+, Stream \d+|(?:, Device \d+, CC [\d.,]+, Invocations (?<invocations>[\d,.]+)))(?:, Device (?<device>\d+))?(?:, CC [\d.,]+)?$",
    )
    .ok()
});

const ADVICE_INDENT: usize = 10;

fn launch_line(line: &str) -> Option<regex::Captures<'_>> {
    let may_match = line.contains(", Context ") || line.contains(", Invocations ");
    if may_match { LAUNCH.as_ref()?.captures(line) } else { None }
}

fn is_part_of_launch_line(line: &str) -> bool {
    let has_sizes = line.split_once(")x(").is_some_and(|(before, _)| before.ends_with(", 1"));
    has_sizes || line.contains(", Context ") && line.contains(", Stream")
}

pub fn recognises(line: &str) -> bool {
    launch_line(line).is_some()
}

pub fn shows_mcu(line: &str) -> bool {
    ["' started, pid:", ".mcu-rep", "MP Frequency", "# MPs", "gpu__time_duration.max "]
        .iter()
        .any(|sign| line.contains(sign))
}

/// A table that is being read.
struct Metrics {
    columns: Columns,
    rows: usize,
    /// The raw page has its header above its only rule, and ends at a blank line.
    lacks_closing_rule: bool,
    is_whole: bool,
}

/// `lines` stands at the first launch.
pub fn read(mut lines: Lines, mut is_mcu: bool, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let (mut captures, mut launch, mut table) = (Captures::default(), None::<Pending>, None::<Metrics>);
    let (mut process, mut advice, mut is_ncu) = (String::new(), String::new(), false);
    let mut is_under_header = false;
    loop {
        let (line, number) = (lines.text.as_str(), lines.number);
        is_mcu |= shows_mcu(line);
        if let Some(found) = launch_line(line) {
            let part = |name| found.name(name).map_or("", |part| part.as_str());
            (is_mcu, is_ncu) =
                (is_mcu || !part("id").is_empty(), is_ncu || line.contains(", CC ") || part("grid").is_empty());
            let mut next = Pending::new(
                part("name"),
                [part("grid"), part("block")].map(dimensions),
                (process.clone(), part("device").to_owned()),
                number,
            );
            next.invocations = numbers.read_whole(part("invocations"), number);
            launch.replace(next).map(|done| captures.add(done)).transpose()?;
            table = None;
        } else if is_part_of_launch_line(line) {
            bail!("line {number}: a launch's line is wrapped or cut short; save the output to a file, or use `--csv`");
        } else if let Some(columns) = Columns::under(line) {
            let lacks_closing_rule = is_under_header && table.is_none();
            let next = Metrics { columns, rows: 0, lacks_closing_rule, is_whole: false };
            table = table.take().is_none_or(|table| table.rows == 0).then_some(next);
        } else if let Some((table, launch)) = table.as_mut().zip(launch.as_mut()) {
            // Values end where the rule does, which tells a whole row from a cut one and from the program's own output.
            let cells = if line.chars().count() >= table.columns.length { table.columns.split(line) } else { None };
            if let Some([name, unit, .., value]) = cells.as_deref().filter(|cells| cells[0] != "Metric Name") {
                launch.take(&Metric::new(name, options), unit, value, number, numbers)?;
                table.rows += 1;
            }
        } else if line.starts_with('[') && line.contains('@') {
            line.clone_into(&mut process);
        } else if line.starts_with("    ") {
            // A paragraph is indented past its label, such as `OPT`.
            let text =
                line.get(ADVICE_INDENT..).filter(|text| !text.starts_with("Est. ") && !line.contains("Section: "));
            advice.extend(text.into_iter().flat_map(|text| [text, " "]));
        } else if let Some(launch) = &mut launch {
            launch.counters.read_unnamed_advice(&std::mem::take(&mut advice));
        }
        let is_blank = line.is_empty();
        is_under_header = line.trim_start().starts_with("Metric Name") || is_under_header && is_blank;
        if let Some(table) = &mut table {
            table.is_whole = table.lacks_closing_rule && (is_blank || table.is_whole && !line.starts_with("  "));
        }
        if !lines.advance()? {
            break;
        }
    }
    if table.is_some_and(|table| !table.is_whole) {
        bail!("the file ends inside a table, so it was cut short; save or capture it again");
    }
    launch.map(|last| captures.add(last)).transpose()?;
    Ok(captures.finish(is_mcu && !is_ncu))
}
