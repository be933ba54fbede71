//! What `inspect` and `init` show of a capture.

use super::columns;
use super::text::{for_log, one_line};
use crate::model::inspection::Inspection;
use crate::model::run::Kind;
use crate::model::words;

pub fn table(inspection: &Inspection) -> String {
    let mut rows = vec![columns::titles(&["share", "launches", "mean", "kernel", "launch"])];
    for kernel in inspection.kernels.iter().chain(&inspection.others) {
        let share = if kernel.kind == Kind::Kernel { format!("{:.1}%", kernel.share * 100.0) } else { "-".to_owned() };
        rows.push(vec![
            share,
            kernel.launches.to_string(),
            words::duration(kernel.mean_duration_ns),
            one_line(&kernel.name),
            kernel.launch.clone(),
        ]);
    }
    columns::aligned(&rows, &[0, 1, 2])
}

pub fn render(inspection: &Inspection) -> String {
    let title = format!(
        "Target {}: {}, {}",
        inspection.targets.join(", "),
        words::count(inspection.runs, "run"),
        words::count(inspection.kernels.len(), "kernel")
    );
    for_log(&title) + &table(inspection)
}
