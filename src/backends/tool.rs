//! What the backends that wrap a vendor's profiler share: calling it, and not trusting its exit status.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::attempt::Attempt;
use crate::failure::Failure;
use crate::formats::lines::first_failure;
use crate::kernel::Pattern;
use crate::manifest::Workload;
use crate::model::run::Run;
use crate::process::{self, Invocation};
use crate::{input, metric, words};

pub struct Tool {
    pub path: String,
    /// The workload's `profiler_args`.
    extra: Vec<String>,
}

impl Tool {
    /// `table` is the one in the manifest that has its `path`.
    pub fn new(workload: &Workload, table: &str) -> Self {
        Self {
            path: workload.tool_paths.get(table).cloned().unwrap_or_default(),
            extra: workload.profiler_args.clone(),
        }
    }

    /// perfgate's options, less those that the user gives, and then the user's. Each is a flag with any value.
    pub fn options(&self, own: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
        let flag = |word: &str| word.split('=').next().unwrap_or_default().to_owned();
        let is_given = |option: &Vec<String>| {
            option.first().is_some_and(|own| self.extra.iter().any(|word| flag(word) == flag(own)))
        };
        own.into_iter().filter(|option| !is_given(option)).flatten().chain(self.extra.iter().cloned()).collect()
    }

    /// The value of an option of the user's.
    pub fn given(&self, flag: &str) -> Option<&str> {
        value_of(flag, &self.extra)
    }

    pub fn call(&self, attempt: &Attempt, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Invocation {
        let words = [OsString::from(&self.path)].into_iter().chain(arguments.into_iter().map(Into::into)).collect();
        Invocation { words, ..attempt.program.clone() }
    }

    /// Runs the workload's program under the tool.
    pub fn profile(&self, attempt: &Attempt, arguments: &[String]) -> Result<(), Failure> {
        run_checked(
            &self.call(attempt, arguments.iter().map(OsString::from).chain(attempt.program.words.iter().cloned())),
        )
    }
}

pub fn value_of<'a>(flag: &str, arguments: &'a [String]) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(index, argument)| match argument.strip_prefix(flag)? {
        "" => arguments.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// What the log says comes first, since it explains a failure and may be its only sign.
pub fn run_checked(call: &Invocation) -> Result<(), Failure> {
    let ran = call.run();
    check_log(&call.log, call).and(ran.map(drop))
}

pub fn check_log(log: &Path, call: &Invocation) -> Result<(), Failure> {
    input::open_text(log).ok().and_then(first_failure).map_or(Ok(()), |failure| Err(call.failure(failure)))
}

/// What a short command prints.
pub fn output_of(words: &[&str], attempt: &Attempt) -> Result<String, Failure> {
    let log = attempt.file("query.log");
    let ran =
        Invocation { words: words.iter().map(Into::into).collect(), log: log.clone(), ..attempt.program.clone() }.run();
    let printed = process::log_end(&log, 1 << 20);
    let _ = std::fs::remove_file(log);
    ran.map(|_| printed)
}

/// Makes a folder for a tool's files. Ascend's tools refuse a folder whose parent others can write to.
pub fn private_folder(attempt: &Attempt) -> Result<PathBuf, Failure> {
    let folder = attempt.file("capture").join("files");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map(|()| folder.clone()).map_err(|error| Failure::new(format!("cannot create {}: {error}", folder.display())))
}

/// One run from the captures of its processes.
pub fn read_parts(attempt: &Attempt, parts: &[PathBuf], if_none: &str) -> Result<Run, Failure> {
    if parts.is_empty() {
        return Err(attempt.program.failure(if_none));
    }
    Ok(Run::of_parts(parts.iter().map(|part| attempt.read(part)).collect::<Result<Vec<_>, _>>()?))
}

/// The names in a filter that is nothing but plain function names. Only such a filter is passed on to a tool, and then
/// as a wider one, since perfgate applies its own afterwards.
pub fn plain_names(kernels: &[Pattern]) -> Option<Vec<&str>> {
    let is_plain = |name: &&str| {
        !name.starts_with("_Z") && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let names = kernels.iter().map(|pattern| {
        if let Pattern::Exact(name) = pattern { Some(name.symbol.as_str()).filter(is_plain) } else { None }
    });
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

pub fn no_match<'a>(kernels: &[Pattern], seen: impl IntoIterator<Item = &'a str>) -> String {
    let filters = words::list(kernels.iter().map(Pattern::to_string), 10);
    format!("the kernel filter {filters} matches nothing. Kernels seen: {}", words::list(seen, 40))
}

/// Those that go by the vendor's own names, and so must be asked for.
pub fn metrics_in_rules(workload: &Workload) -> impl Iterator<Item = &str> {
    workload
        .policy
        .rules
        .iter()
        .map(|rule| rule.metric.as_str())
        .filter(|name| metric::lookup(name).source == metric::Source::VendorCounter)
}
