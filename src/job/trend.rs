//! `trend`: adds a run to the history, has the history judged, and explains and writes what was found.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::output;
use crate::github::Step;
use crate::manifest::{self, Choices, Layer};
use crate::model::history::{Entry, History, Night, Series};
use crate::model::kernel_name::KernelName;
use crate::model::measurement::{Measurement, rounded};
use crate::model::policy::Policy;
use crate::model::report::{Outcome, Pair, Row};
use crate::model::run::Kind;
use crate::model::trend::{Finding, Status, TrendReport};
use crate::model::{metric, words};
use crate::report::{text, trend as pages};
use crate::store::{history, measurements, write_atomically};
use crate::trend::{self, Arrival};
use crate::{diagnose, formats, gate, input};

const JSON: &str = "trend.json";
const DASHBOARD: &str = "index.html";
/// Each is read again in full, for causes.
const MOST_NIGHTS_READ: usize = 120;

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
        let mut arrival = Arrival::default();
        let added =
            self.add.iter().map(|run| self.store(run, &usual, &mut arrival)).collect::<Result<Vec<_>>>()?.concat();
        let mut history = self.read()?;
        arrival.notes.extend(added.iter().filter_map(|night| lateness(night, &history)));
        let policy = |name: Option<&str>| {
            workloads.iter().find(|workload| Some(workload.name.as_str()) == name).map_or(&usual, |own| &own.policy)
        };
        let mut report = trend::analyse(&mut history, &rules, policy, arrival);
        self.explain(&mut report, &history, rules.step);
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
        arrival.notes.push(match added.len() {
            0 if !measured.workloads.is_empty() => format!("the history has `{}` already", run.display()),
            count => format!("added {} from `{}`", words::count(count, "workload"), run.display()),
        });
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

    /// Adds causes and commands, to the worst series first.
    fn explain(&self, report: &mut TrendReport, history: &History, least_step: f64) {
        let mut read = HashMap::<&Path, Vec<Entry>>::new();
        for own in &mut report.series {
            let timeline = &history.timelines[own.place[0]];
            let (series, workload) = (&timeline.series[own.place[1]], own.workload.clone());
            let steps: Vec<_> = own.change_points.iter().map(|step| step.index).collect();
            for finding in own.findings_mut() {
                let night = |index: usize| &timeline.nights[series.points[index].night as usize];
                let is_clean = !night(finding.from_index).dirty && !night(finding.index).dirty;
                finding.bisect = self.bisect(finding, workload.as_deref(), series, least_step).filter(|_| is_clean);
                if series.kind != Kind::Kernel || finding.status == Status::Small {
                    continue;
                }
                let sides = nights_to_compare(series, finding, &steps);
                let mut metrics = |index: usize| {
                    let file = night(index)
                        .file
                        .as_deref()
                        .filter(|file| read.len() < MOST_NIGHTS_READ || read.contains_key(file))?;
                    let entries = read.entry(file).or_insert_with(|| history::entries(file).unwrap_or_default());
                    let is_own =
                        |entry: &&Entry| entry.identity.as_ref().unwrap_or(&entry.name) == series.identity_at(index);
                    Some(entries.iter().find(is_own)?.metrics.clone())
                };
                if let [Some(base), Some(head)] = sides.map(&mut metrics) {
                    let clocks = sides.map(|index| night(index).sm_clock_mhz.map(|mhz| f64::from(mhz) * 1e6));
                    finding.causes = diagnose::causes_between(&paired(base, head, finding), clocks);
                }
            }
        }
    }

    fn bisect(&self, finding: &Finding, workload: Option<&str>, series: &Series, least_step: f64) -> Option<String> {
        let (good, bad) =
            finding.from_commit.as_ref().zip(finding.commit.as_ref()).filter(|(good, bad)| good != bad)?;
        let mut flags = vec![("--good", words::short_commit(good)), ("--bad", words::short_commit(bad))];
        flags.extend(workload.into_iter().flat_map(|workload| [("--workload", workload), ("--kernel", &series.name)]));
        // The gate's own threshold would not tell the ends of a small change apart.
        let threshold = words::percent((finding.change * 500.0).round() / 1000.0);
        flags.extend((finding.change < 2.0 * least_step).then_some(("--threshold", threshold.as_str())));
        let flags = flags.into_iter().flat_map(|(name, value)| words::flag(name, value));
        let [start, end] = self.bisect.clone();
        let words: Vec<_> = start.into_iter().chain(flags).chain(end).collect();
        (finding.change > 0.0).then(|| words::command_line(&words))
    }

    fn write(&self, report: &TrendReport, history: &History, step: Option<&Step>) -> Result<()> {
        let file = |name: &str| self.out.join(name);
        write_atomically(&file(JSON), text::json(report)?.as_bytes())?;
        write_atomically(&file(output::JUNIT), &pages::junit(report)?)?;
        let remarks: Vec<_> = history.timelines.iter().map(trend::events::remarks).collect();
        write_atomically(&file(DASHBOARD), pages::dashboard(report, history, &remarks)?.as_bytes())?;
        write_atomically(&file(output::SUMMARY), pages::markdown(report, usize::MAX).as_bytes())?;
        if let Some(step) = step {
            let outputs = [("verdict", report.verdict.word().to_owned()), ("regressions", report.alarms().to_string())];
            super::publish::publish_trend(step, |room| pages::markdown(report, room), outputs.into(), self.out, JSON)?;
        }
        Ok(())
    }
}

