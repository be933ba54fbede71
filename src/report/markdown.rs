//! `summary.md`: the verdict and what needs attention on top, the rest folded away.

use super::lines::{self, Line};
use super::text::{code, code_block, prose};
use crate::model::report::{Outcome, Report, Status, Verdict, WorkloadReport};
use crate::model::run::Kind;
use crate::model::words;

pub fn render(report: &Report) -> String {
    let mark = match report.verdict {
        Outcome::Pass => "✅",
        Outcome::Inconclusive => "⚠️",
        Outcome::Regression | Outcome::Error => "❌",
    };
    let mut page = format!("## {mark} {}\n\n", prose(&report.headline));
    let several = report.workloads.len() > 1;
    let (mut notable, quiet): (Vec<_>, Vec<_>) =
        report.workloads.iter().flat_map(lines::of).partition(Line::is_notable);
    notable.sort_by(|a, b| {
        (a.row.verdict, a.row.kind == Kind::Total)
            .cmp(&(b.row.verdict, b.row.kind == Kind::Total))
            .then(weight(b).total_cmp(&weight(a)))
    });
    page += &table(&notable, several);
    page.extend(report.workloads.iter().map(problems));
    page += &remarks(report);
    for step in &report.next_steps {
        page += &format!("{}:\n\n{}\n", step.purpose, code_block(&step.command));
    }
    page += &checklist(report);
    let (unchanged, others): (Vec<_>, Vec<_>) =
        quiet.into_iter().partition(|line| line.row.gated && line.row.verdict == Verdict::Unchanged);
    for (lines, title) in
        [(unchanged, "Unchanged"), (others, "For information")].into_iter().filter(|(lines, _)| !lines.is_empty())
    {
        page += &folded(&format!("{title} ({})", lines.len()), &table(&lines, several));
    }
    page + &folded("Environment", &environment(report))
}

/// The time that a change adds or saves, as a share of the workload's.
fn weight(line: &Line) -> f64 {
    let change = line.finding.change.unwrap_or(0.0);
    (line.row.share.unwrap_or(0.0) * change / (1.0 + change)).abs()
}

fn table(lines: &[Line], with_workload: bool) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let with_reason = lines.iter().any(|line| !line.reason().is_empty());
    let row = |cells: [&str; 9]| {
        let shown = cells
            .into_iter()
            .enumerate()
            .filter(|(column, _)| (*column != 1 || with_workload) && (*column != 8 || with_reason));
        format!("| {} |\n", shown.map(|(_, cell)| cell).collect::<Vec<_>>().join(" | "))
    };
    let mut table =
        row(["Verdict", "Workload", "Kernel", "Base", "Head", "Change", "Interval", "Share of time", "Note"]);
    table += &row(["---", "---", "---", "--:", "--:", "--:", "--:", "--:", "---"]);
    for line in lines {
        let strong = |text: &str| {
            if line.row.gated && line.row.verdict == Verdict::Regressed {
                format!("**{text}**")
            } else {
                text.to_owned()
            }
        };
        let name = if line.row.kind == Kind::Total { "total".to_owned() } else { code(&line.row.name) };
        let name = line.qualifier().map_or(name.clone(), |qualifier| format!("{name} ({})", prose(&qualifier)));
        let (verdict, workload) = (strong(line.finding.verdict.word()), code(&line.workload.name));
        table += &row([
            &verdict,
            &workload,
            &name,
            &line.base(),
            &line.head(),
            &strong(&line.change()),
            &line.interval(),
            &prose(&line.share()),
            &prose(line.reason()),
        ]);
    }
    table + "\n"
}

fn problems(workload: &WorkloadReport) -> String {
    let mut text = String::new();
    for problem in &workload.problems {
        text += &format!(
            "Workload {}, **{}**: {}\n\n",
            code(&workload.name),
            problem.kind.title(),
            prose(&problem.message)
        );
        if let Some(log) = &problem.log {
            text += &format!("The end of {}:\n\n{}\n", code(&log.path), code_block(&log.tail));
        }
    }
    text
}

fn remarks(report: &Report) -> String {
    let mut text = String::new();
    for workload in &report.workloads {
        let skipped = workload.skipped.iter().map(|reason| ("Not measured here", reason));
        let warnings = workload.warnings.iter().map(|warning| ("⚠️ Warning", warning));
        for (label, remark) in skipped.chain(warnings).chain(workload.notes.iter().map(|note| ("Note", note))) {
            text += &format!("- {label}, {}: {}\n", code(&workload.name), prose(remark));
        }
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn checklist(report: &Report) -> String {
    let mut text = "### Review checklist\n\n| Item | Status | Evidence |\n| --- | --- | --- |\n".to_owned();
    for item in &report.checklist {
        let mark = match item.status {
            Status::Met => "✅",
            Status::NotMet if item.blocking => "❌",
            Status::NotMet => "⚠️",
            Status::NotMeasured => "➖",
        };
        text += &format!("| {} | {mark} {} | {} |\n", item.item, item.status.word(), prose(&item.evidence));
    }
    text + "\n"
}

fn environment(report: &Report) -> String {
    let mut text = String::new();
    for (workload, head) in report.workloads.iter().filter_map(|workload| Some((workload, workload.head.as_ref()?))) {
        text += &format!("- Workload {}: {}\n", code(&workload.name), prose(&head.target.to_string()));
        let facts = [
            workload.base.as_ref().map(|base| format!("base: {}", lines::origin(base))),
            Some(format!("head: {}", lines::origin(head))),
            lines::timeline(workload),
            workload.confidence.map(|level| {
                format!(
                    "each interval is at {}, which allows for their number",
                    words::percent((level * 1e4).floor() / 1e4)
                )
            }),
        ];
        text.extend(facts.into_iter().flatten().map(|fact| format!("  - {}\n", prose(&fact))));
    }
    text + &format!("- perfgate {}\n\n", report.perfgate_version)
}

fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}</details>\n\n")
}
