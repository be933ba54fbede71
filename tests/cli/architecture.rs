//! src/ keeps to the order of the module table in docs/architecture.md, so it has no cycle.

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

/// The first name of each path from the crate's root, which is `depth` modules above the code.
fn used(code: &str, depth: usize) -> BTreeSet<String> {
    let unwanted = Regex::new(r"(?m)^\s*//.*|^#\[cfg\(test\)\]\nmod \w+ \{(?s:.*?)\n\}").unwrap();
    let code = unwanted.replace_all(code, "");
    let root = Regex::new(&format!(r"\b(crate::|(super::){{{depth}}})")).unwrap();
    let token = Regex::new(r"\w+|::|\S").unwrap();
    let mut names = BTreeSet::new();
    for found in root.find_iter(&code) {
        let (mut braces, mut previous) = (0, "");
        for token in token.find_iter(&code[found.end()..]).map(|token| token.as_str()) {
            match token {
                "{" => braces += 1,
                "}" => braces -= 1,
                name if braces == 0 || braces == 1 && ["{", ","].contains(&previous) => {
                    names.insert(name.to_owned());
                }
                _ => {}
            }
            if braces == 0 {
                break;
            }
            previous = token;
        }
    }
    names
}

#[test]
fn every_form_of_path_is_seen() {
    let code = "use crate::a::x;\nuse crate::{b, c::{x, y}, d as z,};\nuse super::super::e;\nuse super::x;\n// crate::x\n\
        #[cfg(test)]\nmod tests {\n    use crate::x;\n}\nfn late() { crate::f::x() }";
    assert_eq!(Vec::from_iter(used(code, 2)), ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_module_uses_only_those_below_it() {
    let (rows, src) = (rows(), source("src"));
    let (mut uses, mut faults) = (BTreeMap::<String, BTreeSet<String>>::new(), Vec::new());
    for file in files(src.clone()).into_iter().filter(|file| *file != src.join("main.rs")) {
        let relative = file.strip_prefix(&src).unwrap();
        let module = Path::new(relative.iter().next().unwrap()).file_stem().unwrap().to_string_lossy().into_owned();
        let depth = relative.iter().count() - usize::from(relative.ends_with("mod.rs"));
        let others = used(&fs::read_to_string(&file).unwrap(), depth);
        let upward = others.iter().filter(|other| **other != module && rows.get(*other) <= rows.get(&module));
        faults.extend(upward.map(|other| format!("src/{} uses `{other}`", relative.display())));
        uses.entry(module).or_default().extend(others);
    }
    assert_eq!(Vec::from_iter(uses.keys()), Vec::from_iter(rows.keys()), "the table lists other modules than src/ has");
    assert!(faults.is_empty(), "against the order in docs/architecture.md: {faults:#?}");
    let of_both = uses.iter().filter(|(_, others)| others.contains("backends") && others.contains("gate"));
    assert_eq!(Vec::from_iter(of_both.map(|(module, _)| module)), ["job"]);
}
