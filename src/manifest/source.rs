//! A manifest's text, and errors that point into it.

use std::fmt::Display;

use anyhow::{Error, Result, anyhow};
use serde::de::DeserializeOwned;

use crate::words;

pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

impl Source<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            self.error(at, reword(error.message(), self.line_text(at)))
        })
    }

    pub fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    fn line_text(&self, offset: usize) -> &str {
        self.text.lines().nth(self.line(offset) - 1).unwrap_or_default().trim()
    }

    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        let shown: String = self.line_text(offset).chars().take(200).collect();
        anyhow!("{}, line {}: {message}\n  | {shown}", self.name, self.line(offset))
    }
}

/// Puts serde's and toml's messages in a manifest's terms.
fn reword(message: &str, line: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((key, known)) if message.starts_with("unknown field") => {
            if known.contains(&"defaults") && !line.starts_with('[') {
                return format!("`{key}` stands before any table; put it under `[defaults]` or a `[[workload]]`");
            }
            match words::nearest(key, known.iter().copied()) {
                Some((nearest, 0.5..)) => format!("unknown key `{key}`; did you mean `{nearest}`?"),
                Some((nearest, _)) => {
                    format!("unknown key `{key}`; the nearest is `{nearest}`, of {}", words::list(known, 60))
                }
                None => format!("unknown key `{key}`"),
            }
        }
        Some((value, known)) if message.starts_with("unknown variant") => {
            format!("`{value}` is not a choice here; use one of {}", words::list(known, 60))
        }
        // TOML itself refuses a repeated key, so this is a key beside its alias.
        Some((&"stall_threshold", _)) if message.starts_with("duplicate field") => {
            "this table has both `stall_threshold` and `stretch`, which is its old name; remove `stretch`".to_owned()
        }
        Some((key, _)) if message.starts_with("missing field") => format!("this table needs the key `{key}`"),
        _ if message.contains("map, expected a sequence") && line.starts_with('[') => {
            format!("this table can be repeated, so it takes double brackets: `[{line}]`")
        }
        _ if line.contains(['“', '”', '‘', '’']) => {
            format!("{message}; replace the curly quotes with straight ones")
        }
        _ if line.contains('\u{a0}') => format!("{message}; replace the no-break space with a plain one"),
        _ if message.contains("escape") => format!("{message}; text with backslashes goes in 'single quotes'"),
        _ => message.to_owned(),
    }
}
