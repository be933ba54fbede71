//! Whole-network profiles, a row a launch: msprof's op_summary and torch_npu's kernel_details.

use anyhow::{Context, Result};

use super::counters::{Counters, Wanted};
use crate::formats::header::Header;
use crate::formats::number::Numbers;
use crate::formats::options::ReadOptions;
use crate::formats::rows;
use crate::formats::table::Table;
use crate::kernel::Kind;
use crate::metric::VECTOR_ONLY;
use crate::model::run::{Launch, LaunchConfig, Run};

fn essentials(header: &Header) -> Option<(usize, (usize, f64))> {
    let of_msprof =
        header.any(&["task_type", "task_id"]).and(header.column("op_name").zip(header.time(&["task_duration"])));
    of_msprof.or(header.column("accelerator_core").and(header.column("name").zip(header.time(&["duration"]))))
}

pub fn recognises(header: &Header) -> bool {
    essentials(header).is_some()
}

pub fn read(table: &mut Table, numbers: &mut Numbers, options: &ReadOptions) -> Result<Vec<Run>> {
    let header = &table.header;
    let (name, duration) = essentials(header).context("not a table of operators")?;
    let (start, wait) =
        (header.time(&["task_start_time", "start_time"]), header.time(&["task_wait_time", "wait_time"]));
    let [engine, blocks, device, shapes] =
        [&["task_type", "accelerator_core"][..], &["block_dim", "block_num"], &["device_id"], &["input_shapes"]]
            .map(|keys| header.any(keys));
    let wanted = Wanted::of(header, options, true);
    rows::each(table, numbers, options, "msprof", |row, run| {
        let (symbol, engine) = (row.name(name)?, row.table.cell(engine).to_uppercase());
        // A start that ends in a tab is text to a spreadsheet, and keeps its point where the numbers lose theirs.
        let numeric_start = start.filter(|(column, _)| !row.table.raw(*column).ends_with('\t'));
        [wait, numeric_start].into_iter().for_each(|time| row.observe(time.map(|(column, _)| column)));
        let launch = Launch {
            duration_ns: row.duration(duration, &symbol)?,
            start_ns: start.and_then(|start| row.timestamp(start)).unwrap_or(0),
            context: row.context(&[device]),
            ..Launch::default()
        };
        run.device_numbers.extend(row.count(device));
        // One name covers many problem sizes, often with the same number of blocks.
        let inputs = Some(row.table.cell(shapes).trim_matches('"').to_owned())
            .filter(|shapes| !["", "N/A"].contains(&shapes.as_str()));
        let grid = row.triple([blocks, None, None]).filter(|grid| grid[0] > 0);
        let config = LaunchConfig { grid, inputs: inputs.map(|inputs| run.label(inputs)), ..LaunchConfig::default() };
        // Communication waits for the other devices, so it is kept out of the total.
        let is_communication = ["HCCL", "COMMUNICATION"].contains(&engine.as_str());
        let index = run.trace_index(&symbol, if is_communication { Kind::Transfer } else { Kind::Kernel });
        let mut counters = Counters::default();
        counters.take(row, &wanted);
        let trace = run.push(index, config, launch);
        counters.finish(trace);
        if engine.starts_with("AI_") || engine.starts_with("MIX_") {
            trace.set_metric(VECTOR_ONLY, f64::from(["AI_VECTOR_CORE", "MIX_AIV"].contains(&engine.as_str())));
        }
        Ok(())
    })
}
