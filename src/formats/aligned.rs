//! The rows of a console's table: between bars, or in columns under a rule. Other text and other tables may follow it.

use anyhow::{Result, bail};
use csv::StringRecord;

use super::columns::Columns;
use super::header::{Header, Layout, between_bars};
use super::lines::Lines;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    BeforeRows,
    AmongRows,
    /// This ends a table of columns, unless more rows follow.
    AfterBlankLine,
    PastTheEnd,
}

pub struct Aligned {
    lines: Lines,
    columns: Option<Columns>,
    place: Place,
    /// Such a table has a closing rule.
    is_boxed: bool,
}

impl Aligned {
    /// `lines` stands at the header.
    pub fn new(lines: Lines) -> Self {
        Self { lines, columns: None, place: Place::BeforeRows, is_boxed: false }
    }

    pub fn line(&self) -> u64 {
        self.lines.number
    }

    /// The next row, or the header where it is repeated.
    pub fn next(&mut self, header: &Header) -> Result<Option<StringRecord>> {
        let (layout, width) = (header.layout, header.keys.len());
        while self.lines.advance()? {
            let (line, number) = (self.lines.text.as_str(), self.lines.number);
            if Header::parse(line, layout).is_some_and(|other| other.keys == header.keys) {
                (self.columns, self.place) = (None, Place::BeforeRows);
                return Ok(Some(header.titles.iter().collect()));
            }
            let is_rule = line.contains('-') && line.chars().all(|letter| "+-|: ".contains(letter));
            let in_columns = self.columns.as_ref().and_then(|columns| columns.split(line));
            let in_columns = in_columns.filter(|cells| cells.len() == width);
            let starts_with_number = line.trim_start().starts_with(|first: char| first.is_ascii_digit());
            let record = match self.place {
                Place::AmongRows if line.is_empty() && layout == Layout::Columns => {
                    self.place = Place::AfterBlankLine;
                    continue;
                }
                _ if line.is_empty() || self.place == Place::PastTheEnd => continue,
                Place::BeforeRows if is_rule => {
                    self.is_boxed = line.trim_start().starts_with('+');
                    self.columns = self.columns.take().or_else(|| Columns::under(line));
                    continue;
                }
                place if is_rule || place == Place::AfterBlankLine && !(starts_with_number && in_columns.is_some()) => {
                    self.place = Place::PastTheEnd;
                    continue;
                }
                _ if layout == Layout::Bars && line.ends_with('|') => between_bars(line, width).collect(),
                _ if layout == Layout::Bars => {
                    bail!("line {number}: the row has no closing `|`, so it was wrapped or cut short")
                }
                _ => match in_columns {
                    Some(cells) => cells.into(),
                    None => bail!("line {number}: the row does not line up with the header; save the report as CSV"),
                },
            };
            self.place = Place::AmongRows;
            return Ok(Some(record));
        }
        if self.is_boxed && self.place == Place::AmongRows {
            bail!("the table has no closing rule, so it was cut short; save or capture it again");
        }
        Ok(None)
    }
}
