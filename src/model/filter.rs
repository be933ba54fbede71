//! Which kernels and launches of a run count. It means the same on every backend.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::kernel_name::{KernelName, short_names};
use super::words;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pattern {
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    pub fn matches(&self, symbol: &str, name: &KernelName) -> bool {
        match self {
            Self::Exact(text) => {
                let templated = name.qualified.strip_prefix(text.as_str()).is_some_and(|rest| rest.starts_with('<'));
                templated
                    || [&name.function, &name.qualified, &name.identity].contains(&text)
                    || text == symbol
                    || (text.contains(['<', '~']) && *text == name.short())
            }
            Self::Regex(regex) => regex.is_match(&name.function) || regex.is_match(&name.qualified),
        }
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("regex:") {
            Some(source) => Regex::new(source).map(Self::Regex).map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("`{source}` is not a valid regular expression: {cause}")
            }),
            None if text.trim().is_empty() => Err("a kernel name cannot be empty".to_owned()),
            None => Ok(Self::Exact(text.trim().to_owned())),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(text) => out.write_str(text),
            Self::Regex(regex) => write!(out, "regex:{regex}"),
        }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelFilter {
    /// Empty selects every kernel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<Pattern>,
}

impl KernelFilter {
    pub fn selects(&self, symbol: &str, name: &KernelName) -> bool {
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(symbol, name));
        (self.kernels.is_empty() || matches(&self.kernels)) && !matches(&self.exclude)
    }

    /// Fails if a part of the filter matches none of a run's kernels, or the whole leaves none.
    pub fn check(&self, seen: &[(&str, &KernelName)]) -> Result<(), String> {
        if seen.is_empty() {
            return Err("the workload launched no kernel".to_owned());
        }
        let listed = || words::list(short_names(seen.iter().map(|(_, name)| *name)), 40);
        if let Some(pattern) =
            self.kernels.iter().find(|pattern| !seen.iter().any(|(symbol, name)| pattern.matches(symbol, name)))
        {
            return Err(format!("the kernel filter `{pattern}` matches nothing. Kernels seen: {}", listed()));
        }
        if !seen.iter().any(|(symbol, name)| self.selects(symbol, name)) {
            return Err(format!("`exclude` leaves no kernel. Kernels seen: {}", listed()));
        }
        Ok(())
    }
}

/// Applies to each kernel, in each process and on each device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchSelection {
    pub warmup_launches: usize,
    #[serde(default)]
    pub launch_skip: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_count: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_last: Option<usize>,
}

impl LaunchSelection {
    /// The launches that count towards the total. The last one is never skipped.
    pub fn counted(&self, launches: usize) -> Range<usize> {
        let start = self.launch_skip.min(launches.saturating_sub(1));
        let end = self.launch_count.map_or(launches, |count| launches.min(start.saturating_add(count)));
        let start = self.keep_last.map_or(start, |last| start.max(end.saturating_sub(last)));
        start..end
    }

    /// The counted launches that are warm, and so make up the mean. Never empty.
    pub fn timed(&self, launches: usize) -> Range<usize> {
        let counted = self.counted(launches);
        counted.start.max(self.warmup_launches).min(counted.end.saturating_sub(1))..counted.end
    }
}

/// Whether `wanted` names a workload, or is empty. The name of a matrix stands for all its combinations.
pub fn is_chosen(workload: &str, wanted: &[String]) -> bool {
    let names = |wanted: &String| {
        workload.strip_prefix(wanted.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
    };
    wanted.is_empty() || wanted.iter().any(names)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn patterns_match_names_not_parameters() {
        let symbol = "void ops::copy_rows<Fill<int>>(float *)";
        for (pattern, expected) in [
            ("copy_rows", true),
            ("ops::copy_rows", true),
            ("ops::copy_rows<Fill<int>>", true),
            ("copy", false),
            ("regex:^copy_", true),
            ("regex:Fill", true),
            ("regex:float", false),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(symbol, &KernelName::of(symbol)), expected, "{pattern}");
        }
    }

    #[test]
    fn launches_are_skipped_then_counted_then_warmed() {
        let warm = LaunchSelection { warmup_launches: 1, ..Default::default() };
        assert_eq!((warm.counted(10), warm.timed(10)), (0..10, 1..10));
        assert_eq!(warm.timed(1), 0..1);
        assert_eq!(LaunchSelection { launch_skip: 4, launch_count: Some(3), ..warm }.timed(10), 4..7);
        assert_eq!(LaunchSelection { keep_last: Some(3), ..warm }.timed(10), 7..10);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_kernel_always_keeps_a_launch(
            launches in 1_usize..20, warmup_launches in 0_usize..30, launch_skip in 0_usize..30,
            launch_count in prop::option::of(1_usize..30), keep_last in prop::option::of(1_usize..30),
        ) {
            let selection = LaunchSelection { warmup_launches, launch_skip, launch_count, keep_last };
            let (counted, timed) = (selection.counted(launches), selection.timed(launches));
            prop_assert!(!timed.is_empty() && counted.start <= timed.start && timed.end <= launches);
        }
    }
}
