//! Numbers in any locale. A file's other numbers decide what `1,234` means; nothing is guessed.

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// Reads the numbers of one file, and learns its convention on the way.
#[derive(Debug)]
pub struct Numbers {
    assumed: Decimal,
    saw_point: bool,
    saw_comma: bool,
    /// `1.234` is a plain decimal, unless the file shows otherwise.
    point_is_usual: bool,
    /// The first number that could be read both ways, with its line.
    doubtful: Option<(String, u64)>,
}

enum Reading {
    Plain(f64),
    Shows(f64, Decimal),
    /// One separator before three digits.
    Doubtful(Decimal),
}

impl Numbers {
    pub fn new(known: Option<Decimal>) -> Self {
        let assumed = known.unwrap_or(Decimal::Point);
        Self { assumed, saw_point: false, saw_comma: false, point_is_usual: false, doubtful: None }
    }

    pub fn expect_points(&mut self) {
        self.point_is_usual = true;
    }

    /// `None` for text. NaN and infinities are returned as they are.
    pub fn read(&mut self, text: &str, line: u64) -> Option<f64> {
        match classify(text)? {
            Reading::Plain(value) => Some(value),
            Reading::Shows(value, decimal) => {
                self.saw(decimal);
                Some(value)
            }
            Reading::Doubtful(separator) => {
                let unusual = |text: &str| text.contains(',');
                if self.doubtful.as_ref().is_none_or(|(first, _)| separator == Decimal::Comma && !unusual(first)) {
                    self.doubtful = Some((text.to_owned(), line));
                }
                parse_with(text, self.assumed)
            }
        }
    }

    /// Reads a number that is known to be whole, in which a separator before three digits is grouping.
    pub fn read_whole(&mut self, text: &str, line: u64) -> Option<f64> {
        let Reading::Doubtful(separator) = classify(text)? else { return self.read(text, line) };
        self.saw(separator.other());
        parse_with(text, separator.other())
    }

    /// Learns from a number whose value is not needed.
    pub fn observe(&mut self, text: &str) {
        if let Some(Reading::Shows(_, decimal)) = classify(text) {
            self.saw(decimal);
        }
    }

    pub fn is_decided(&self) -> bool {
        self.saw_point || self.saw_comma
    }

    fn saw(&mut self, decimal: Decimal) {
        *(if decimal == Decimal::Point { &mut self.saw_point } else { &mut self.saw_comma }) = true;
    }

    /// The convention to read the file again with, if some numbers were read with the wrong one.
    pub fn correction(&self) -> Result<Option<Decimal>> {
        let Some((text, line)) = &self.doubtful else { return Ok(None) };
        let right = match (self.saw_point, self.saw_comma) {
            (true, false) => Decimal::Point,
            (false, true) => Decimal::Comma,
            (false, false) if self.point_is_usual && !text.contains(',') => Decimal::Point,
            _ => bail!(
                "line {line}: `{text}` could be a decimal or a number in thousands, and the file's other numbers do \
                 not settle it. Save the file with commas between cells, decimal points and no thousands separators"
            ),
        };
        Ok((right != self.assumed).then_some(right))
    }
}

/// Reads again if the file's way of writing numbers shows only after some have been read.
pub fn in_any_locale<T>(mut read: impl FnMut(&mut Numbers) -> Result<T>) -> Result<T> {
    let mut numbers = Numbers::new(None);
    let first = read(&mut numbers)?;
    numbers.correction()?.map_or(Ok(first), |decimal| read(&mut Numbers::new(Some(decimal))))
}

const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

fn classify(text: &str) -> Option<Reading> {
    let Some(last) = text.rfind(['.', ',']) else {
        return text.parse().ok().or_else(|| parse_with(text, Decimal::Point)).map(Reading::Plain);
    };
    let (whole, fraction) = (&text[..last], &text[last + 1..]);
    let separator = if text[last..].starts_with('.') { Decimal::Point } else { Decimal::Comma };
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let lead = whole.trim_start_matches(['-', '+']);
    if fraction.len() == 3
        && digits(fraction)
        && (1..=3).contains(&lead.len())
        && digits(lead)
        && !lead.starts_with('0')
    {
        return Some(Reading::Doubtful(separator));
    }
    let decimal = if whole.contains(separator.mark()) { separator.other() } else { separator };
    Some(Reading::Shows(parse_with(text, decimal)?, decimal))
}

fn parse_with(text: &str, decimal: Decimal) -> Option<f64> {
    if let (Decimal::Point, Ok(value)) = (decimal, text.parse()) {
        return Some(value);
    }
    let (whole, fraction) = text.split_once(decimal.mark()).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split(|letter| letter == decimal.other().mark() || SPACES.contains(&letter)).collect();
    if let [first, middle @ .., last] = groups.as_slice() {
        // Indian grouping has pairs of digits before the last three.
        let first = first.trim_start_matches(['-', '+']);
        if !(1..=3).contains(&first.len())
            || last.len() != 3
            || middle.iter().any(|group| !(2..=3).contains(&group.len()))
        {
            return None;
        }
    }
    format!("{}.{fraction}", groups.concat()).parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads a file's numbers as the readers do: again, if the convention turns out to be another.
    fn read_all(texts: &[&str]) -> Result<Vec<Option<f64>>> {
        let pass = |numbers: &mut Numbers| texts.iter().map(|text| numbers.read(text, 1)).collect();
        let mut numbers = Numbers::new(None);
        let values = pass(&mut numbers);
        Ok(numbers.correction()?.map_or(values, |right| pass(&mut Numbers::new(Some(right)))))
    }

    #[test]
    fn unambiguous_numbers_need_no_context() {
        for (text, value) in [
            ("628032", 628_032.0),
            ("628 032", 628_032.0),
            ("6,28,032", 628_032.0),
            ("1.049.251,49", 1_049_251.49),
            ("1,049,251.49", 1_049_251.49),
            ("1\u{202f}049,251", 1049.251),
            ("0,125", 0.125),
            ("1,5E+03", 1500.0),
            ("-2.5", -2.5),
        ] {
            assert_eq!(read_all(&[text]).unwrap(), [Some(value)], "{text}");
        }
    }

    #[test]
    fn text_is_no_number() {
        assert_eq!(read_all(&["", "n/a", "127.0.0.1", "1,2,3", "12 us", "."]).unwrap(), [None; 6]);
    }

    #[test]
    fn later_numbers_settle_earlier_ones_or_the_file_is_refused() {
        assert_eq!(read_all(&["628.032", "7,59"]).unwrap()[0], Some(628_032.0));
        assert_eq!(read_all(&["628.032", "7.59"]).unwrap()[0], Some(628.032));
        assert_eq!(read_all(&["628,032", "7,59"]).unwrap()[0], Some(628.032));
        assert!(read_all(&["628,032", "7"]).unwrap_err().to_string().contains("`628,032` could be"));
        assert!(read_all(&["628,032", "7.5", "7,5"]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_grouped_number_reads_back(whole in 0_u64..10_000_000_000, style in 0_usize..4) {
            let (group, decimal) = [(",", "."), (".", ","), (" ", ","), ("'", ".")][style];
            let digits = whole.to_string();
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(|chunk| str::from_utf8(chunk).unwrap()).collect();
            let texts = [groups.join(group), format!("0{decimal}5")];
            prop_assert_eq!(read_all(&[&texts[0], &texts[1]]).unwrap(), [Some(whole as f64), Some(0.5)]);
        }
    }
}
