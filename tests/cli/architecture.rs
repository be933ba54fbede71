//! src/ keeps to the order of the module table in docs/architecture.md, and has no import cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::project::source;

/// Each module's row, counted from the top.
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(source("docs/architecture.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let cells = section.lines().filter_map(|line| line.split('|').nth(1)).enumerate();
    cells.flat_map(|(row, cell)| cell.split('`').skip(1).step_by(2).map(move |name| (name.to_owned(), row))).collect()
}

/// The Rust files under `path`, without tests.
fn files(path: PathBuf) -> Vec<PathBuf> {
    let stem = path.file_stem().unwrap().to_string_lossy();
    if stem == "tests" || stem.ends_with("_tests") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| files(entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path))
    }
}

type ModulePath = Vec<String>;

fn module_of(file: &Path) -> ModulePath {
    let relative = file.strip_prefix(source("src")).unwrap().with_extension("");
    relative.iter().map(|name| name.to_string_lossy().into_owned()).filter(|name| name != "mod").collect()
}

/// Every path that starts with `crate` or `super` in the code of `module`, as seen from the crate's root.
fn used(code: &str, module: &[String]) -> BTreeSet<ModulePath> {
    let unwanted = Regex::new(r"(?m)^\s*//.*|^#\[cfg\(test\)\]\nmod \w+ \{(?s:.*?)\n\}").unwrap();
    let code = unwanted.replace_all(code, "");
    let mut tokens = Regex::new(r"\w+|::|\S").unwrap().find_iter(&code).map(|token| token.as_str()).collect::<Vec<_>>();
    tokens.reverse();
    let mut paths = BTreeSet::new();
    while let Some(&token) = tokens.last() {
        if matches!(tokens[..], [.., "::", "crate" | "super"]) {
            read_tree(&mut tokens, if token == "crate" { Vec::new() } else { module.to_vec() }, &mut paths);
        } else {
            tokens.pop();
        }
    }
    paths
}

/// Takes one path or one group in braces off the stack of tokens.
fn read_tree(tokens: &mut Vec<&str>, mut path: ModulePath, paths: &mut BTreeSet<ModulePath>) {
    match tokens.pop().unwrap() {
        "{" => {
            while tokens.pop_if(|token| *token == "}").is_none() {
                read_tree(tokens, path.clone(), paths);
                while tokens.pop_if(|token| ![",", "}"].contains(token)).is_some() {}
                tokens.pop_if(|token| *token == ",");
            }
            return;
        }
        "crate" | "self" => {}
        "super" => drop(path.pop()),
        name => path.push(name.to_owned()),
    }
    if tokens.pop_if(|token| *token == "::").is_some() {
        read_tree(tokens, path, paths);
    } else {
        paths.insert(path);
    }
}

/// The modules that each module uses. A parent uses its children.
fn graph() -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let files: Vec<_> = files(source("src")).into_iter().filter(|file| !file.ends_with("src/main.rs")).collect();
    let modules: BTreeSet<_> = files.iter().map(|file| module_of(file)).collect();
    let mut graph = BTreeMap::new();
    for file in files {
        let module = module_of(&file);
        let mut others: BTreeSet<_> = modules.iter().filter(|other| other.starts_with(&module)).cloned().collect();
        for mut path in used(&fs::read_to_string(&file).unwrap(), &module) {
            while !modules.contains(&path) && path.pop().is_some() {}
            others.insert(path);
        }
        others.retain(|other| !other.is_empty() && *other != module);
        graph.insert(module, others);
    }
    graph
}

#[test]
fn every_form_of_path_is_seen() {
    let code = "use crate::a::x;\nuse crate::{b, c::{self, y}, d as z,};\nuse super::super::e;\nuse super::x;\n// crate::x\n\
        #[cfg(test)]\nmod tests {\n    use crate::x;\n}\npub(super) fn late() { crate::f::x() }";
    let paths: Vec<_> = used(code, &["m".to_owned(), "n".to_owned()]).iter().map(|path| path.join("/")).collect();
    assert_eq!(paths, ["a/x", "b", "c", "c/y", "d", "e", "f/x", "m/x"]);
}

#[test]
fn a_module_uses_only_those_below_it() {
    let (rows, graph) = (rows(), graph());
    let listed: BTreeSet<_> = graph.keys().map(|module| &module[0]).collect();
    assert_eq!(listed, rows.keys().collect(), "the table lists other modules than src/ has");
    for (module, others) in &graph {
        for other in others.iter().filter(|other| other[0] != module[0]) {
            assert!(rows[&other[0]] > rows[&module[0]], "{module:?} uses {other:?}, against docs/architecture.md");
        }
    }
}

#[test]
fn no_file_takes_part_in_an_import_cycle() {
    let graph = graph();
    let reaches_itself = |start: &&ModulePath| {
        let (mut seen, mut queue) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = queue.pop() {
            queue.extend(graph[module].iter().filter(|other| seen.insert(*other)));
        }
        seen.contains(start)
    };
    let in_cycles: Vec<_> = graph.keys().filter(reaches_itself).map(|module| module.join("::")).collect();
    assert!(in_cycles.is_empty(), "{in_cycles:?}");
}
