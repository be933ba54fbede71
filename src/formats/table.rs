//! A table's header and rows: delimited, between bars, or in columns under a rule of dashes.

use std::io::Read;

use anyhow::{Context, Result, bail};

use super::aligned::{Aligned, between_bars};
use super::lines::{LineGuard, Lines};
use super::{failures, nanoseconds_in};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Delimited(u8),
    Bars,
    Columns,
}

pub struct Header {
    /// As written.
    pub titles: Vec<String>,
    /// In lower case, with `_` between words.
    pub keys: Vec<String>,
    pub layout: Layout,
}

impl Header {
    /// Each way in which the line could be a header.
    pub fn readings(line: &str) -> impl Iterator<Item = Self> {
        let delimited =
            b",;\t".iter().filter(|mark| line.as_bytes().contains(mark)).map(|mark| Layout::Delimited(*mark));
        let aligned = if line.trim_start().starts_with('|') {
            Some(Layout::Bars)
        } else {
            line.contains("  ").then_some(Layout::Columns)
        };
        delimited.chain(aligned).filter_map(move |layout| Self::parse(line, layout))
    }

    pub fn parse(line: &str, layout: Layout) -> Option<Self> {
        let titles: Vec<_> = match layout {
            Layout::Delimited(delimiter) => {
                let record = reader(line.as_bytes(), delimiter, 256).into_records().next()?.ok()?;
                record.iter().map(|title| title.trim().to_owned()).collect()
            }
            Layout::Bars => between_bars(line, usize::MAX).map(|title| title.trim().to_owned()).collect(),
            Layout::Columns => {
                line.split("  ").map(str::trim).filter(|title| !title.is_empty()).map(str::to_owned).collect()
            }
        };
        Some(Self { keys: titles.iter().map(|title| key(title)).collect(), titles, layout })
    }

    pub fn column(&self, key: &str) -> Option<usize> {
        self.keys.iter().position(|candidate| candidate == key)
    }

    /// The first of these that the table has.
    pub fn any(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|key| self.column(key))
    }

    /// A column whose title is one of `stems` and then a unit of time, with the nanoseconds in that unit.
    pub fn time(&self, stems: &[&str]) -> Option<(usize, f64)> {
        let unit = |stem: &str, key: &str| nanoseconds_in(key.strip_prefix(stem)?.trim_start_matches('_'));
        stems
            .iter()
            .find_map(|stem| self.keys.iter().enumerate().find_map(|(column, key)| Some((column, unit(stem, key)?))))
    }
}

pub fn key(title: &str) -> String {
    let words = title.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

enum Rows {
    Delimited(Box<csv::Reader<LineGuard>>),
    Aligned(Aligned),
}

pub struct Table {
    pub header: Header,
    rows: Rows,
    record: csv::StringRecord,
    header_line: u64,
    /// Of the latest row.
    width: usize,
    /// Of the rows before it, and the header.
    narrowest: usize,
    /// The format leaves no cell off a row's end.
    pub has_whole_rows: bool,
}

impl Table {
    /// `lines` stands at the header.
    pub fn new(header: Header, lines: Lines) -> Self {
        let header_line = lines.number;
        let rows = match header.layout {
            Layout::Delimited(delimiter) => {
                Rows::Delimited(Box::new(reader(LineGuard::new(lines), delimiter, 1 << 16)))
            }
            _ => Rows::Aligned(Aligned::new(lines)),
        };
        Self {
            width: header.keys.len(),
            narrowest: header.keys.len(),
            header,
            rows,
            record: csv::StringRecord::new(),
            header_line,
            has_whole_rows: false,
        }
    }

    /// Moves to the next row that is not blank. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        let reader = match &mut self.rows {
            Rows::Delimited(reader) => reader,
            Rows::Aligned(rows) => return Ok(rows.next(&self.header)?.map(|record| self.record = record).is_some()),
        };
        while reader.read_record(&mut self.record)? {
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                let is_log = self.record.len() == 1 && self.record[0].starts_with('[');
                self.narrowest = if self.width > 1 { self.narrowest.min(self.width) } else { self.narrowest };
                self.width = if is_log { self.header.keys.len() } else { self.record.len() };
                return Ok(true);
            }
        }
        // An editor may have added a line end to a cut row, which then shows only beside the rows above it.
        let titled = self.header.keys.iter().rposition(|key| !key.is_empty()).map_or(0, |last| last + 1);
        let is_short = match reader.get_ref().line_length {
            0 => (2..self.narrowest.min(titled)).contains(&self.width),
            _ => self.width < self.header.keys.len().min(self.narrowest.max(titled)),
        };
        if reader.get_ref().in_quotes || is_short && self.has_whole_rows {
            let part = if reader.get_ref().in_quotes { "a quoted cell" } else { "a row" };
            bail!("the file ends inside {part}, so it was cut short; save or capture it again");
        }
        Ok(false)
    }

    /// The cell without the space around it. It is empty for a column that the row or the table lacks.
    pub fn cell(&self, column: impl Into<Option<usize>>) -> &str {
        self.raw(column).trim()
    }

    /// The cell as it was written.
    pub fn raw(&self, column: impl Into<Option<usize>>) -> &str {
        column.into().and_then(|column| self.record.get(column)).unwrap_or_default()
    }

    pub fn width(&self) -> usize {
        self.record.len()
    }

    pub fn line(&self) -> u64 {
        match (&self.rows, self.record.position()) {
            (Rows::Aligned(rows), _) => rows.line(),
            // The reader's position is the start of whatever blank lines precede the row, so count back from its end.
            (Rows::Delimited(reader), Some(position)) => {
                self.header_line + reader.position().line().saturating_sub(1).max(position.line())
            }
            (_, None) => self.header_line,
        }
    }

    /// Files that were joined end to end repeat their header.
    pub fn repeats_header(&self) -> bool {
        let same = |(column, title): (usize, &String)| {
            self.cell(column).trim_start_matches('\u{feff}').trim_matches('"') == title
        };
        self.header.titles.iter().enumerate().all(same)
    }

    /// Whether the row is a line of a log or a comment. Fails if that line tells of a failure.
    pub fn is_remark(&self) -> Result<bool> {
        let is_empty = |column: usize| self.raw(column).trim_ascii().is_empty();
        let is_remark = (1..self.width()).all(is_empty) && self.header.keys.iter().skip(1).any(|key| !key.is_empty());
        if is_remark {
            failures::check(self.cell(0)).with_context(|| format!("line {}", self.line()))?;
        }
        Ok(is_remark)
    }

    /// An unquoted name or number with the delimiter in it would shift every cell after it.
    pub fn check_width(&self) -> Result<()> {
        if (self.header.keys.len()..self.width()).any(|column| !self.cell(column).is_empty()) {
            bail!("the row has more cells than the header; put quotes around names and numbers that contain commas");
        }
        Ok(())
    }
}

fn reader<R: Read>(source: R, delimiter: u8, capacity: usize) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .buffer_capacity(capacity)
        .from_reader(source)
}
