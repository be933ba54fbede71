//! `trend`: adds a run to the history, has the history judged, and explains and writes what was found.

mod leads;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::leads::Leads;
use super::{output, publish};
use crate::github::Step;
use crate::kernel::{KernelName, Kind};
use crate::manifest::{self, Choices, Layer};
use crate::model::history::{Entry, History, Night};
use crate::model::measurement::{Measurement, rounded};
use crate::model::policy::Policy;
use crate::model::report::{Outcome, Row};
use crate::model::trend::TrendReport;
use crate::report::trend as pages;
use crate::store::{history, measurements, write_atomically};
use crate::trend::{self, Arrival};
use crate::{escape, formats, gate, input, metric, words};

const JSON: &str = "trend.json";
const DASHBOARD: &str = "index.html";

pub struct Trend<'a> {
    pub add: &'a [PathBuf],
    pub history: &'a Path,
    pub out: &'a Path,
    /// Absent where there is none.
    pub manifest: Option<&'a Path>,
    pub choices: Choices,
    /// What starts a printed `bisect` command, and its flags for this manifest.
    pub bisect: [Vec<String>; 2],
}

impl Trend<'_> {
    pub fn run(&self, step: Option<&Step>) -> Result<TrendReport> {
        [JSON, DASHBOARD, output::JUNIT, output::SUMMARY]
            .iter()
            .try_for_each(|name| output::remove(&self.out.join(name)))?;
        let (rules, workloads) = manifest::load_trend(self.manifest, &self.choices)?;
        let (_, usual) = manifest::without_manifest(&Layer::default())?;
        let (mut arrival, is_first) = (Arrival::default(), !self.history.exists());
        let added =
            self.add.iter().map(|run| self.store(run, &usual, &mut arrival)).collect::<Result<Vec<_>>>()?.concat();
        let mut history = self.read()?;
        if workloads.is_empty() && self.choices.profile.is_some() {
            arrival.notes.push("`--profile` is not used, since no manifest lists a workload".to_owned());
        }
        let keep = || {
            format!(
                "this starts a history: keep `{}` between nights, in git or a synced folder",
                self.history.display()
            )
        };
        arrival.notes.extend((is_first && !added.is_empty()).then(keep));
        let count = words::count(added.len(), "workload run");
        arrival.notes.extend((!added.is_empty()).then(|| format!("added {count} to `{}`", self.history.display())));
        arrival.notes.extend(added.iter().filter_map(|night| lateness(night, &added, &history)));
        let policy = |name: Option<&str>| {
            workloads.iter().find(|workload| Some(workload.name.as_str()) == name).map_or(&usual, |own| &own.policy)
        };
        let mut report = trend::analyse(&mut history, &rules, policy, arrival);
        Leads { bisect: &self.bisect, least_step: rules.step }.add_to(&mut report, &history);
        self.write(&report, &history, step).map(|()| report)
    }

    /// Returns the nights that are new.
    fn store(&self, run: &Path, policy: &Policy, arrival: &mut Arrival) -> Result<Vec<Night>> {
        ensure!(
            !self.history.is_file(),
            "`--add` needs a folder as `--history`, and {} is a file",
            self.history.display()
        );
        if !run.is_file() && !run.join(measurements::FILE_NAME).is_file() {
            bail!("{} holds no {}; give the `--out` folder of `perfgate run`", run.display(), measurements::FILE_NAME);
        }
        let (measured, mut added) = (measurements::read(run)?, Vec::new());
        for measurement in &measured.workloads {
            let (mut night, entries) = as_night(measurement, policy);
            let fault = measured.disturbed.iter().find(|fault| fault.workload == measurement.workload);
            night.id = history::id_of(measurement)?;
            night.disturbed = fault.map(|fault| fault.reason.clone());
            added.extend(history::add(self.history, &night, entries)?.then_some(night));
        }
        for (faults, outcome, what) in [
            (&measured.disturbed, Outcome::Inconclusive, "disturbed"),
            (&measured.unmeasured, Outcome::Error, "not measured"),
        ] {
            for fault in faults {
                arrival.problems.push(format!("`{}` was {what} in the added run: {}", fault.workload, fault.reason));
                arrival.outcome = arrival.outcome.max(outcome);
            }
        }
        let is_known = added.is_empty() && !measured.workloads.is_empty();
        arrival.notes.extend(is_known.then(|| format!("the history has `{}` already", run.display())));
        Ok(added)
    }

    fn read(&self) -> Result<History> {
        let path = self.history;
        match path.exists() {
            true if path.is_dir() => history::read(path, self.out),
            true => {
                let timeline = formats::history_csv::read(&|| input::open_text(path));
                Ok(History {
                    timelines: vec![timeline.with_context(|| path.display().to_string())?],
                    damaged: Vec::new(),
                })
            }
            false if !self.add.is_empty() => Ok(History::default()),
            false => bail!(
                "there is no history at {}; start one with `perfgate trend --add {}`, or name it with `--history`",
                path.display(),
                crate::model::report::DEFAULT_OUT
            ),
        }
    }

    fn write(&self, report: &TrendReport, history: &History, step: Option<&Step>) -> Result<()> {
        let file = |name: &str| self.out.join(name);
        write_atomically(&file(JSON), escape::json(report)?.as_bytes())?;
        write_atomically(&file(output::JUNIT), &pages::junit(report)?)?;
        let remarks: Vec<_> = history.timelines.iter().map(trend::events::remarks).collect();
        write_atomically(&file(DASHBOARD), pages::dashboard(report, history, &remarks)?.as_bytes())?;
        write_atomically(&file(output::SUMMARY), pages::markdown(report, usize::MAX).as_bytes())?;
        step.map_or(Ok(()), |step| publish::publish_trend(report, step, self.out, JSON))
    }
}

