//! AMD's kernel traces, from rocprofv3 and from the older rocprof.

use std::collections::BTreeSet;
use std::io::BufRead;

use anyhow::{Context, Result, bail};

use super::duration::checked_duration;
use super::header::Header;
use super::number::Numbers;
use super::options::ReadOptions;
use super::rows;
use super::table::{Table, first_table};
use crate::kernel::Kind;
use crate::model::run::{Launch, LaunchConfig, Run};

pub fn recognises(header: &Header) -> bool {
    let has = |keys: &[&str]| keys.iter().all(|key| header.column(key).is_some());
    // A table of counters repeats a dispatch for each.
    (has(&["kernel_name", "start_timestamp", "end_timestamp"]) && !has(&["counter_name"]))
        || has(&["kernelname", "grd"])
}

/// Removes the ending that names the kernel's descriptor.
pub fn symbol(name: &str) -> &str {
    name.strip_suffix(" [clone .kd]").or(name.strip_suffix(".kd")).unwrap_or(name)
}

/// The statistics of HIP's and HSA's calls have the same columns as those of kernels.
pub fn is_host_call(name: &str) -> bool {
    let is_hips =
        name.trim_start_matches('_').strip_prefix("hip").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    (is_hips || name.starts_with("hsa_")) && !name.contains(['(', '<', '.'])
}

pub fn read(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let header = &table.header;
    let name = header.any(&["kernel_name", "kernelname"]).context("there is no kernel name")?;
    let Some((start, end)) = header.any(&["start_timestamp", "beginns"]).zip(header.any(&["end_timestamp", "endns"]))
    else {
        bail!("it holds counters but no times; run rocprof with `--timestamp on`, or rocprofv3 with `--kernel-trace`");
    };
    let sizes = |stem: &str, old: &str| {
        let [x, y, z] = ["x", "y", "z"].map(|axis| header.column(&format!("{stem}_size_{axis}")));
        [x.or(header.column(old)), y, z]
    };
    let (threads, block, duration) = (sizes("grid", "grd"), sizes("workgroup", "wgr"), header.column("durationns"));
    let (registers, shared) = (
        header.any(&["vgpr_count", "arch_vgpr", "vgpr"]),
        header.any(&["lds_block_size", "group_segment_size", "lds"]),
    );
    let contexts = [header.any(&["agent_id", "gpu_id"]), header.any(&["pid", "guid"])];
    rows::each(table, numbers, options, "rocprof", |row, run| {
        let full_name = row.name(name)?;
        let times = row.timestamp((start, 1.0)).zip(row.timestamp((end, 1.0)));
        let duration_ns = match (duration, times) {
            (Some(column), Some((start, end))) if is_cut(row.table.cell(column), end.saturating_sub(start)) => {
                bail!("`DurationNs` lacks digits that the timestamps give, so the file was cut short")
            }
            (Some(column), _) => row.duration((column, 1.0), &full_name)?,
            (None, Some((start, end))) => checked_duration(
                end.checked_sub(start).map(|ns| ns as f64),
                1.0,
                &format!("{start} to {end}"),
                &full_name,
            )?,
            (None, None) => bail!(
                "`{}` and `{}` are not both whole timestamps. A spreadsheet rounds them; use the file that the \
                 profiler wrote",
                row.table.cell(start),
                row.table.cell(end)
            ),
        };
        // AMD's grids count threads.
        let (threads, block) = (row.triple(threads), row.triple(block));
        let grid =
            threads.zip(block).map(|(threads, block)| [0, 1, 2].map(|axis| threads[axis].div_ceil(block[axis].max(1))));
        let config = LaunchConfig {
            grid,
            block,
            registers: row.count(registers),
            static_shared_bytes: row.count(shared),
            ..LaunchConfig::default()
        };
        let launch = Launch {
            duration_ns,
            start_ns: times.map_or(0, |(start, _)| start),
            context: row.context(&contexts),
            ..Launch::default()
        };
        let index = run.trace_index(symbol(&full_name), Kind::Kernel);
        run.push(index, config, launch);
        Ok(())
    })
}

fn is_cut(text: &str, whole: u64) -> bool {
    whole.to_string().strip_prefix(text).is_some_and(|rest| !rest.is_empty())
}

/// The models of the GPUs in an `agent_info.csv`.
pub fn gpu_models(agents: Box<dyn BufRead>) -> Option<BTreeSet<String>> {
    let mut table = first_table(agents, |header| header.column("agent_type").is_some()).ok()?;
    let [kind, product, name] = ["agent_type", "product_name", "name"].map(|key| table.header.column(key));
    let mut models = BTreeSet::new();
    while table.advance().ok()? {
        let model = [product, name].into_iter().map(|column| table.cell(column)).find(|model| !model.is_empty());
        if table.cell(kind) == "GPU" {
            models.extend(model.map(str::to_owned));
        }
    }
    Some(models)
}
