//! The history: a file for each run of each workload. A file's name follows from its content and it never changes,
//! so writers need no lock, and git has nothing to merge.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::atomic::write_atomically;
use super::file_name::file_stem;
use super::format::{self, FileKind, latest};
use crate::hash::stable_hash;
use crate::input;
use crate::kernel::{Kind, RowKey};
use crate::model::history::{DamagedFile, History, Night, NightRow, Point, TimeSeries, Timeline};
use crate::model::measurement::Measurement;

const MAX_DEPTH: usize = 6;

/// The id comes from the times alone, so that a later perfgate, which may store more, knows the run again.
pub fn id_of(measurement: &Measurement) -> Result<String> {
    let Measurement { target, commit, series, .. } = measurement;
    let times: Vec<_> = series.iter().map(|series| (series.key.symbol(), &series.duration_ns)).collect();
    let measured = serde_json::to_string(&(&target.backend, &target.device, &target.modes, commit, times))?;
    Ok(format!("{:08x}", stable_hash(&measured)))
}

/// Returns false if the history has this run already.
pub fn add(folder: &Path, night: &Night, rows: Vec<NightRow>) -> Result<bool> {
    let time = night.measured_at.context("the measurement has no time; measure it again with `perfgate run`")?;
    let workload = file_stem(night.workload.as_deref().unwrap_or_default());
    let file = folder.join(format!("{}-{workload}-{}.json", time.strftime("%Y/%m/%d-%H%M%S"), night.id));
    if file.exists() {
        return Ok(false);
    }
    let kernels = rows.into_iter().map(latest::NightRow::from).collect();
    let stored = latest::NightFile { night: night.clone().into(), kernels };
    write_atomically(&file, &format::render(FileKind::History, &stored)?)?;
    Ok(true)
}

/// Reads one night's rows with all their metrics.
pub fn rows(file: &Path) -> Result<Vec<NightRow>> {
    Ok(format::parse_night(&input::read_text(file)?)?.kernels.into_iter().map(NightRow::from).collect())
}

/// `skipped` is a folder of reports, which may lie within.
pub fn read(folder: &Path, skipped: &Path) -> Result<History> {
    let mut files = input::files_under(folder, MAX_DEPTH)?;
    let skipped = skipped.canonicalize().ok().filter(|skipped| folder.canonicalize().is_ok_and(|own| own != *skipped));
    let is_report = |file: &PathBuf| {
        file.ends_with("trend.json")
            || skipped.as_ref().is_some_and(|skipped| file.canonicalize().is_ok_and(|file| file.starts_with(skipped)))
    };
    files.retain(|file| input::has_extension(file, &["json"]) && !is_report(file));
    let mut builders = Builders::new();
    let mut damaged = Vec::new();
    for path in files {
        if let Err(error) = read_night(&path, &mut builders) {
            damaged.push(DamagedFile { path, error });
        }
    }
    Ok(History { timelines: builders.into_values().map(TimelineBuilder::finish).collect(), damaged })
}

/// Each workload has a timeline for each target.
type Builders = BTreeMap<(String, String), TimelineBuilder>;

fn read_night(file: &Path, builders: &mut Builders) -> Result<()> {
    const INCOMPLETE: &str = "it lacks its workload, target or time; restore it from git";
    let text = input::read_text(file)?;
    let stored = format::parse_night_briefly(&text)?;
    let night = Night { file: Some(file.to_owned()), ..stored.night.into() };
    let (workload, target) = night.workload.as_ref().zip(night.target.as_ref()).context(INCOMPLETE)?;
    ensure!(night.measured_at.is_some(), INCOMPLETE);
    ensure!(stored.kernels.iter().all(|row| row.duration_ns >= 0.0), "it has a negative time; restore it from git");
    builders.entry((workload.clone(), target.to_string())).or_default().add(night, &stored.kernels);
    Ok(())
}

/// Builds one timeline from nights that may come in any order.
#[derive(Default)]
struct TimelineBuilder {
    timeline: Timeline,
    /// The index of each series, by its kind and its identity.
    indices: BTreeMap<Kind, HashMap<String, usize>>,
    /// A series has the name of its latest night, whose time is kept here.
    named_at: Vec<Option<jiff::Timestamp>>,
}

impl TimelineBuilder {
    fn add(&mut self, night: Night, rows: &[latest::BriefRow]) {
        let time = night.measured_at;
        // A synced folder may hold a copy under another name.
        if self.timeline.nights.iter().any(|known| known.measured_at == time && known.id == night.id) {
            return;
        }
        if night.disturbed.is_none() {
            for row in rows.iter().filter(|row| row.duration_ns > 0.0) {
                self.add_point(row, time);
            }
        }
        self.timeline.nights.push(night);
    }

    fn add_point(&mut self, row: &latest::BriefRow, time: Option<jiff::Timestamp>) {
        let index = self.index_of(row);
        let series = &mut self.timeline.series[index];
        if time >= self.named_at[index] {
            self.named_at[index] = time;
            row.name.as_ref().clone_into(&mut series.name);
        }
        let night = self.timeline.nights.len() as u32;
        series.points.push(Point { night, profiled: row.profiled, value: row.duration_ns, launches: row.launches });
    }

    /// Starts the row's series if it is new.
    fn index_of(&mut self, row: &latest::BriefRow) -> usize {
        let kind = Kind::from(row.kind);
        let identity = row.identity.as_deref().unwrap_or(&row.name);
        let indices = self.indices.entry(kind).or_default();
        if let Some(&index) = indices.get(identity) {
            return index;
        }
        let index = self.timeline.series.len();
        indices.insert(identity.to_owned(), index);
        self.timeline.series.push(TimeSeries::new(&row.name, RowKey::new(kind, identity)));
        self.named_at.push(None);
        index
    }

    fn finish(self) -> Timeline {
        let Timeline { nights, mut series } = self.timeline;
        let mut nights: Vec<_> = nights.into_iter().enumerate().collect();
        nights.sort_by_key(|(_, night)| night.measured_at);
        let mut ranks = vec![0; nights.len()];
        for (rank, (read_as, _)) in nights.iter().enumerate() {
            ranks[*read_as] = rank as u32;
        }
        for series in &mut series {
            for point in &mut series.points {
                point.night = ranks[point.night as usize];
            }
            series.points.sort_by_key(|point| point.night);
        }
        Timeline { nights: nights.into_iter().map(|(_, night)| night).collect(), series }
    }
}
