//! What GitHub Actions tells a step through its environment.

use std::fs;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn pull_request() -> Option<u64> {
    let of_event = || {
        let event: serde_json::Value = serde_json::from_slice(&fs::read(variable("GITHUB_EVENT_PATH")?).ok()?).ok()?;
        event["pull_request"]["number"].as_u64()
    };
    of_event().or_else(|| variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok())
}
