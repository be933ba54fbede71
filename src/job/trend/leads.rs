//! What helps to follow a finding up: its causes, from the stored nights, and the command that finds its commit.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::kernel::Kind;
use crate::metric::{self, Pair};
use crate::model::history::{Entry, History, Series};
use crate::model::trend::{Finding, Status, TrendReport};
use crate::store::history;
use crate::{diagnose, words};

/// Each is read again in full.
const MAX_NIGHTS_READ: usize = 120;

pub struct Leads<'a> {
    /// What starts a `bisect` command, and what ends it.
    pub bisect: &'a [Vec<String>; 2],
    pub least_step: f64,
}

impl Leads<'_> {
    /// To the worst series first.
    pub fn add_to(&self, report: &mut TrendReport, history: &History) {
        let mut read = HashMap::<&Path, Vec<Entry>>::new();
        for own in &mut report.series {
            let timeline = &history.timelines[own.place[0]];
            let (series, workload) = (&timeline.series[own.place[1]], own.workload.clone());
            let steps: Vec<_> = own.change_points.iter().map(|step| step.index).collect();
            for finding in own.findings_mut() {
                let night = |index: usize| &timeline.nights[series.points[index].night as usize];
                let is_clean = !night(finding.from_index).dirty && !night(finding.index).dirty;
                finding.bisect = self.bisect(finding, workload.as_deref(), series).filter(|_| is_clean);
                if series.kind != Kind::Kernel || finding.status == Status::Small {
                    continue;
                }
                let sides = nights_to_compare(series, finding, &steps);
                let mut metrics = |index: usize| {
                    let file = night(index)
                        .file
                        .as_deref()
                        .filter(|file| read.len() < MAX_NIGHTS_READ || read.contains_key(file))?;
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

    fn bisect(&self, finding: &Finding, workload: Option<&str>, series: &Series) -> Option<String> {
        let (good, bad) =
            finding.from_commit.as_ref().zip(finding.to_commit.as_ref()).filter(|(good, bad)| good != bad)?;
        let mut flags = vec![("--good", words::short_commit(good)), ("--bad", words::short_commit(bad))];
        flags.extend(workload.map(|workload| ("--workload", workload)));
        // The good end would not know a new name.
        let keeps_name = workload.is_some() && series.identity_at(finding.from_index) == series.identity;
        flags.extend(keeps_name.then_some(("--kernel", series.name.as_str())));
        // The gate's own threshold would not tell the ends of a small change apart.
        let threshold = words::percent((finding.change * 500.0).round() / 1000.0);
        flags.extend((finding.change < 2.0 * self.least_step).then_some(("--threshold", threshold.as_str())));
        let flags = flags.into_iter().flat_map(|(name, value)| words::flag(name, value));
        let [start, end] = self.bisect.clone();
        let words: Vec<_> = start.into_iter().chain(flags).chain(end).collect();
        (finding.change > 0.0).then(|| words::command_line(&words))
    }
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
