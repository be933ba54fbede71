//! Versioned JSON that reads well in a diff.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::measurement::Measurement;

/// Of baselines, `measurement.json` and the history.
pub const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    if let Some(line) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
        bail!("line {} starts an unresolved merge conflict; keep one side's file whole", line + 1);
    }
    let damaged = "it is damaged; restore it from git, or delete it and measure again";
    let Version { format } = serde_json::from_str(text).context(damaged)?;
    if format > FORMAT {
        bail!("it has format {format}, and this perfgate reads up to format {FORMAT}; upgrade perfgate");
    }
    if format == 0 {
        bail!("{damaged}: there is no format 0");
    }
    serde_json::from_str(text).context(damaged)
}

/// Refuses what parses but could not have been measured. Later stages rely on this.
pub fn validate(measurement: &Measurement) -> Result<()> {
    let runs = measurement.runs.len();
    let fault =
        |what: String| anyhow::anyhow!("it is damaged; restore it from git, or delete it and measure again: {what}");
    if runs == 0 || measurement.kernels.is_empty() {
        return Err(fault("it holds no run or no kernel".to_owned()));
    }
    if measurement.timeline.values().any(|column| column.len() != runs) {
        return Err(fault(format!("the timeline does not have a value for each of the {runs} runs")));
    }
    for series in &measurement.kernels {
        if series.launches.len() != runs || series.columns().any(|column| column.len() != runs) {
            return Err(fault(format!("`{}` does not have a value for each of the {runs} runs", series.symbol)));
        }
        let possible = |(launches, duration): (&u64, &Option<f64>)| {
            duration.map_or(*launches == 0, |ns| *launches > 0 && (0.0..1e19).contains(&ns))
        };
        if !series.launches.iter().zip(&series.duration_ns).all(possible)
            || series.duration_ns.iter().all(Option::is_none)
        {
            return Err(fault(format!("`{}` has an impossible duration", series.symbol)));
        }
    }
    Ok(())
}

/// Indented, with each list of plain values on one line.
pub fn render<T: Serialize>(content: &T) -> Result<Vec<u8>> {
    let mut text = String::new();
    write_value(&serde_json::to_value(Versioned { format: FORMAT, content })?, 0, &mut text);
    text.push('\n');
    Ok(text.into_bytes())
}

fn write_value(value: &Value, depth: usize, text: &mut String) {
    let nested = |value: &Value| value.is_array() || value.is_object();
    let (brackets, members): (_, Vec<_>) = match value {
        Value::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Object(fields) => (['{', '}'], fields.iter().map(|(key, field)| (Some(key), field)).collect()),
        Value::Number(number) => return text.push_str(number.to_string().trim_end_matches(".0")),
        plain => return text.push_str(&plain.to_string()),
    };
    let one_line = !members.iter().any(|(_, member)| nested(member));
    let line_break = |depth: usize| format!("\n{}", "  ".repeat(depth));
    text.push(brackets[0]);
    for (index, (key, member)) in members.into_iter().enumerate() {
        text.push_str(if index == 0 {
            ""
        } else if one_line {
            ", "
        } else {
            ","
        });
        if !one_line {
            text.push_str(&line_break(depth + 1));
        }
        if let Some(key) = key {
            text.push_str(&format!("{}: ", Value::from(key.as_str())));
        }
        write_value(member, depth + 1, text);
    }
    if !one_line {
        text.push_str(&line_break(depth));
    }
    text.push(brackets[1]);
}
