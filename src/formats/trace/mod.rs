//! The files that perfgate's CUPTI tracer writes. A trace that may lack a launch is refused.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::BufRead;

use anyhow::{Context, Result, bail};
pub use perfgate_tracer::layout::EXTENSION;
use perfgate_tracer::layout::{self, Counter};

use crate::kernel::Kind;
use crate::model::run::{Device, Launch, LaunchConfig, Run};
use crate::words;

/// Joins the traces of a run's processes.
pub struct Reader {
    run: Run,
    processes: usize,
    contexts: u32,
}

impl Default for Reader {
    fn default() -> Self {
        Self { run: Run::new("cuda"), processes: 0, contexts: 0 }
    }
}

#[derive(Default)]
struct Process {
    names: HashMap<u64, String>,
    traces: HashMap<u64, usize>,
    devices: BTreeMap<u64, Device>,
    contexts: BTreeMap<u64, u32>,
    /// The correlation id of each kernel record.
    kernels: Vec<u32>,
    /// The executable graph and the correlation id of each graph launch.
    graph_launches: Vec<(u64, u32)>,
    unfinished: usize,
    ended: bool,
}

impl Process {
    /// Counts the kernel records that came from graphs, and the graph launches that gave no record although their graph
    /// has kernels.
    fn graph_records(&self) -> (usize, usize) {
        let mut records: HashMap<u32, usize> =
            self.graph_launches.iter().map(|(_, correlation)| (*correlation, 0)).collect();
        for correlation in &self.kernels {
            records.entry(*correlation).and_modify(|count| *count += 1);
        }
        let (recorded, silent): (Vec<&(u64, u32)>, Vec<_>) =
            self.graph_launches.iter().partition(|(_, correlation)| records[correlation] > 0);
        let with_kernels: HashSet<_> = recorded.into_iter().map(|(graph, _)| graph).collect();
        (records.values().sum(), silent.into_iter().filter(|(graph, _)| with_kernels.contains(graph)).count())
    }
}

impl Reader {
    pub fn add(&mut self, source: &mut dyn BufRead) -> Result<()> {
        let mut header = [0; layout::HEADER_BYTES];
        if source.read_exact(&mut header).is_err() || !header.starts_with(layout::MAGIC) {
            bail!("this is not a whole trace of this perfgate's; the disk may be full");
        }
        let counter = |counter: Counter| {
            header[layout::MAGIC.len()..]
                .as_chunks()
                .0
                .get(counter as usize)
                .map_or(0, |bytes| u64::from_ne_bytes(*bytes))
        };
        let mut process = Process::default();
        let mut line = Vec::new();
        let mut whole = true;
        for number in 1.. {
            line.clear();
            if source.read_until(b'\n', &mut line)? == 0 {
                break;
            }
            whole = line.pop() == Some(b'\n');
            if whole {
                self.record(&String::from_utf8_lossy(&line), &mut process)?
                    .with_context(|| format!("record {number} is damaged"))?;
            }
        }
        let (in_graphs, lost_replays) = process.graph_records();
        let (launched, recorded) = (counter(Counter::Launches), process.kernels.len().saturating_sub(in_graphs) as u64);
        if counter(Counter::Lost) > 0 {
            bail!(
                "{} lost; the disk may be full, or the process short of memory",
                were(counter(Counter::Lost), "record")
            );
        }
        if process.unfinished > 0 {
            bail!(
                "{} still running when the process exited; synchronise the device before it ends",
                were(process.unfinished as u64, "launch")
            );
        }
        // A graph's kernels are not counted at launch, so only a normal exit shows that all of them were recorded.
        let has_graphs = counter(Counter::GraphLaunches) > 0;
        if !whole || (!process.ended && (recorded < launched || has_graphs)) {
            bail!(
                "the trace is cut short: a process left through `_exit`, `exec` or a signal, as Python's forked \
                 workers do. Let it exit normally (in Python, use the `spawn` start method){}",
                if has_graphs { "" } else { ", or have it synchronise and then idle for half a second first" }
            );
        }
        if recorded < launched {
            bail!(
                "only {recorded} of {launched} launches were recorded: another CUPTI client took the records. Turn \
                 other profilers off"
            );
        }
        if lost_replays > 0 {
            bail!(
                "{} not recorded: another CUPTI client took the records. Turn other profilers off",
                were(lost_replays as u64, "graph launch")
            );
        }
        if counter(Counter::Contexts) > 0 {
            self.processes += 1;
        }
        for ordinal in process.contexts.keys() {
            let device =
                process.devices.get(ordinal).with_context(|| format!("the driver did not name device {ordinal}"))?;
            self.run.devices.insert(device.clone());
        }
        Ok(())
    }

