//! Installs that would give the base head's code from outside both checkouts.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::manifest::Program;

const MAX_SCANNED_FILES: usize = 200_000;

/// Whether a build installs the project itself into an environment that it did not make.
pub fn installs_in_one_place(build: &[String]) -> bool {
    let words: Vec<_> = build
        .iter()
        .flat_map(|word| word.split([' ', ';', '&', '=', '\n', '"', '\'']))
        .filter(|word| !word.is_empty())
        .collect();
    let is_pip = |word: &str| matches!(word.rsplit('/').next(), Some("pip" | "pip3"));
    let Some(at) = words.windows(2).position(|pair| is_pip(pair[0]) && pair[1] == "install") else { return false };
    let is_project = |pair: &[&str]| {
        !["-r", "-c"].contains(&pair[0]) && (pair[1].starts_with('.') || pair[1].starts_with("{checkout}"))
    };
    words[at..].windows(2).any(is_project)
        && !words.iter().any(|word| ["--target", "-t", "--prefix", "venv", "virtualenv"].contains(word))
}

/// The files that a command's words name.
fn named_files(program: &Program) -> Vec<PathBuf> {
    let search = program.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let on_path =
        |word: &String| std::env::split_paths(&search).map(|folder| folder.join(word)).find(|path| path.is_file());
    program
        .command
        .iter()
        .filter_map(|word| if word.contains('/') { Some(program.folder.join(word)) } else { on_path(word) })
        .collect()
}

/// A copy of the working tree that pip put in the command's Python environment, unless `PYTHONPATH` goes before it.
pub fn installed_copy(program: &Program, head: &Path) -> Option<PathBuf> {
    if program.env.get("PYTHONPATH").is_some_and(|path| path.contains("{checkout}")) {
        return None;
    }
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_python = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
            || file.with_file_name("activate").exists()
    };
    let roots = named_files(program)
        .into_iter()
        .filter(is_python)
        .filter_map(|file| Some(file.parent()?.parent()?.join("lib")));
    let mut packages = roots.flat_map(children).flat_map(|python| children(python.join("site-packages")));
    packages.find(|package| {
        let origin = fs::read(package.join("direct_url.json"))
            .ok()
            .and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok())
            .unwrap_or_default();
        let folder =
            origin["url"].as_str().and_then(|url| url.strip_prefix("file://")).map(|path| path.replace("%20", " "));
        // An editable install shows by the files that it opens.
        origin["dir_info"]["editable"] != true && folder.is_some_and(|folder| Path::new(&folder).starts_with(head))
    })
}

/// A time between all earlier writes and all later ones, though files are stamped by a clock that lags by up to a tick.
pub fn mark() -> SystemTime {
    let now = SystemTime::now();
    std::thread::sleep(Duration::from_millis(20));
    now
}

/// A file that the base would use and that was written after `since`: one that its command names outside
/// `own` checkouts, or any under `shared`.
pub fn overwritten(program: &Program, own: [&Path; 2], shared: &[PathBuf], since: SystemTime) -> Option<PathBuf> {
    let named =
        named_files(program).into_iter().filter_map(|file| file.canonicalize().ok()).filter(|file| file.is_file());
    let mut queue: Vec<_> =
        named.filter(|file| !own.iter().any(|root| file.starts_with(root))).chain(shared.iter().cloned()).collect();
    for _ in 0..MAX_SCANNED_FILES {
        let path = queue.pop()?;
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() && !path.ends_with("__pycache__") => {
                queue.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()))
            }
            Ok(found) if found.is_file() && found.modified().is_ok_and(|modified| modified >= since) => {
                return Some(path);
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_install_of_the_project_into_a_common_place_counts() {
        for (build, expected) in [
            ("pip install .", true),
            (".venv/bin/pip install --no-index -e .", true),
            ("sh -c 'python3 -m pip install -r needs.txt {checkout}/lib'", true),
            ("pip install -r ./needs.txt", false),
            ("pip install --target={checkout}/site .", false),
            ("sh -c 'python3 -m venv env && env/bin/pip install .'", false),
            ("bash -c 'set -o pipefail; make install .'", false),
        ] {
            assert_eq!(super::installs_in_one_place(&shlex::split(build).unwrap()), expected, "{build}");
        }
    }
}
