//! Units of time, and the check that every launch's duration goes through.

use anyhow::{Result, bail};

pub fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "ns" | "nsec" | "nsecond" => Some(1.0),
        "us" | "µs" | "μs" | "usec" | "usecond" => Some(1e3),
        "ms" | "msec" | "msecond" => Some(1e6),
        "s" | "sec" | "second" => Some(1e9),
        _ => None,
    }
}

/// Beyond this, about 30 years, sums and squares could overflow.
const LONGEST_NS: f64 = 1e18;

pub fn checked_duration(value: Option<f64>, scale: f64, text: &str, kernel: &str) -> Result<f64> {
    match value.map(|value| value * scale) {
        Some(duration) if (0.0..LONGEST_NS).contains(&duration) => Ok(duration),
        _ if text.is_empty() => bail!("a launch of `{kernel}` has no duration; capture it again"),
        _ => bail!("the duration of `{kernel}` is `{text}`, which is not a time; capture it again"),
    }
}

/// Exact, where a double would lose the nanoseconds. It is absent where a spreadsheet has rounded it.
pub fn timestamp(text: &str, scale: f64) -> Option<u64> {
    if let Ok(whole) = text.parse::<u64>() {
        return whole.checked_mul(scale as u64);
    }
    // Before three digits, a separator in nanoseconds is grouping.
    let is_decimal = |(whole, fraction): &(&str, &str)| {
        let is_repeated = text.get(whole.len()..=whole.len()).is_some_and(|mark| whole.contains(mark));
        !is_repeated && (scale > 1.0 || fraction.len() != 3)
    };
    let (whole, fraction) = text.rsplit_once(['.', ',']).filter(is_decimal).unwrap_or((text, ""));
    let whole: u64 = whole.replace(|mark: char| mark.is_whitespace() || ",.'’".contains(mark), "").parse().ok()?;
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction: f64 = format!("0.{fraction}").parse().ok()?;
    whole.checked_mul(scale as u64)?.checked_add((fraction * scale).round() as u64)
}
