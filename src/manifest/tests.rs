use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::policy::GateLevel;

const WORKLOAD: &str = "[[workload]]\nname = \"w\"\ncommand = [\"./w\"]\n";

fn resolved(text: &str, choices: &Choices) -> Result<Vec<Workload>> {
    parse("perfgate.toml", text, Path::new("/project"), choices)
}

fn error(text: &str) -> String {
    resolved(text, &Choices::default()).unwrap_err().to_string()
}

#[test]
fn built_in_defaults_fill_every_setting() {
    let workload = resolved(WORKLOAD, &Choices::default()).unwrap().remove(0);
    let (schedule, policy) = (workload.schedule, workload.policy);
    assert_eq!(
        (workload.backend, schedule.runs, schedule.max_runs, schedule.warmup_runs),
        (BackendKind::Cuda, 5, 20, 0)
    );
    assert_eq!([schedule.timeout, schedule.time_budget, schedule.busy_wait], [600, 300, 30].map(Duration::from_secs));
    assert_eq!(
        (policy.threshold, policy.single_run_threshold, policy.confidence, policy.card_margin),
        (0.02, 0.1, 0.9, 0.015)
    );
    assert_eq!(
        (policy.gate, policy.min_share, workload.reduce_options.stall_threshold_ns),
        (GateLevel::Kernels, 0.0, 1e6)
    );
    assert_eq!((workload.reduce_options.selection.warmup_launches, workload.ncu.clock_control.as_str()), (1, "none"));
}

#[test]
fn each_layer_overrides_those_below_it() {
    let layers = [
        "[defaults]\nruns = 2\n",
        "[profile.ci]\nruns = 3\n",
        "[[workload]]\nname = \"w\"\ncommand = [\"./w\"]\nruns = 4\n",
        "[workload.profile.ci]\nruns = 6\n",
    ];
    let runs = |set: usize, flag: Option<usize>| {
        let text: String = layers
            .iter()
            .enumerate()
            .map(|(index, layer)| if index < set { (*layer).to_owned() } else { layer.replace("runs", "# runs") })
            .collect();
        let choices = Choices {
            profile: Some("ci".to_owned()),
            flags: Layer { runs: flag.map(values::Count), ..Layer::default() },
            ..Choices::default()
        };
        resolved(&text, &choices).unwrap()[0].schedule.runs
    };
    assert_eq!(
        [runs(0, None), runs(1, None), runs(2, None), runs(3, None), runs(4, None), runs(4, Some(7))],
        [5, 2, 3, 4, 6, 7]
    );
}

#[test]
fn tables_merge_and_a_rule_replaces_its_like() {
    let text = "[defaults]\nenv = { A = 1, B = \"x\" }\nncu = { set = \"full\" }\n[[defaults.rule]]\nmetric = \
                \"registers\"\nmax = 64\n[[defaults.rule]]\nkernel = \"k\"\nthreshold = \"5%\"\n[[workload]]\nname = \
                \"w\"\nlauncher = [\"mpirun\", \"-np\", 2]\ncommand = [\"./w\"]\nenv = { B = \"y\" }\nncu = { metrics \
                = \"a__b\" }\n[[workload.rule]]\nmetric = \"registers\"\nmax = 128\n";
    let workload = resolved(text, &Choices::default()).unwrap().remove(0);
    assert_eq!(
        workload.program.env,
        [("A", "1"), ("B", "y")].map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    );
    assert_eq!(workload.program.command, ["mpirun", "-np", "2", "./w"]);
    assert_eq!((workload.ncu.set.as_deref(), workload.ncu.metrics), (Some("full"), vec!["a__b".to_owned()]));
    let rules: Vec<_> = workload.policy.rules.iter().map(|rule| (rule.threshold, rule.max)).collect();
    assert_eq!(rules, [(Some(0.05), None), (None, Some(128.0))]);
}

#[test]
fn a_matrix_gives_a_workload_a_combination() {
    let text = "[[workload]]\nname = \"t\"\ncommand = [\"./t\", \"{n}\", \"{other}\", \"{checkout}\"]\nkernels = \
                [\"regex:{type}_\\\\d{2}\"]\nmatrix = { n = [1024, 4096], type = [\"f16\"] }\n";
    let workloads = resolved(text, &Choices::default()).unwrap();
    assert_eq!(
        workloads.iter().map(|workload| workload.name.as_str()).collect::<Vec<_>>(),
        ["t[n=1024,type=f16]", "t[n=4096,type=f16]"]
    );
    assert_eq!(workloads[1].program.command, ["./t", "4096", "{other}", "{checkout}"]);
    assert_eq!(workloads[1].policy.filter.kernels[0].to_string(), r"regex:f16_\d{2}");
    assert_eq!(select(workloads.clone(), &["t".to_owned()]).unwrap().len(), 2);
    assert_eq!(select(workloads, &["t[n=4096,type=f16]".to_owned()]).unwrap().len(), 1);
}

