//! One piece of work from night to night, under whatever names it has had.

use crate::kernel::Count;
use crate::model::history::{KeyedReading, Night};
use crate::model::reading::{Reading, scaled};

/// A timed loop's runs may agree by chance, so it need vary on only one night in this many.
const NIGHTS_PER_TIMED_NIGHT: usize = 4;

#[derive(Default)]
pub struct Track<'a> {
    /// These are in time order, and there is at least one.
    pub entries: Vec<Entry<'a>>,
    /// A clock drives its loop, so it is followed by the round.
    pub is_timed: bool,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub night: usize,
    pub row: &'a KeyedReading,
    /// How many launches count, at the rounds of the latest night. Those of set-up do not.
    pub launches: f64,
}

/// The tracks that lost work at one place in the sequence, and those that took it over.
pub struct Turnover {
    /// The night before, and the night of the change.
    pub nights: [usize; 2],
    pub base: Vec<usize>,
    pub head: Vec<usize>,
}

impl<'a> Track<'a> {
    pub fn at(&self, night: usize) -> Option<&Entry<'a>> {
        self.entries.get(self.entries.binary_search_by_key(&night, |entry| entry.night).ok()?)
    }

    /// Its latest night as a part of the repeated work.
    pub fn latest_work(&self) -> Option<&Entry<'a>> {
        self.entries.iter().rfind(|entry| entry.reading().work.is_some())
    }

    pub fn often_has_timed_loop(&self) -> bool {
        let loops = || self.entries.iter().filter_map(|entry| entry.reading().in_loop());
        let timed = loops().filter(|part| part.is_timed).count();
        timed > 0 && timed * NIGHTS_PER_TIMED_NIGHT >= loops().count()
    }

    pub fn mean_ns(&self, entry: &Entry) -> f64 {
        let reading = entry.reading();
        match (reading.work, reading.in_loop()) {
            (_, Some(part)) if self.is_timed => part.duration_ns,
            (Some(work), _) => work.duration_ns,
            (None, _) => reading.whole_run.duration_ns,
        }
    }

    pub fn time_ns(&self, entry: &Entry) -> f64 {
        entry.launches * self.mean_ns(entry)
    }

    /// The entries before and after each time that the program itself changed the count of launches.
    pub fn count_changes(&self, nights: &[Night]) -> Vec<&[Entry<'a>; 2]> {
        let differ = |[before, now]: &&[Entry; 2]| {
            nights[before.night].basis() == nights[now.night].basis()
                && before.count().zip(now.count()).is_some_and(|(before, now)| before.differs_from(now))
        };
        self.entries.array_windows().filter(differ).collect()
    }
}

impl<'a> Entry<'a> {
    pub fn reading(&self) -> &'a Reading {
        &self.row.reading
    }

    /// What the night's own count of launches is multiplied by.
    pub fn scale(&self) -> Option<f64> {
        let own = self.reading().work?.launches.mean;
        if own > 0.0 { Some(self.launches / own) } else { None }
    }

    /// Format 1 does not tell whether the runs agreed, so its counts may be a clock's.
    fn count(&self) -> Option<Count> {
        let work = self.reading().work.filter(|work| work.config.is_some())?;
        Some(scaled(work.launches, self.scale()?))
    }
}
