//! The examples and the help work as written.

use crate::project::{Project, source};

#[test]
fn the_quickstart_passes_with_the_very_figures_of_its_baseline_and_its_bad_profile_fails() {
    let project = Project::empty();
    let arguments = format!(
        "-C '{}' run --baseline baseline/ --out '{}'",
        source("examples/quickstart").display(),
        project.path(crate::project::OUT).display()
    );
    project.perfgate(&arguments).exits(0);
    for row in project.report()["workloads"][0]["kernels"].as_array().unwrap() {
        for (name, pair) in row["metrics"].as_object().unwrap() {
            assert_eq!(pair["base"], pair["head"], "{name} moved: raise `sim::MODEL`, and record the quickstart again");
        }
    }
    project
        .perfgate(&format!("{arguments} --profile bad"))
        .exits(1)
        .says("why transpose: shared-memory bank conflicts");
    assert_eq!(project.regressed(), ["transpose"]);
}

#[test]
fn the_quickstarts_ptx_is_of_its_source() {
    let folder = source("examples/quickstart");
    let sum = std::process::Command::new("sha256sum").arg("kernels.cu").current_dir(&folder).output().unwrap().stdout;
    for name in ["kernels.ptx", "kernels-bad.ptx"] {
        let ptx = std::fs::read_to_string(folder.join(name)).unwrap();
        assert!(ptx.ends_with(&format!("// {}", String::from_utf8_lossy(&sum))), "run `make` in {}", folder.display());
    }
}

#[test]
fn every_manifest_in_the_examples_and_docs_is_valid() {
    let pages =
        std::fs::read_dir(source("docs")).unwrap().map(|page| page.unwrap().path()).chain([source("README.md")]);
    let text: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap().to_owned());
    let examples = std::fs::read_dir(source("examples"))
        .unwrap()
        .map(|example| std::fs::read_to_string(example.unwrap().path().join("perfgate.toml")).unwrap());
    for manifest in blocks.chain(examples) {
        let whole = if manifest.contains("[[workload]]") {
            manifest
        } else {
            format!("[[workload]]\nname = \"w\"\ncommand = [\"w\"]\n{manifest}")
        };
        // Choosing a workload is the step after the whole manifest has been checked.
        Project::new(&whole).perfgate("run --workload none").exits(2).says("there is no workload `none`");
    }
}

#[test]
fn every_command_has_examples_in_its_help() {
    let project = Project::empty();
    let help = project.perfgate("--help").exits(0).says("Exit codes").stdout.clone();
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        project.perfgate(&format!("{command} --help")).exits(0).says(&format!("Examples:\n  perfgate {command}"));
    }
    project.perfgate("run").exits(2).says("perfgate init");
}
