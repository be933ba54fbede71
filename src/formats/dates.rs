//! A column of dates in any one of the ways in which spreadsheets write them.

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

/// The empty one is ISO 8601, or a spreadsheet's count of days.
const LAYOUTS: [&str; 16] = [
    "",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%y",
    "%d.%m.%Y",
    "%m/%d/%y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%d/%m/%Y",
    "%d-%m-%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
/// The count for 1970-01-01, and counts that can be meant as dates.
const EPOCH_DAYS: f64 = 25_569.0;
const LIKELY_DAYS: std::ops::Range<f64> = 30_000.0..80_000.0;

fn parse(text: &str, layout: &str) -> Option<Timestamp> {
    let in_utc = |time: DateTime| jiff::tz::Offset::UTC.to_timestamp(time).ok();
    if layout.is_empty() {
        let days = text.replace(',', ".").parse::<f64>().ok().filter(|days| LIKELY_DAYS.contains(days));
        let counted =
            days.and_then(|days| Timestamp::from_second(((days - EPOCH_DAYS) * 86_400.0).round() as i64).ok());
        return counted.or_else(|| text.parse().ok()).or_else(|| in_utc(text.parse().ok()?));
    }
    // Within a day, the rows' order stands.
    let time_starts = text.find(':').and_then(|colon| text[..colon].rfind(' '));
    let date = Date::strptime(layout, &text[..time_starts.unwrap_or(text.len())]).ok();
    in_utc(date.filter(|date| date.year() >= 1970)?.into())
}

/// Each cell comes with its line. Where day and month could be either way round, the nights lie close together.
pub fn read(cells: &[(String, u64)]) -> Result<Vec<Option<Timestamp>>> {
    let given = || cells.iter().filter(|(text, _)| !text.is_empty());
    let span = |layout: &str| {
        let seconds: Vec<_> = given().map(|(text, _)| Some(parse(text, layout)?.as_second())).collect::<Option<_>>()?;
        Some(seconds.iter().max().zip(seconds.iter().min()).map_or(0, |(last, first)| last - first))
    };
    if let Some((_, layout)) = LAYOUTS.into_iter().filter_map(|layout| Some((span(layout)?, layout))).min() {
        return Ok(cells.iter().map(|(text, _)| parse(text, layout)).collect());
    }
    let first_miss = |layout: &str| given().find(|(text, _)| parse(text, layout).is_none());
    let (text, line) =
        LAYOUTS.into_iter().filter_map(first_miss).max_by_key(|(_, line)| *line).cloned().unwrap_or_default();
    bail!("line {line}: `{text}` is not a date like the others; write them as in 2026-03-31, or remove the column")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn nights_in_a_row_read_back(start in 18_000_i64..24_000, nights in 2_i64..20, layout in prop::sample::select(&LAYOUTS[1..])) {
            let times: Vec<_> = (start..start + nights).map(|day| Timestamp::from_second(day * 86_400).ok()).collect();
            let cells: Vec<_> = times.iter().map(|time| (time.unwrap().strftime(layout).to_string(), 1)).collect();
            prop_assert_eq!(read(&cells).unwrap(), times);
        }
    }
}
