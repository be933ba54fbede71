//! action.yml's own shell steps, run as a runner would, on a pull request's shallow merge commit.

use std::collections::HashMap;

use yaml_rust2::{Yaml, YamlLoader};

use crate::github::{Api, TOKEN};
use crate::project::{Done, Project, source};

struct Runner {
    workspace: Project,
    files: Project,
    api: Api,
    context: HashMap<String, String>,
    /// The `with` of each action that was used.
    used: Vec<String>,
}

fn action() -> Yaml {
    YamlLoader::load_from_str(&std::fs::read_to_string(source("action.yml")).unwrap()).unwrap().remove(0)
}

fn entries(map: &Yaml) -> Vec<(String, &Yaml)> {
    map.as_hash().into_iter().flatten().map(|(key, value)| (key.as_str().unwrap().to_owned(), value)).collect()
}

impl Runner {
    /// `change` makes the pull request. Main moves on meanwhile, so the event's base is stale.
    fn on_pull_request(change: impl Fn(&Project)) -> Self {
        let origin = Project::recorded("", &[("k", 10_000)]);
        let base = origin.commit();
        origin.git("switch -q -c feature");
        change(&origin);
        let head = origin.commit();
        origin.git("switch -q main");
        origin.write("later", "").commit();
        origin.git("switch -q -c merged");
        origin.git("merge -q --no-ff -m merge feature");
        let (workspace, files) = (Project::empty(), Project::empty());
        workspace.git(&format!("clone -q --depth 1 --branch merged 'file://{}' .", origin.path("").display()));
        std::fs::rename(origin.path(".git"), files.path("origin")).unwrap();
        workspace.git(&format!("remote set-url origin 'file://{}'", files.path("origin").display()));
        files.write("event.json", r#"{"pull_request": {"number": 7}}"#);
        let event = [("base.sha", base), ("head.sha", head), ("number", "7".to_owned())];
        let mut context: HashMap<_, _> =
            event.into_iter().map(|(field, value)| (format!("github.event.pull_request.{field}"), value)).collect();
        context.insert("github.token".to_owned(), TOKEN.to_owned());
        Self { workspace, files, api: Api::start(), context, used: Vec::new() }
    }

    /// The expressions that action.yml uses, and no more.
    fn evaluate(&self, expression: &str) -> String {
        let expression = expression.trim();
        if let Some((left, right)) = expression.split_once("&&") {
            return (self.evaluate(left) == "true" && self.evaluate(right) == "true").to_string();
        }
        for (operator, equal) in [("==", true), ("!=", false)] {
            if let Some((left, right)) = expression.split_once(operator) {
                return ((self.evaluate(left) == self.evaluate(right)) == equal).to_string();
            }
        }
        if let Some((list, item)) =
            expression.strip_prefix("contains(").and_then(|arguments| arguments.strip_suffix(')')?.split_once(','))
        {
            return self.evaluate(list).lines().any(|label| label == self.evaluate(item)).to_string();
        }
        expression.strip_prefix('\'').map_or_else(
            || self.context.get(expression).cloned().unwrap_or_default(),
            |text| text.trim_end_matches('\'').to_owned(),
        )
    }

    fn fill(&self, value: &Yaml) -> String {
        let mut pieces = value.as_str().unwrap_or_default().split("${{");
        let start = pieces.next().unwrap().to_owned();
        pieces
            .map(|piece| piece.split_once("}}").unwrap())
            .fold(start, |text, (expression, rest)| text + &self.evaluate(expression) + rest)
    }

    /// The last step that ran, with the output of all.
    fn run(&mut self, inputs: &[(&str, &str)]) -> Done {
        let action = action();
        self.context.retain(|key, _| !key.starts_with("steps."));
        for (name, input) in entries(&action["inputs"]) {
            self.context.insert(format!("inputs.{name}"), self.fill(&input["default"]));
        }
        for (name, value) in [("binary", env!("CARGO_BIN_EXE_perfgate"))].iter().chain(inputs) {
            assert!(self.context.insert(format!("inputs.{name}"), (*value).to_owned()).is_some());
        }
        let mut all = Done { code: Some(0), stdout: String::new(), stderr: String::new() };
        for step in action["runs"]["steps"].as_vec().unwrap() {
            if all.code != Some(0) || step["if"].as_str().is_some_and(|condition| self.evaluate(condition) != "true") {
                continue;
            }
            let Some(script) = step["run"].as_str() else {
                self.used.push(
                    entries(&step["with"]).iter().map(|(key, value)| format!("{key}={} ", self.fill(value))).collect(),
                );
                continue;
            };
            assert!(!script.contains("${{") && step["shell"].as_str() == Some("bash"));
            let done = self.shell(script, step);
            all = Done { code: done.code, stdout: all.stdout + &done.stdout, stderr: all.stderr + &done.stderr };
        }
        all
    }

    fn shell(&mut self, script: &str, step: &Yaml) -> Done {
        self.files.write("step.sh", script).write("outputs", "");
        let mut bash = self.workspace.program("bash");
        bash.args(["--noprofile", "--norc", "-e", "-o", "pipefail"]).arg(self.files.path("step.sh"));
        for (name, file) in [
            ("GITHUB_OUTPUT", "outputs"),
            ("GITHUB_STEP_SUMMARY", "summary"),
            ("GITHUB_EVENT_PATH", "event.json"),
            ("RUNNER_TEMP", ""),
        ] {
            bash.env(name, self.files.path(file));
        }
        bash.envs([
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_REPOSITORY", "o/r"),
            ("GITHUB_RUN_ID", "99"),
            ("GITHUB_API_URL", &self.api.url),
        ]);
        bash.env("GITHUB_ACTION_PATH", source(""))
            .env("PATH", format!("{}:{}", self.files.path("bin").display(), std::env::var("PATH").unwrap()));
        bash.envs(entries(&step["env"]).into_iter().map(|(name, value)| (name, self.fill(value))));
        let done = Done::from(bash.output().unwrap());
        for (name, value) in self.files.read("outputs").lines().map(|line| line.split_once('=').unwrap()) {
            self.context.insert(format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()), value.to_owned());
        }
        done
    }

