//! The columns that a rule of dashes marks out in a console's table.

/// The columns of a text table, with the character at which each starts.
pub struct Columns {
    starts: Vec<usize>,
    /// The length of the rule.
    pub length: usize,
}

impl Columns {
    /// Returns `None` unless the line is a rule of several parts.
    pub fn under(rule: &str) -> Option<Self> {
        let bytes = rule.as_bytes();
        let starts: Vec<_> =
            (0..bytes.len()).filter(|&at| bytes[at] == b'-' && (at == 0 || bytes[at - 1] == b' ')).collect();
        (starts.len() > 1 && bytes.iter().all(|byte| b"- ".contains(byte)))
            .then_some(Self { starts, length: rule.len() })
    }

    /// Returns `None` if a cell runs into the next.
    pub fn split<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let offset = |start: usize| line.char_indices().nth(start).map_or(line.len(), |(offset, _)| offset);
        let ends = self.starts[1..].iter().map(|start| offset(*start)).chain([line.len()]);
        let mut from = 0;
        let cell = |end: usize| {
            let cell = &line[std::mem::replace(&mut from, end)..end];
            (end == line.len() || cell.ends_with(' ')).then(|| cell.trim())
        };
        ends.map(cell).collect()
    }
}
