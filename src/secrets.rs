//! What a measured program must not inherit from a CI job.

use std::ffi::OsString;

const TOKEN_VARIABLES: [&str; 2] = ["PERFGATE_GITHUB_TOKEN", "GITHUB_TOKEN"];
/// A shorter value would be found in other variables by chance.
const MIN_TOKEN_BYTES: usize = 8;

fn tokens() -> impl Iterator<Item = String> {
    TOKEN_VARIABLES.into_iter().filter_map(|name| std::env::var(name).ok()).filter(|token| !token.is_empty())
}

pub fn github_token() -> Option<String> {
    tokens().next()
}

/// The variables that no workload may inherit: all that hold the token, and the step's own files.
pub fn private_variables() -> Vec<OsString> {
    let tokens: Vec<_> = tokens().filter(|token| token.len() >= MIN_TOKEN_BYTES).collect();
    let mut names = Vec::new();
    for (name, value) in std::env::vars_os() {
        if tokens.iter().any(|token| value.to_string_lossy().contains(token.trim())) {
            names.push(name);
        }
    }
    names.extend(TOKEN_VARIABLES.into_iter().chain(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"]).map(OsString::from));
    names
}
