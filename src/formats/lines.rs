//! Text line by line, whichever of LF, CRLF and CR ends its lines.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result};

use super::failures;

/// ncu's raw header, the longest real line, has about 120 KB.
pub const LONGEST_LINE: usize = 16 << 20;

/// Gives a file's text from its start, as often as it is asked.
pub type Open<'a> = dyn Fn() -> Result<Box<dyn BufRead>> + 'a;

pub struct Lines {
    source: Box<dyn BufRead>,
    bytes: Vec<u8>,
    pub text: String,
    pub number: u64,
}

impl Lines {
    pub fn new(source: Box<dyn BufRead>) -> Self {
        Self { source, bytes: Vec::new(), text: String::new(), number: 0 }
    }

    /// Returns false at the end. Fails at a line in which a profiler reports a failure.
    pub fn advance(&mut self) -> Result<bool> {
        let more = next_line(&mut self.source, &mut self.bytes)?;
        self.number += u64::from(more);
        self.text.clear();
        self.text.push_str(str::from_utf8(&self.bytes)?.trim_end());
        failures::check(&self.text).with_context(|| format!("line {}", self.number))?;
        Ok(more)
    }

    /// The text from the start of this line.
    pub fn into_rest(self) -> Box<dyn BufRead> {
        let mut start = self.bytes;
        start.push(b'\n');
        Box::new(io::Cursor::new(start).chain(self.source))
    }
}

/// The first failure that a log owns up to.
pub fn first_failure(log: Box<dyn BufRead>) -> Option<String> {
    let mut lines = Lines::new(log);
    loop {
        match lines.advance() {
            Ok(true) => {}
            Ok(false) => return None,
            Err(_) => return failures::check(&lines.text).err().map(|failure| failure.to_string()),
        }
    }
}

/// Reads up to a line feed, a carriage return or both.
fn next_line(source: &mut dyn BufRead, line: &mut Vec<u8>) -> Result<bool> {
    line.clear();
    loop {
        let buffer = source.fill_buf()?;
        let Some(end) = memchr::memchr2(b'\r', b'\n', buffer) else {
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
    io::Error::other(format!("a line is longer than {} MiB, so this is not a profiler's file", LONGEST_LINE >> 20))
}

/// Ends every line with a line feed, which is all that the CSV reader counts, and watches the last line:
/// its length, and whether it leaves a quote open.
pub struct LineGuard {
    source: Box<dyn BufRead>,
    pub line_length: usize,
    pub in_quotes: bool,
    after_return: bool,
}

impl LineGuard {
    pub fn new(lines: Lines) -> Self {
        Self { source: lines.source, line_length: 0, in_quotes: false, after_return: false }
    }

    /// The new length.
    fn unify_line_ends(&mut self, bytes: &mut [u8]) -> usize {
        if !self.after_return && memchr::memchr(b'\r', bytes).is_none() {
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
