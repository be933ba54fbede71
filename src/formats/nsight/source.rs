//! ncu's source page: for each kernel and file, a table of lines with their samples.

use std::collections::BTreeMap;
use std::io::Read;

use crate::model::series::SourceLine;

const MAX_LINES: usize = 3;

/// The lines where each kernel's warps were sampled most, by symbol. Empty without `-lineinfo`.
pub fn hottest_lines(page: impl Read) -> BTreeMap<String, Vec<SourceLine>> {
    let mut samples = BTreeMap::<String, BTreeMap<(String, u32), (f64, String)>>::new();
    let (mut file, mut symbol, mut from_end) = (String::new(), String::new(), None);
    let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(page).into_records();
    for row in rows.map_while(Result::ok) {
        let cell = |column: usize| row.get(column).unwrap_or_default().to_owned();
        match cell(0).as_str() {
            "File Path" => file = cell(1).rsplit('/').next().unwrap_or_default().to_owned(),
            "Function Name" => symbol = cell(1),
            // Counted from the end, since ncu leaves the quotes in a line of source as they are.
            "Line No" => from_end = row.iter().rev().position(|title| title == "# Samples"),
            first => {
                let count =
                    from_end.and_then(|from_end| cell(row.len().checked_sub(from_end + 1)?).parse::<f64>().ok());
                if let Some((line, count)) =
                    first.parse().ok().zip(count.filter(|count| count.is_finite() && *count > 0.0))
                {
                    let lines = samples.entry(symbol.clone()).or_default();
                    lines
                        .entry((file.clone(), line))
                        .or_insert_with(|| (0.0, cell(1).trim().chars().take(120).collect()))
                        .0 += count;
                }
            }
        }
    }
    let hottest = |lines: BTreeMap<(String, u32), (f64, String)>| {
        let all: f64 = lines.values().map(|(count, _)| count).sum();
        let line = |((file, line), (count, text)): ((String, u32), (f64, String))| SourceLine {
            file,
            line,
            share: (count / all * 1e3).round() / 1e3,
            text,
        };
        let mut lines: Vec<_> = lines.into_iter().map(line).collect();
        lines.sort_by(|a, b| b.share.total_cmp(&a.share));
        lines.truncate(MAX_LINES);
        lines
    };
    samples.into_iter().map(|(symbol, lines)| (symbol, hottest(lines))).collect()
}
