//! Delimited text whose header may stand anywhere among title rows and log lines.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail};

/// ncu's raw header, the longest real line, has about 120 KB.
const LONGEST_LINE: usize = 16 << 20;

pub struct Header {
    /// As written.
    pub titles: Vec<String>,
    /// In lower case, with `_` between words.
    pub keys: Vec<String>,
    pub delimiter: u8,
}

impl Header {
    fn parse(line: &[u8], delimiter: u8) -> Option<Self> {
        let record = reader(line, delimiter).into_byte_records().next()?.ok()?;
        let titles: Vec<_> = (0..record.len()).map(|column| cell(&record, column).into_owned()).collect();
        let key = |title: &String| {
            let words = title.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join("_").to_lowercase()
        };
        Some(Self { keys: titles.iter().map(key).collect(), titles, delimiter })
    }

    pub fn column(&self, key: &str) -> Option<usize> {
        self.keys.iter().position(|candidate| candidate == key)
    }
}

pub struct Table {
    pub header: Header,
    reader: csv::Reader<LineGuard>,
    record: csv::ByteRecord,
    header_line: u64,
}

impl Table {
    /// Skips to the first line that `recognise` takes for a header. `check` sees each line before it.
    pub fn find<T>(
        mut source: Box<dyn BufRead>,
        recognise: impl Fn(&Header) -> Option<T>,
        check: impl Fn(&str) -> Result<()>,
    ) -> Result<Option<(T, Self)>> {
        let (mut line, mut number, mut empty) = (Vec::new(), 0, true);
        while next_line(&mut source, &mut line)? {
            number += 1;
            let text = String::from_utf8_lossy(&line);
            empty &= text.trim().is_empty();
            check(&text).with_context(|| format!("line {number}"))?;
            let mut headers =
                b",;\t".iter().filter(|mark| line.contains(mark)).filter_map(|&mark| Header::parse(&line, mark));
            if let Some((format, header)) = headers.find_map(|header| Some((recognise(&header)?, header))) {
                let reader = reader(
                    LineGuard { source, line_length: 0, in_quotes: false, after_return: false },
                    header.delimiter,
                );
                return Ok(Some((
                    format,
                    Self { header, reader, record: csv::ByteRecord::new(), header_line: number },
                )));
            }
        }
        if empty {
            bail!("the file is empty");
        }
        Ok(None)
    }

    /// Moves to the next row that is not blank. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.record)? {
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                return Ok(true);
            }
        }
        if self.reader.get_ref().in_quotes {
            bail!("the file ends inside a quoted cell, so it was cut short; save or capture it again");
        }
        Ok(false)
    }

    /// Trimmed, and empty for a column that the row or the table lacks.
    pub fn cell(&self, column: impl Into<Option<usize>>) -> Cow<'_, str> {
        column.into().map_or(Cow::Borrowed(""), |column| cell(&self.record, column))
    }

    pub fn width(&self) -> usize {
        self.record.len()
    }

    pub fn line(&self) -> u64 {
        let Some(position) = self.record.position() else { return self.header_line };
        // The reader's position is the start of whatever blank lines precede the row, so count back from its end.
        let inner = self.reader.position().line().saturating_sub(1).max(position.line());
        self.header_line + inner
    }

    /// Files that were joined end to end repeat their header.
    pub fn repeats_header(&self) -> bool {
        let same = |(column, title): (usize, &String)| {
            self.cell(column).trim_start_matches('\u{feff}').trim_matches('"') == title
        };
        self.header.titles.iter().enumerate().all(same)
    }
}

fn reader<R: Read>(source: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .buffer_capacity(1 << 16)
        .from_reader(source)
}

fn cell(record: &csv::ByteRecord, column: usize) -> Cow<'_, str> {
    let bytes = record.get(column).unwrap_or_default();
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text.trim()),
        Err(_) => String::from_utf8_lossy(bytes.trim_ascii()),
    }
}

/// Reads up to a line feed, a carriage return or both.
fn next_line(source: &mut dyn BufRead, line: &mut Vec<u8>) -> Result<bool> {
    line.clear();
    loop {
        let buffer = source.fill_buf()?;
        let Some(end) = buffer.iter().position(|byte| b"\r\n".contains(byte)) else {
            let length = buffer.len();
            line.extend_from_slice(buffer);
            source.consume(length);
            if line.len() > LONGEST_LINE {
                return Err(too_long().into());
            }
            if length == 0 {
                return Ok(!line.is_empty());
            }
            continue;
        };
        line.extend_from_slice(&buffer[..end]);
        let carriage_return = buffer[end] == b'\r';
        source.consume(end + 1);
        if carriage_return && source.fill_buf()?.starts_with(b"\n") {
            source.consume(1);
        }
        return Ok(true);
    }
}

fn too_long() -> io::Error {
    io::Error::other(format!("a line is longer than {} MiB, so this is not a profiler's table", LONGEST_LINE >> 20))
}

/// Ends every line with a line feed, which is all that the CSV reader counts, and watches the last line:
/// its length, and whether it leaves a quote open.
struct LineGuard {
    source: Box<dyn BufRead>,
    line_length: usize,
    in_quotes: bool,
    after_return: bool,
}

impl LineGuard {
    /// The new length.
    fn unify_line_ends(&mut self, bytes: &mut [u8]) -> usize {
        if !self.after_return && !bytes.contains(&b'\r') {
            return bytes.len();
        }
        let mut length = 0;
        for at in 0..bytes.len() {
            let byte = bytes[at];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                bytes[length] = if byte == b'\r' { b'\n' } else { byte };
                length += 1;
            }
        }
        length
    }
}

impl Read for LineGuard {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        let length = self.unify_line_ends(&mut buffer[..read]);
        if length == 0 && read > 0 {
            return self.read(buffer);
        }
        let mut tail = &buffer[..length];
        if let Some(end) = tail.iter().rposition(|&byte| byte == b'\n') {
            (tail, self.line_length, self.in_quotes) = (&tail[end + 1..], 0, false);
        }
        self.line_length += tail.len();
        self.in_quotes ^= tail.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if self.line_length > LONGEST_LINE { Err(too_long()) } else { Ok(length) }
    }
}