    /// Returns `None` if the line is damaged.
    fn record(&mut self, line: &str, process: &mut Process) -> Result<Option<()>> {
        let (tag, rest) = line.split_once('\t').unwrap_or((line, ""));
        Ok(match tag {
            layout::ERROR => bail!("{rest}"),
            layout::KERNEL => self.launch(Kind::Kernel, rest, process),
            layout::TRANSFER => self.launch(Kind::Transfer, rest, process),
            layout::END => {
                process.ended = true;
                Some(())
            }
            _ => self.fact(tag, rest, process),
        })
    }

    fn fact(&mut self, tag: &str, fields: &str, process: &mut Process) -> Option<()> {
        let (key, value) = fields.split_once('\t')?;
        match tag {
            layout::NAME => drop(process.names.insert(key.parse().ok()?, value.to_owned())),
            layout::TOOL => drop(self.run.tools.insert(key.to_owned(), value.to_owned())),
            layout::GRAPH => process.graph_launches.push((key.parse().ok()?, value.parse().ok()?)),
            layout::DEVICE => {
                let (uuid, model) = value.split_once('\t')?;
                process.devices.insert(
                    key.parse().ok()?,
                    Device { model: Some(model.to_owned()), uuid: Some(uuid.to_owned()), pci: None },
                );
            }
            _ => return None,
        }
        Some(())
    }

    fn launch(&mut self, kind: Kind, fields: &str, process: &mut Process) -> Option<()> {
        let mut fields = fields.split('\t').map(|field| field.parse::<u64>().ok());
        let mut next = || fields.next().flatten();
        let (name, device, start_ns, end_ns) = (next()?, next()?, next()?, next()?);
        let mut small = || u32::try_from(next()?).ok();
        let config = match kind {
            Kind::Kernel => LaunchConfig {
                inputs: None,
                grid: Some([small()?, small()?, small()?]),
                block: Some([small()?, small()?, small()?]),
                registers: Some(small()?),
                static_shared_bytes: Some(small()?),
                dynamic_shared_bytes: Some(small()?),
            },
            _ => LaunchConfig::default(),
        };
        if kind == Kind::Kernel {
            process.kernels.push(small()?);
        }
        if start_ns == 0 || end_ns < start_ns {
            if kind == Kind::Kernel {
                process.unfinished += 1;
            }
            return Some(());
        }
        let context = *process.contexts.entry(device).or_insert_with(|| {
            self.contexts += 1;
            self.contexts
        });
        let symbol = process.names.get(&name)?;
        let index = *process.traces.entry(name).or_insert_with(|| self.run.trace_index(symbol, kind));
        let trace = self.run.push(
            index,
            config,
            Launch { duration_ns: (end_ns - start_ns) as f64, start_ns, context, ..Launch::default() },
        );
        if kind == Kind::Transfer {
            trace.set_metric("bytes", next()? as f64);
        }
        Some(())
    }

    pub fn finish(mut self) -> Run {
        // CUPTI delivers records in no particular order.
        self.run.sort_by_start();
        self.run.processes = Some(self.processes);
        self.run
    }
}

fn were(count: u64, noun: &str) -> String {
    format!("{} {}", words::count(count as usize, noun), if count == 1 { "was" } else { "were" })
}
