//! JSON that reads well in a diff.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

/// The text is indented, with each list of plain values on one line.
pub fn render<T: Serialize>(content: &T) -> Result<Vec<u8>> {
    let mut text = String::new();
    write_value(&serde_json::to_value(content)?, 0, &mut text);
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
        if index > 0 {
            text.push_str(if one_line { ", " } else { "," });
        }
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