    fn outputs<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| self.fill(&action()["outputs"][name]["value"]))
    }
}

fn slower(project: &Project) {
    project.kernels(&[("k", 11_000)]);
}

#[test]
fn a_passing_change_builds_caches_publishes_and_exits_0() {
    let mut runner = Runner::on_pull_request(|_| {});
    let cargo = format!(
        "#!/bin/sh\necho \"$*\" > cargo-call; mkdir -p perfgate-install/bin; ln -s '{}' perfgate-install/bin/\n",
        env!("CARGO_BIN_EXE_perfgate")
    );
    // Written by a child, since a thread that forks meanwhile would keep the script busy.
    assert!(
        runner
            .files
            .program("sh")
            .args(["-c", "mkdir bin; printf %s \"$0\" > bin/cargo; chmod +x bin/cargo", &cargo])
            .status()
            .unwrap()
            .success()
    );
    runner.run(&[("binary", "")]).exits(0);
    assert!(runner.files.read("cargo-call").starts_with("install --locked"));
    assert!(runner.used[0].contains("key=perfgate-") && runner.used[0] == runner.used[1]);
    assert_eq!(runner.outputs(["verdict", "regressions", "exit-code"]), ["pass", "0", "0"]);
    assert!(runner.files.read("summary").contains("Pass") && runner.api.state().comments.len() == 1);
}

#[test]
fn a_regression_is_published_and_uploaded_before_the_step_fails() {
    let mut runner = Runner::on_pull_request(slower);
    runner.run(&[]).exits(1).says("::error file=perfgate.toml,line=1");
    assert_eq!(runner.outputs(["verdict", "regressions", "exit-code"]), ["regression", "1", "1"]);
    let [folder, junit] = runner.outputs(["report-dir", "junit-xml"]);
    assert!(
        runner.used[0].starts_with(&format!("name=perfgate path={folder} ")) && std::path::Path::new(&junit).is_file()
    );
    assert!(runner.files.read("summary").contains("--name perfgate\nperfgate accept --from perf-reports/ci-99"));
    assert_eq!(runner.api.state().comments.len(), 1);
}

#[test]
fn a_rewritten_baseline_merges_only_with_the_label() {
    let mut runner = Runner::on_pull_request(|project| {
        slower(project);
        project.perfgate("record").exits(0);
    });
    runner.run(&[]).exits(1).says("needs approval");
    runner.run(&[("baseline-ref", "none")]).exits(0);
    runner.context.insert("github.event.pull_request.labels.*.name".to_owned(), "bug\nperfgate-accept".to_owned());
    runner.run(&[]).exits(0).says("approved");
}

#[test]
fn against_works_from_the_default_shallow_checkout() {
    let mut runner = Runner::on_pull_request(slower);
    runner.run(&[("against", "auto"), ("baseline", "absent"), ("comment", "false")]).exits(1).says("base: run 1");
    assert_eq!(runner.workspace.report()["workloads"][0]["base"]["commit"], runner.workspace.git("rev-parse HEAD^"));
    assert!(runner.api.state().comments.is_empty());
}

#[test]
fn shards_are_merged_by_the_same_action() {
    let mut runner = Runner::on_pull_request(slower);
    for index in 1..=2 {
        runner.run(&[("shard", &format!("{index}/2")), ("out", &format!("shards/{index}"))]);
        assert!(runner.used[index - 1].starts_with(&format!("name=perfgate-shard-{index} ")));
    }
    runner.run(&[("merge", "shards")]).exits(1);
    assert_eq!(runner.api.state().comments.len(), 1);
}

#[test]
fn inputs_are_never_run_as_shell() {
    let mut runner = Runner::on_pull_request(slower);
    runner.run(&[("args", "--threshold '20 %'\n --workload w")]).exits(0);
    for input in ["manifest", "profile", "baseline-ref", "against", "shard", "args", "working-directory"] {
        runner.run(&[(input, "$(touch ran) `touch ran`; touch ran")]).exits(2);
        assert!(!runner.workspace.path("ran").exists());
        assert_eq!(runner.outputs(["verdict"]), ["error"]);
    }
}