#[test]
fn a_given_threshold_holds_for_a_single_run_too() {
    let policy = resolved(&format!("{WORKLOAD}threshold = \"2,5 %\"\n"), &Choices::default()).unwrap().remove(0).policy;
    assert_eq!((policy.threshold, policy.single_run_threshold), (0.025, 0.025));
}

#[test]
fn the_stall_threshold_may_go_by_its_old_name() {
    for (defaults, own) in [("stretch", "stall_threshold"), ("stall_threshold", "stretch")] {
        let text = format!("[defaults]\n{defaults} = \"1ms\"\n{WORKLOAD}{own} = \"5ms\"\n");
        assert_eq!(resolved(&text, &Choices::default()).unwrap()[0].reduce_options.stall_threshold_ns, 5e6);
    }
    let message = error(&format!("{WORKLOAD}stall_threshold = \"1ms\"\nstretch = \"5ms\"\n"));
    assert!(message.starts_with("perfgate.toml, line ") && message.contains("remove `stretch`"), "{message}");
}

#[test]
fn mistakes_give_their_line_and_the_fix() {
    for (addition, line, expected) in [
        ("treshold = \"2%\"", 4, "unknown key `treshold`; did you mean `threshold`?"),
        ("Runs = 3", 4, "did you mean `runs`?"),
        ("[workload.ncu]\nsection = \"x\"", 5, "did you mean `sections`?"),
        ("[[workload.rule]]\nmaximum = 3", 5, "`max`"),
        ("[workload.profile.ci]\nbackedn = \"ncu\"", 5, "did you mean `backend`?"),
        ("[default]\nruns = 3", 4, "did you mean `defaults`?"),
        ("backend = \"nsight\"", 4, "use one of `cuda`, `ncu`, `command`"),
        ("threshold = 0.5", 4, "with its sign"),
        ("threshold = nan", 4, "not a percentage"),
        ("threshold = \"-2%\"", 4, "not a percentage"),
        ("threshold = “2%”", 4, "curly quotes"),
        ("timeout = 600", 4, "with its unit"),
        ("runs = 0", 4, "1 or more"),
        ("min_share = \"100%\"", 4, "under \"100%\""),
        ("skip = 3", 4, "`launch_skip`"),
        ("build = \"make -j 2\"", 4, "[\"make\", \"-j\", \"2\"]"),
        ("kernels = [\"regex:(\"]", 4, "not a valid regular expression"),
        ("kernels = [\"regex:\\d\"]", 4, "single quotes"),
        ("matrix = { n = [1, 2] }", 4, "put `{n}` in the command"),
        ("matrix = { n = [] }", 4, "no values"),
        ("[workload.rule]\nmax = 1", 4, "`[[workload.rule]]`"),
        ("[[workload.rule]]\nmax = \"5%\"", 4, "use `threshold`"),
        ("[[workload.rule]]\nmax = nan", 5, "not a limit"),
        ("[[workload.rule]]\nmin = 2\nmax = 1", 4, "`min` is above its `max`"),
        ("[[workload.group]]\nname = \"g\"", 4, "needs the key `kernels`"),
        ("[[workload]]\nname = \"w\"\ncommand = [\"x\"]", 4, "two workloads named `w`"),
        ("[[workload]]\nname = \"v\"", 4, "needs a `command`"),
        ("[[workload]]\ncommand = [\"x\"]", 4, "needs a `name`"),
        ("[defaults]\nname = \"x\"", 5, "belongs directly under"),
        ("ncu = { clock_control = \"reset\" }", 1, "use one of `none`"),
    ] {
        let message = error(&format!("{WORKLOAD}{addition}\n"));
        assert!(
            message.starts_with(&format!("perfgate.toml, line {line}: ")) && message.contains(expected),
            "{addition}: {message}"
        );
    }
    assert!(error(&format!("runs = 3\n{WORKLOAD}")).contains("put it under `[defaults]`"));
    assert!(error("").contains("lists no workload"));
    let unknown = resolved(WORKLOAD, &Choices { profile: Some("ci".to_owned()), ..Choices::default() });
    assert!(unknown.unwrap_err().to_string().contains("no `[profile.ci]`"));
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn any_value_gives_a_workload_or_a_placed_error(
        key in "runs|threshold|timeout|command|matrix|kernels|env|rule|skip|devices|profile",
        value in "([\\[\\]{}\",=%.a-c0-9 -]|é|nan|regex:){0,12}",
    ) {
        match resolved(&format!("[[workload]]\nname = \"w\"\n{key} = {value}\n[defaults]\ncommand = [\"x\"]\n"), &Choices::default()) {
            Ok(workloads) => prop_assert!(workloads[0].schedule.runs > 0 && workloads[0].policy.threshold >= 0.0),
            Err(error) => prop_assert!(error.to_string().starts_with("perfgate.toml, line "), "{error}"),
        }
    }
}