fn as_night(measurement: &Measurement, policy: &Policy) -> (Night, Vec<Entry>) {
    let report = gate::judge_alone(measurement, policy);
    let entry = |row: &Row| {
        let is_free = |name: &String| !["name", "identity", "kind", "profiled"].contains(&name.as_str());
        let known = row.metrics.iter().filter_map(|(name, pair)| Some((name.clone(), rounded(pair.head?))));
        let metrics: BTreeMap<_, _> = known.filter(|(name, value)| is_free(name) && value.is_finite()).collect();
        let identity = if row.kind == Kind::Total { row.name.clone() } else { KernelName::parse(&row.symbol).identity };
        metrics.contains_key(metric::DURATION).then(|| Entry {
            name: row.name.clone(),
            identity: Some(identity).filter(|identity| *identity != row.name),
            kind: row.kind,
            profiled: metrics.contains_key(metric::INSTRUCTIONS),
            metrics,
        })
    };
    let night = Night {
        workload: Some(measurement.workload.clone()),
        target: Some(measurement.target.clone()),
        commit: measurement.commit.clone(),
        dirty: measurement.dirty,
        measured_at: measurement.measured_at,
        cards: report.head.iter().flat_map(|head| head.cards.clone()).collect(),
        tools: measurement.tools.clone(),
        command: measurement.command.clone(),
        sm_clock_mhz: report.head.as_ref().and_then(|head| head.sm_clock_mhz),
        ..Night::default()
    };
    (night, report.rows().filter_map(entry).collect())
}

fn lateness(night: &Night, added: &[Night], history: &History) -> Option<String> {
    let all = history.timelines.iter().flat_map(|timeline| &timeline.nights);
    let same = all.filter(|other| (&other.workload, &other.target) == (&night.workload, &night.target));
    let is_new = |other: &Night| added.iter().any(|own| (&own.id, own.measured_at) == (&other.id, other.measured_at));
    let same = same.filter(|other| !is_new(other));
    let later = Some(same.filter(|other| other.measured_at > night.measured_at).count()).filter(|later| *later > 0)?;
    let (workload, date) = night.workload.as_ref().zip(night.date())?;
    Some(format!("`{workload}` of {date} arrived late, and takes its place before {}", words::count(later, "night")))
}