fn as_night(measurement: &Measurement, policy: &Policy) -> (Night, Vec<Entry>) {
    let report = gate::judge_alone(measurement, policy);
    let entry = |row: &Row| {
        let is_free = |name: &String| !["name", "identity", "kind", "profiled"].contains(&name.as_str());
        let known = row.metrics.iter().filter_map(|(name, pair)| Some((name.clone(), rounded(pair.head?))));
        let metrics: BTreeMap<_, _> = known.filter(|(name, value)| is_free(name) && value.is_finite()).collect();
        let identity = if row.kind == Kind::Total { row.name.clone() } else { KernelName::of(&row.symbol).identity };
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

fn lateness(night: &Night, history: &History) -> Option<String> {
    let all = history.timelines.iter().flat_map(|timeline| &timeline.nights);
    let same = all.filter(|other| (&other.workload, &other.target) == (&night.workload, &night.target));
    let later = Some(same.filter(|other| other.measured_at > night.measured_at).count()).filter(|later| *later > 0)?;
    let (workload, date) = night.workload.as_ref().zip(night.date())?;
    Some(format!("`{workload}` of {date} arrived late, and takes its place before {}", words::count(later, "night")))
}

/// The nearest nights on both levels that have counters, or else the two at the finding's ends.
fn nights_to_compare(series: &Series, finding: &Finding, steps: &[usize]) -> [usize; 2] {
    let start = steps.iter().copied().rfind(|step| *step <= finding.from_index).unwrap_or(0);
    let end = steps.iter().copied().find(|step| *step > finding.index).unwrap_or(series.points.len());
    let has_counters = |index: &usize| series.points[*index].profiled;
    let profiled = (start..=finding.from_index).rfind(has_counters).zip((finding.index..end).find(has_counters));
    profiled.map_or([finding.from_index, finding.index], Into::into)
}

/// With the finding's own levels as the times, since one night's are noisier.
fn paired(base: BTreeMap<String, f64>, head: BTreeMap<String, f64>, finding: &Finding) -> BTreeMap<String, Pair> {
    let mut pairs = BTreeMap::<String, Pair>::new();
    base.into_iter().for_each(|(name, value)| pairs.entry(name).or_default().base = Some(value));
    head.into_iter().for_each(|(name, value)| pairs.entry(name).or_default().head = Some(value));
    pairs.insert(metric::DURATION.to_owned(), Pair { base: Some(finding.before), head: Some(finding.after) });
    pairs
}
