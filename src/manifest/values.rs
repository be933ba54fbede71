//! The kinds of value that manifests and flags take, each with an error that shows the right form.

use std::num::IntErrorKind;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::Value;

use crate::kernel::{Pattern, quantity};
use crate::metric::Unit;
use crate::model::code::Architecture;

/// `"2%"`, held as a fraction. A bare number is refused: 0.5 could be 0.5% or 50%.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix(['%', '％']).and_then(|number| {
            let grouped = number.split_once(',').is_some_and(|(_, rest)| rest.trim().len() == 3);
            if grouped { None } else { number.trim().replace(',', ".").parse::<f64>().ok() }
        });
        match number {
            Some(number) if number.is_finite() && number >= 0.0 => Ok(Self(number / 100.0)),
            _ if text.trim().parse() == Ok(0.0) => Ok(Self(0.0)),
            _ => Err(format!("`{text}` is not a percentage; write one of zero or more with its sign, as \"2%\"")),
        }
    }
}

impl TryFrom<Value> for Percent {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Text::try_from(value)?.0.parse()
    }
}

/// A part of a whole, short of all of it: `"5%"` or `0.05`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Share(pub f64);

impl TryFrom<Value> for Share {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let share = value.as_float().map_or_else(|| Percent::try_from(value).map(|percent| percent.0), Ok)?;
        if (0.0..1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err("this must be at least \"0%\" and under \"100%\"".to_owned())
        }
    }
}

/// `"10m"`, `"1.5s"` or `"300us"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    pub fn nanoseconds(self) -> f64 {
        self.0.as_nanos() as f64
    }
}

impl TryFrom<Value> for TimeSpan {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Text(text) = Text::try_from(value)?;
        humantime::parse_duration(text.trim()).map(Self).map_err(|_| {
            format!("`{text}` is not a length of time; write one with its unit, as \"90s\", \"10m\" or \"300us\"")
        })
    }
}

/// A whole number from `MIN` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Count<const MIN: usize>(pub usize);

impl<const MIN: usize> FromStr for Count<MIN> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.trim().parse::<u32>();
        if parsed.as_ref().is_err_and(|error| *error.kind() == IntErrorKind::PosOverflow) {
            return Err(format!("`{text}` is too large; the most is {}", u32::MAX));
        }
        let count = parsed.ok().map(|count| count as usize).filter(|count| *count >= MIN);
        count.map(Self).ok_or_else(|| format!("`{text}` is not a whole number of {MIN} or more"))
    }
}

impl<const MIN: usize> TryFrom<Value> for Count<MIN> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Text::try_from(value)?.0.parse()
    }
}

/// A string, or a number or boolean as it was written.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) if text.contains('\0') => Err("text cannot hold a NUL character".to_owned()),
            Value::String(text) => Ok(Self(text)),
            Value::Array(_) | Value::Table(_) => Err(format!("expected one value, not this {}", value.type_str())),
            plain => Ok(Self(plain.to_string())),
        }
    }
}

/// A program and its arguments.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Words(pub Vec<String>);

impl TryFrom<Value> for Words {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Array(items) = value else {
            let words = value.as_str().and_then(shlex::split).unwrap_or_else(|| vec!["./program".to_owned()]);
            return Err(format!("no shell is involved, so write this as a list: {}", Value::from(words)));
        };
        items.into_iter().map(|item| Ok(Text::try_from(item)?.0)).collect::<Result<_, _>>().map(Self)
    }
}

/// A list, or one value that stands for a list of one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct List(pub Vec<String>);

impl TryFrom<Value> for List {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let items = if value.is_array() { value } else { Value::Array(vec![value]) };
        Ok(Self(Words::try_from(items)?.0))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "List")]
pub struct Architectures(pub Vec<Architecture>);

impl TryFrom<List> for Architectures {
    type Error = String;

    fn try_from(List(texts): List) -> Result<Self, String> {
        texts.iter().map(|text| text.parse()).collect::<Result<_, _>>().map(Self)
    }
}

/// Kernel names and `regex:` patterns. They stay text until a matrix has filled them in.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "List")]
pub struct Patterns(pub Vec<String>);

impl TryFrom<List> for Patterns {
    type Error = String;

    fn try_from(List(texts): List) -> Result<Self, String> {
        for text in texts.iter().filter(|text| !text.contains('{')) {
            text.parse::<Pattern>()?;
        }
        Ok(Self(texts))
    }
}

/// A rule's `max` or `min`: a number in the metric's unit, a time, a size or a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Limit {
    Plain(f64),
    Time(TimeSpan),
    Share(Percent),
    Bytes(f64),
}

impl Limit {
    pub fn with_unit(self) -> (f64, Unit) {
        match self {
            Self::Plain(value) => (value, Unit::Count),
            Self::Time(time) => (time.nanoseconds(), Unit::Nanoseconds),
            Self::Share(share) => (share.0, Unit::Share),
            Self::Bytes(bytes) => (bytes, Unit::Bytes),
        }
    }

    pub fn value_for(self, metric: &str) -> Result<f64, String> {
        match self.with_unit() {
            (value, unit) if unit == Unit::Count || unit == crate::metric::lookup(metric).unit => Ok(value),
            _ => Err(format!(
                "this limit's unit is not that of `{metric}`; write a plain number, or use `threshold` for a change \
                 in percent"
            )),
        }
    }
}

fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.trim().split_at(text.trim().trim_end_matches(char::is_alphabetic).len());
    let bytes = number.trim().parse::<f64>().ok()? * quantity::bytes_in(unit)?;
    if bytes.is_finite() && bytes >= 0.0 { Some(bytes) } else { None }
}

impl TryFrom<Value> for Limit {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let limit = match &value {
            Value::Integer(number) => Some(Self::Plain(*number as f64)),
            Value::Float(number) => number.is_finite().then_some(Self::Plain(*number)),
            _ => TimeSpan::try_from(value.clone())
                .map(Self::Time)
                .or(Percent::try_from(value.clone()).map(Self::Share))
                .ok()
                .or(value.as_str().and_then(bytes).map(Self::Bytes)),
        };
        limit.ok_or_else(|| {
            format!(
                "{value} is not a limit; write a finite number, a time such as \"50us\", or a size such as \"8GiB\""
            )
        })
    }
}

/// `true`, or the least gain as a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Expectation(pub Option<f64>);

impl TryFrom<Value> for Expectation {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Boolean(expected) => Ok(Self(expected.then_some(0.0))),
            gain => Ok(Self(Some(Percent::try_from(gain)?.0))),
        }
    }
}

/// `true`, or the reason for leaving a workload out.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Skip(pub Option<String>);

impl TryFrom<Value> for Skip {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Boolean(skip) => Ok(Self(skip.then(|| "the manifest skips it".to_owned()))),
            Value::String(reason) if !["true", "false", ""].contains(&reason.trim()) => Ok(Self(Some(reason))),
            _ => {
                Err("`skip` leaves a workload out, and takes `true` or a reason; `launch_skip` skips launches"
                    .to_owned())
            }
        }
    }
}
