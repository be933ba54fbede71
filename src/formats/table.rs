//! A table's header and rows: delimited, between bars, or in columns under a rule of dashes.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, bail};

use super::columns::Columns;
use super::lines::{LineGuard, Lines, text};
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

    fn parse(line: &str, layout: Layout) -> Option<Self> {
        let titles: Vec<_> = match layout {
            Layout::Delimited(delimiter) => {
                let record = reader(line.as_bytes(), delimiter, 256).into_byte_records().next()?.ok()?;
                record.iter().map(|title| text(title).trim().to_owned()).collect()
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

/// The last cell may hold bars itself.
fn between_bars(line: &str, cells: usize) -> impl Iterator<Item = &str> {
    let line = line.trim();
    let inner = line.strip_prefix('|').unwrap_or(line);
    inner.strip_suffix('|').unwrap_or(inner).splitn(cells, '|')
}

enum Rows {
    Delimited(Box<csv::Reader<LineGuard>>),
    /// Other text, and other tables, may follow the end of one of these.
    Aligned {
        lines: Lines,
        columns: Option<Columns>,
        has_ended: bool,
        rows: usize,
    },
}

pub struct Table {
    pub header: Header,
    rows: Rows,
    record: csv::ByteRecord,
    header_line: u64,
    /// Of the latest row.
    width: usize,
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
            _ => Rows::Aligned { lines, columns: None, has_ended: false, rows: 0 },
        };
        Self {
            width: header.keys.len(),
            header,
            rows,
            record: csv::ByteRecord::new(),
            header_line,
            has_whole_rows: false,
        }
    }

    /// Moves to the next row that is not blank. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        let Rows::Delimited(reader) = &mut self.rows else { return self.advance_aligned() };
        while reader.read_byte_record(&mut self.record)? {
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                self.width = self.record.len();
                return Ok(true);
            }
        }
        let titled = self.header.keys.iter().rposition(|key| !key.is_empty()).unwrap_or(0);
        let is_short = self.has_whole_rows && reader.get_ref().line_length > 0 && self.width <= titled;
        if reader.get_ref().in_quotes || is_short {
            let part = if is_short { "a row" } else { "a quoted cell" };
            bail!("the file ends inside {part}, so it was cut short; save or capture it again");
        }
        Ok(false)
    }

    fn advance_aligned(&mut self) -> Result<bool> {
        let Rows::Aligned { lines, columns, has_ended, rows } = &mut self.rows else { return Ok(false) };
        let (layout, width) = (self.header.layout, self.header.keys.len());
        while lines.advance()? {
            let line = lines.text.as_str();
            if Header::parse(line, layout).is_some_and(|header| header.keys == self.header.keys) {
                (*columns, *has_ended, *rows) = (None, false, 0);
                self.record = self.header.titles.iter().collect();
                return Ok(true);
            }
            let is_rule = line.contains('-') && line.chars().all(|letter| "+-|: ".contains(letter));
            self.record = match layout {
                _ if *has_ended || (line.is_empty() && layout == Layout::Bars) => continue,
                _ if is_rule || line.is_empty() => {
                    *has_ended = *rows > 0;
                    *columns = columns.take().or_else(|| Columns::under(line));
                    continue;
                }
                Layout::Bars if line.ends_with('|') => between_bars(line, width).collect(),
                Layout::Bars => {
                    bail!("line {}: the row has no closing `|`, so it was wrapped or cut short", lines.number)
                }
                _ => {
                    match columns.as_ref().and_then(|columns| columns.split(line)).filter(|cells| cells.len() == width)
                    {
                        Some(cells) => cells.into(),
                        None => bail!(
                            "line {}: the row does not line up with the header; save the report as CSV",
                            lines.number
                        ),
                    }
                }
            };
            *rows += 1;
            return Ok(true);
        }
        Ok(false)
    }

    /// Trimmed, and empty for a column that the row or the table lacks.
    pub fn cell(&self, column: impl Into<Option<usize>>) -> Cow<'_, str> {
        match text(self.raw(column)) {
            Cow::Borrowed(text) => Cow::Borrowed(text.trim()),
            Cow::Owned(text) => Cow::Owned(text.trim().to_owned()),
        }
    }

    /// The cell's bytes as they are.
    pub fn raw(&self, column: impl Into<Option<usize>>) -> &[u8] {
        column.into().and_then(|column| self.record.get(column)).unwrap_or_default()
    }

    pub fn width(&self) -> usize {
        self.record.len()
    }

    pub fn line(&self) -> u64 {
        match (&self.rows, self.record.position()) {
            (Rows::Aligned { lines, .. }, _) => lines.number,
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
            failures::check(&self.cell(0)).with_context(|| format!("line {}", self.line()))?;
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
