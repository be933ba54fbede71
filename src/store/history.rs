//! The history: a file for each run of each workload. A file's name follows from its content and it never changes,
//! so writers need no lock, and git has nothing to merge.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{file_stem, json, write_atomically};
use crate::hash::stable_hash;
use crate::input;
use crate::kernel::Kind;
use crate::model::history::{Entry, History, Night, Point, Series, Timeline};
use crate::model::measurement::Measurement;

const DEPTH: usize = 6;

#[derive(Serialize, Deserialize)]
struct Stored<E> {
    night: Night,
    kernels: Vec<E>,
}

/// What a series needs of an [`Entry`]. A long history has millions.
#[derive(Deserialize)]
struct Brief<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    identity: Option<String>,
    kind: Kind,
    #[serde(default)]
    profiled: bool,
    duration_ns: f64,
    #[serde(default)]
    launches: f64,
}

/// From what was measured alone, so that a later perfgate, which may store more, knows the run again.
pub fn id_of(measurement: &Measurement) -> Result<String> {
    let Measurement { target, commit, kernels, .. } = measurement;
    let times: Vec<_> = kernels.iter().map(|series| (&series.symbol, &series.duration_ns)).collect();
    let measured = serde_json::to_string(&(&target.backend, &target.device, &target.modes, commit, times))?;
    Ok(format!("{:08x}", stable_hash(&measured)))
}

/// False if the history has this run already.
pub fn add(folder: &Path, night: &Night, kernels: Vec<Entry>) -> Result<bool> {
    let time = night.measured_at.context("the measurement has no time; measure it again with `perfgate run`")?;
    let workload = file_stem(night.workload.as_deref().unwrap_or_default());
    let file = folder.join(format!("{}-{workload}-{}.json", time.strftime("%Y/%m/%d-%H%M%S"), night.id));
    if file.exists() {
        return Ok(false);
    }
    write_atomically(&file, &json::render(&Stored { night: night.clone(), kernels })?).map(|()| true)
}

/// With all their metrics.
pub fn entries(file: &Path) -> Result<Vec<Entry>> {
    Ok(json::parse::<Stored<Entry>>(&input::read_text(file)?)?.kernels)
}

/// `skipped` is a folder of reports, which may lie within.
pub fn read(folder: &Path, skipped: &Path) -> Result<History> {
    let mut files = input::files_under(folder, DEPTH)?;
    let skipped = skipped.canonicalize().ok().filter(|skipped| folder.canonicalize().is_ok_and(|own| own != *skipped));
    let is_report = |file: &PathBuf| {
        file.ends_with("trend.json")
            || skipped.as_ref().is_some_and(|skipped| file.canonicalize().is_ok_and(|file| file.starts_with(skipped)))
    };
    files.retain(|file| input::has_extension(file, &["json"]) && !is_report(file));
    let (mut gatherers, mut damaged) = (BTreeMap::<_, Gatherer>::new(), Vec::new());
    for file in files {
        let mut gather = || {
            let text = input::read_text(&file)?;
            let Stored { mut night, kernels } = parse(&text)?;
            night.file = Some(file.clone());
            let key = (night.workload.clone(), night.target.as_ref().map(ToString::to_string));
            gatherers.entry(key).or_default().add(night, kernels);
            anyhow::Ok(())
        };
        damaged.extend(gather().err().map(|error| format!("`{}` was left out: {error:#}", file.display())));
    }
    Ok(History { timelines: gatherers.into_values().map(Gatherer::finish).collect(), damaged })
}

fn parse(text: &str) -> Result<Stored<Brief<'_>>> {
    #[derive(Deserialize)]
    struct Versioned<'a> {
        format: u32,
        night: Night,
        #[serde(borrow)]
        kernels: Vec<Brief<'a>>,
    }
    let parsed = serde_json::from_str::<Versioned>(text);
    if !parsed.as_ref().is_ok_and(|stored| stored.format == json::FORMAT) {
        // This tells a conflict, damage and a later format apart.
        json::parse::<IgnoredAny>(text)?;
    }
    let Ok(Versioned { night, kernels, .. }) = parsed else {
        bail!("it is not a file of the history; store a run with `perfgate trend --add`, or restore the file from git");
    };
    let is_whole = night.workload.is_some() && night.target.is_some() && night.measured_at.is_some();
    ensure!(is_whole, "it lacks its workload, target or time; restore it from git");
    ensure!(kernels.iter().all(|entry| entry.duration_ns >= 0.0), "it has a negative time; restore it from git");
    Ok(Stored { night, kernels })
}

/// One timeline, whose nights may come in any order.
#[derive(Default)]
struct Gatherer {
    timeline: Timeline,
    places: HashMap<String, usize>,
    /// For each series, the times of its first night and its last.
    spans: Vec<[Option<jiff::Timestamp>; 2]>,
}

impl Gatherer {
    fn add(&mut self, night: Night, kernels: Vec<Brief>) {
        let Timeline { nights, series } = &mut self.timeline;
        let time = night.measured_at;
        // A synced folder may hold a copy under another name.
        if nights.iter().any(|known| known.measured_at == time && known.id == night.id) {
            return;
        }
        let mut key = String::new();
        for entry in kernels.iter().filter(|entry| night.disturbed.is_none() && entry.duration_ns > 0.0) {
            let identity = entry.identity.as_deref().unwrap_or(&entry.name);
            key.clear();
            key.extend([char::from(entry.kind as u8)]);
            key.push_str(identity);
            let place = self.places.get(&key).copied().unwrap_or_else(|| {
                series.push(Series { identity: identity.to_owned(), kind: entry.kind, ..Series::default() });
                self.spans.push([time; 2]);
                *self.places.entry(key.clone()).or_insert(series.len() - 1)
            });
            let (own, [first, last]) = (&mut series[place], &mut self.spans[place]);
            if time <= *first {
                (*first, own.launches[0]) = (time, entry.launches);
            }
            if time >= *last {
                (*last, own.launches[1]) = (time, entry.launches);
                entry.name.as_ref().clone_into(&mut own.name);
            }
            own.points.push(Point { night: nights.len() as u32, profiled: entry.profiled, value: entry.duration_ns });
        }
        nights.push(night);
    }

    fn finish(self) -> Timeline {
        let Timeline { nights, mut series } = self.timeline;
        let mut nights: Vec<_> = nights.into_iter().enumerate().collect();
        nights.sort_by_key(|(_, night)| night.measured_at);
        let mut ranks = vec![0; nights.len()];
        nights.iter().zip(0..).for_each(|((read, _), rank)| ranks[*read] = rank);
        for own in &mut series {
            own.points.iter_mut().for_each(|point| point.night = ranks[point.night as usize]);
            own.points.sort_by_key(|point| point.night);
        }
        Timeline { nights: nights.into_iter().map(|(_, night)| night).collect(), series }
    }
}
