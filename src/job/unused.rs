//! Settings that a workload's backend passes over. They are no mistake, since `[defaults]` may set them for others.

use crate::manifest::{BackendKind, Workload};
use crate::model::words;

pub fn note(workload: &Workload) -> Option<String> {
    use BackendKind::{Command, Cuda, Msprof, MsprofSim, Mstuner, Sim};
    let msprof = &workload.msprof;
    let has_flags_for_ptx =
        workload.program.simulation.as_ref().is_some_and(|own| !own.is_cuda() && !own.flags.is_empty());
    let settings: [(_, _, &[BackendKind]); 7] = [
        ("profiler_args", !workload.profiler_args.is_empty(), &[Cuda, Command]),
        ("msprof.metrics", !msprof.metrics.is_empty(), &[Msprof, Mstuner, MsprofSim]),
        ("msprof.warm_up", msprof.warm_up.is_some(), &[Msprof, Mstuner, MsprofSim]),
        ("msprof.replay_mode", msprof.replay_mode != "kernel", &[Msprof, Mstuner, MsprofSim]),
        ("msprof.launch_skip", msprof.launch_skip.is_some(), &[Msprof, Mstuner, MsprofSim]),
        ("msprof.launch_count", msprof.launch_count.is_some(), &[Msprof, Mstuner]),
        ("sim.flags", has_flags_for_ptx, &[Sim]),
    ];
    let unused =
        settings.into_iter().filter(|(_, is_set, ignored_by)| *is_set && ignored_by.contains(&workload.backend));
    let keys: Vec<_> = unused.map(|(key, ..)| key).collect();
    let case = if workload.backend == Sim { " for a PTX source" } else { "" };
    (!keys.is_empty()).then(|| {
        format!("the `{}` backend does not use {}{case}", workload.backend.name(), words::list(keys, usize::MAX))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{self, Choices};

    #[test]
    fn only_what_the_backend_passes_over_is_named() {
        let msprof = "msprof = { warm_up = 30, launch_count = 4 }";
        for (backend, settings, expected) in [
            ("msprof", msprof, Some("the `msprof` backend does not use `msprof.warm_up`, `msprof.launch_count`")),
            ("msprof", "", None),
            ("msprof-op", msprof, None),
            ("cuda", msprof, None),
            ("cuda", "profiler_args = ['-x']", Some("the `cuda` backend does not use `profiler_args`")),
            ("ncu", "profiler_args = ['-x']", None),
        ] {
            let text = format!("[[workload]]\nname = 'w'\ncommand = ['w']\nbackend = '{backend}'\n{settings}");
            let workloads = manifest::parse("test", &text, ".".as_ref(), &Choices::default()).unwrap();
            assert_eq!(note(&workloads[0]).as_deref(), expected);
        }
    }
}
