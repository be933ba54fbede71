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
