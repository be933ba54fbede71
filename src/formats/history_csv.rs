//! A history as CSV: `series,commit,value`, in time order, with an optional `date`.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::number::Numbers;
use super::table::{Header, Layout, Table};
use super::{Open, first_table, in_any_locale};
use crate::model::history::{Night, Point, Series, Timeline};

const COLUMNS: [&str; 3] = ["series", "commit", "value"];

pub fn read(open: &Open) -> Result<Timeline> {
    let recognises = |header: &Header| COLUMNS.iter().all(|key| header.column(key).is_some());
    let mut timeline = in_any_locale(|numbers| {
        let Ok(mut table) = first_table(open()?, recognises) else {
            bail!("it has no header with the columns `series`, `commit` and `value`; add one, and save it as UTF-8");
        };
        read_rows(&mut table, numbers)
    })?;
    // Where every row has a date, a spreadsheet may have sorted them otherwise.
    if timeline.nights.iter().all(|night| night.measured_at.is_some()) {
        for series in &mut timeline.series {
            series.points.sort_by_key(|point| timeline.nights[point.night as usize].measured_at);
        }
    }
    Ok(timeline)
}

fn read_rows(table: &mut Table, numbers: &mut Numbers) -> Result<Timeline> {
    if table.header.layout != Layout::Delimited(b';') {
        numbers.expect_points();
    }
    table.has_whole_rows = table.header.column("date").is_none();
    let [name, commit, value, date] = ["series", "commit", "value", "date"].map(|key| table.header.column(key));
    let mut timeline = Timeline::default();
    let (mut places, mut nights) = (HashMap::<String, usize>::new(), HashMap::<Vec<u8>, u32>::new());
    while table.advance()? {
        let (line, text) = (table.line(), table.cell(value));
        // A night with no value was missed.
        if table.repeats_header() || table.is_remark()? || ["", "NA", "N/A", "#N/A"].contains(&&*text) {
            continue;
        }
        table.check_width().with_context(|| format!("line {line}"))?;
        let Some(value) = numbers.read(&text, line).filter(|value| (1e-100..1e100).contains(value)) else {
            bail!("line {line}: the value `{text}` is not a number above zero; correct it, or leave the cell empty");
        };
        let name = table.cell(name);
        if name.is_empty() {
            bail!("line {line}: the row has no `series`; fill it in, or remove the row");
        }
        let place = places.get(&*name).copied().unwrap_or_else(|| {
            timeline.series.push(Series { name: name.to_string(), identity: name.to_string(), ..Series::default() });
            *places.entry(name.to_string()).or_insert(timeline.series.len() - 1)
        });
        let night = *nights.entry([table.raw(commit), table.raw(date)].join(&0)).or_insert_with(|| {
            let commit = Some(table.cell(commit).into_owned()).filter(|commit| !commit.is_empty());
            timeline.nights.push(Night { commit, measured_at: time(&table.cell(date)), ..Night::default() });
            timeline.nights.len() as u32 - 1
        });
        timeline.series[place].points.push(Point { night, profiled: false, value });
    }
    Ok(timeline)
}

/// Absent where the day and the month could be either way round. The rows' order then stands.
fn time(text: &str) -> Option<jiff::Timestamp> {
    let civil = || {
        let day_first = jiff::civil::Date::strptime("%d.%m.%Y", text).or(jiff::civil::Date::strptime("%Y/%m/%d", text));
        let time = text.parse::<jiff::civil::DateTime>().or(day_first.map(Into::into)).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(time).ok()
    };
    text.parse().ok().or_else(civil)
}
