//! The kernel checklist. An item whose counters are missing is not measured.

use serde::Deserialize;

use super::types::{ChecklistItem, Status};
use super::view::View;
use crate::metric::*;
use crate::words::number;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub hot_share: f64,
    pub max_kernels: usize,
    warp_size: f64,
    small_last_wave: f64,
    occupancy: f64,
    pub busy_schedulers: f64,
    global_excess: f64,
    shared_excess: f64,
    fused: f64,
    memory_tuned: f64,
    compute_tuned: f64,
    pub memory_room: f64,
    pub compute_room: f64,
    pub npu: NpuLimits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NpuLimits {
    pub busy_pipe: f64,
    pub imbalance: f64,
    pub overhead: f64,
    pub over_theory: f64,
    pub under_theory: f64,
    pub l2_hits: f64,
    pub conflicts: f64,
}

impl Limits {
    pub fn built_in() -> Option<Self> {
        toml::from_str(include_str!("../../config/checklist.toml")).ok()
    }
}

/// Whether an item is met, and the evidence.
pub type Answer = Option<(bool, String)>;

pub fn review(kernel: View, build: &[String], limits: &Limits) -> Vec<ChecklistItem> {
    let no_counter = "its counters were not collected";
    items([
        ("Block size", block_size(kernel, limits), "the block size is not known"),
        ("The grid fills the device", grid(kernel, limits), no_counter),
        ("Occupancy", occupancy(kernel, limits), no_counter),
        (
            "Global access is coalesced",
            excess(kernel, [GLOBAL_SECTORS, IDEAL_GLOBAL_SECTORS], "global sectors", limits.global_excess),
            no_counter,
        ),
        (
            "No bank conflicts",
            excess(
                kernel,
                [SHARED_WAVEFRONTS, IDEAL_SHARED_WAVEFRONTS],
                "shared-memory wavefronts",
                limits.shared_excess,
            ),
            no_counter,
        ),
        (
            "No local memory",
            kernel.local_sectors().map(|sectors| (sectors == 0.0, format!("{} local sectors", number(sectors)))),
            no_counter,
        ),
        ("Fused multiply-add is used", fused(kernel, limits), no_counter),
        ("Throughput", throughput(kernel, limits), no_counter),
        ("An optimised build", optimised(build), "the compiler's flags are not in `build`"),
    ])
}

/// Each is an item, its answer, and what to say where there is none.
pub fn items<const N: usize>(answers: [(&str, Answer, &str); N]) -> Vec<ChecklistItem> {
    answers
        .map(|(item, answer, unknown)| {
            let (status, evidence) = answer.map_or((Status::NotMeasured, unknown.to_owned()), |(met, evidence)| {
                (if met { Status::Met } else { Status::NotMet }, evidence)
            });
            ChecklistItem { item: item.to_owned(), status, evidence, blocking: false }
        })
        .into()
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn block_size(kernel: View, limits: &Limits) -> Answer {
    let threads = kernel.get(BLOCK_THREADS)?;
    let whole = threads % limits.warp_size == 0.0;
    Some((whole, format!("{threads} threads, {}a multiple of {}", if whole { "" } else { "not " }, limits.warp_size)))
}

fn grid(kernel: View, limits: &Limits) -> Answer {
    let waves = kernel.get(WAVES)?;
    // With many waves the last one hardly counts.
    let tail = if (1.0..4.0).contains(&waves) && waves.fract() > 0.0 && waves.fract() <= limits.small_last_wave {
        "; the last is small"
    } else {
        ""
    };
    Some((waves >= 1.0, format!("{} waves{tail}", number(waves))))
}

fn occupancy(kernel: View, limits: &Limits) -> Answer {
    let achieved = kernel.get(OCCUPANCY)?;
    let capped = kernel.get(THEORETICAL_OCCUPANCY).filter(|share| *share < 1.0).zip(kernel.occupancy_limiter());
    let limiter =
        capped.map(|(share, limiter)| format!(", at most {} through {limiter}", percent(share))).unwrap_or_default();
    let busy = throughput(kernel, limits).is_some_and(|(tuned, _)| tuned)
        || kernel.get(ISSUE).is_some_and(|share| share >= limits.busy_schedulers);
    let low = achieved <= limits.occupancy;
    Some((
        !low || busy,
        format!(
            "{}{limiter}{}",
            percent(achieved),
            if low && busy { ", but the device is busy all the same" } else { "" }
        ),
    ))
}

fn excess(kernel: View, [actual, ideal]: [&str; 2], what: &str, limit: f64) -> Answer {
    if kernel.get(actual)? == 0.0 {
        return Some((true, format!("no {what}")));
    }
    let ratio = kernel.ratio(actual, ideal)?;
    Some((ratio <= limit, format!("{what}: {ratio:.2} times those needed")))
}

fn fused(kernel: View, limits: &Limits) -> Answer {
    if kernel.flops()? == 0.0 {
        return Some((true, "no scalar floating-point arithmetic".to_owned()));
    }
    let share = kernel.get(FUSED)?;
    Some((share >= limits.fused, format!("{} of floating-point instructions", percent(share))))
}

fn throughput(kernel: View, limits: &Limits) -> Answer {
    let (memory, compute) = (kernel.get(MEMORY_THROUGHPUT)?, kernel.get(COMPUTE_THROUGHPUT)?);
    let room = if memory < limits.memory_room && compute < limits.compute_room { "; there is room" } else { "" };
    Some((
        memory > limits.memory_tuned || compute > limits.compute_tuned,
        format!("memory {} and compute {} of peak{room}", percent(memory), percent(compute)),
    ))
}

/// No counter tells, so only a `build` that shows the compiler's flags can.
pub fn optimised(build: &[String]) -> Answer {
    let words = || build.iter().flat_map(|word| word.split([' ', '=', ',']));
    let is_cmake = words().any(|word| word.ends_with("cmake"));
    if !is_cmake && let Some(flag) = words().find(|word| ["-G", "--device-debug", "-O0"].contains(word)) {
        return Some((false, format!("`build` has `{flag}`")));
    }
    let program = build.first()?;
    let is_compiler = ["nvcc", "mcc"].iter().any(|compiler| program.ends_with(compiler));
    if is_compiler { Some((true, "`build` has neither `-G` nor `-O0`".to_owned())) } else { None }
}
