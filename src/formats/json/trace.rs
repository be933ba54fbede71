//! Chrome traces, event by event, since they can be gigabytes: PyTorch's kernels, and the instructions of Ascend's simulator.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::device::Device;
use crate::formats::ascend::simulator::{self, Intervals};
use crate::formats::duration::checked_duration;
use crate::kernel::Kind;
use crate::model::run::{self, Launch, LaunchConfig, Run};

/// Tools disagree on which of these are numbers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: Value,
    cat: Value,
    name: Value,
    pid: Value,
    tid: Value,
    ts: Value,
    dur: Value,
    args: Value,
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub struct Events {
    run: Run,
    devices: BTreeSet<u64>,
    instructions: Intervals,
    /// The names of the processes and threads that events give only by number.
    names: std::collections::HashMap<(String, Option<String>), String>,
}

impl Events {
    fn add(&mut self, event: Event) -> Result<()> {
        let (name, args) = (text(&event.name), &event.args);
        if event.ph == "M" && ["process_name", "thread_name"].contains(&name.as_str()) {
            self.names
                .insert((text(&event.pid), (name == "thread_name").then(|| text(&event.tid))), text(&args["name"]));
        }
        let kind = match event.cat.as_str().unwrap_or_default().to_lowercase().as_str() {
            _ if event.ph != "X" => return Ok(()),
            "kernel" => Some(Kind::Kernel),
            "gpu_memcpy" | "gpu_memset" | "memcpy" | "memset" => Some(Kind::Transfer),
            _ if args.get("pc_addr").is_some() => None,
            _ => return Ok(()),
        };
        // Both are microseconds, whatever `displayTimeUnit` says.
        let (start_ns, duration_ns) = (
            number(&event.ts).unwrap_or(0.0) * 1e3,
            checked_duration(number(&event.dur), 1e3, &text(&event.dur), &name)?,
        );
        let Some(kind) = kind else {
            let pipe = self.instructions.entry(text(&event.pid)).or_default().entry(text(&event.tid)).or_default();
            pipe.push((start_ns, start_ns + duration_ns));
            return Ok(());
        };
        let count = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let size = |key: &str| Some([count(&args[key][0])?, count(&args[key][1])?, count(&args[key][2])?]);
        let config = LaunchConfig {
            grid: size("grid"),
            block: size("block"),
            registers: count(&args["registers per thread"]),
            // The trace has only the sum of static and dynamic.
            static_shared_bytes: count(&args["shared memory"]),
            dynamic_shared_bytes: count(&args["shared memory"]).map(|_| 0),
            inputs: None,
        };
        let device = args["device"].as_u64().unwrap_or(0);
        self.devices.insert(device);
        let index = self.run.trace_index(&name, kind);
        self.run.push(
            index,
            config,
            Launch { duration_ns, start_ns: start_ns as u64, context: device as u32, ..Launch::default() },
        );
        Ok(())
    }

    pub(super) fn into_run(mut self, devices: &[Device]) -> Result<Run> {
        if !self.instructions.is_empty() {
            let named = |core: &String, pipe: Option<&String>| {
                self.names.get(&(core.clone(), pipe.cloned())).unwrap_or(pipe.unwrap_or(core)).clone()
            };
            let cores = self.instructions.into_iter().map(|(core, pipes)| {
                (
                    named(&core, None),
                    pipes.into_iter().map(|(pipe, intervals)| (named(&core, Some(&pipe)), intervals)).collect(),
                )
            });
            return Ok(simulator::of_trace(cores.collect()));
        }
        if self.run.traces.iter().all(|trace| trace.kind != Kind::Kernel) {
            bail!(
                "the trace has no kernel; profile with `ProfilerActivity.CUDA`, or for torch_npu give its \
                 kernel_details.csv"
            );
        }
        let used = devices.iter().filter(|device| self.devices.contains(&device.id));
        self.run
            .devices
            .extend(used.map(|device| run::Device { model: Some(device.name.clone()), ..Default::default() }));
        self.run.sort_by_start();
        Ok(self.run)
    }
}

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let run = Run::new("pytorch");
        deserializer.deserialize_seq(Self {
            run,
            devices: BTreeSet::new(),
            instructions: Intervals::new(),
            names: Default::default(),
        })
    }
}

impl<'de> Visitor<'de> for Events {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut events: A) -> Result<Self, A::Error> {
        while let Some(event) = events.next_element()? {
            self.add(event).map_err(A::Error::custom)?;
        }
        Ok(self)
    }
}
