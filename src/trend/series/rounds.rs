//! Brings every night's loops to the rounds of the latest night, unless the program itself chose other rounds.
//!
//! As in the gate, a loop that a clock drives is compared by the round. Nights are taken from the latest backwards.

use rustc_hash::{FxHashMap, FxHashSet};

use super::track::{Entry, Track, Turnover};
use crate::model::history::Night;

/// Sets the launches that count in every entry.
pub fn equalise(tracks: &mut [Track], turnovers: &[Turnover], nights: &[Night]) {
    let mut unvisited: Vec<_> = tracks.iter().map(|track| track.entries.len()).collect();
    for night in (0..nights.len()).rev() {
        let mut links = Vec::new();
        for (index, (track, left)) in tracks.iter().zip(&mut unvisited).enumerate() {
            let (earlier, later) = track.entries.split_at(*left);
            if let Some(&own) = earlier.last().filter(|entry| entry.night == night) {
                let next = later.iter().find(|next| nights[next.night].basis() == nights[night].basis()).copied();
                links.push((index, Link { own, next, is_timed: track.is_timed }));
                *left -= 1;
            }
        }
        let replaced = turnovers.iter().filter(|turnover| turnover.nights[0] == night);
        let of_turnovers: Vec<_> = replaced.filter_map(|turnover| Link::across(turnover, tracks, nights)).collect();
        let loops = Loops::new(links.iter().map(|(_, link)| link).chain(&of_turnovers));
        for (track, link) in links {
            tracks[track].entries[unvisited[track]].launches = loops.launches(&link);
        }
    }
}

/// An entry, and the next one that does the same work. The launches of that one are settled.
struct Link<'a> {
    own: Entry<'a>,
    next: Option<Entry<'a>>,
    is_timed: bool,
}

impl<'a> Link<'a> {
    /// The longest kernel of each side stands for a replacement.
    fn across(turnover: &Turnover, tracks: &[Track<'a>], nights: &[Night]) -> Option<Self> {
        let [before, now] = turnover.nights;
        let longest = |among: &[usize], night: usize| {
            let time = |entry: &Entry| entry.reading().work.map_or(0.0, |work| work.duration_ns * work.launches.mean);
            let entries = among.iter().filter_map(|&track| tracks[track].at(night).copied());
            entries.max_by(|a, b| time(a).total_cmp(&time(b)))
        };
        let is_timed = turnover.base.iter().chain(&turnover.head).any(|&track| tracks[track].is_timed);
        let next = longest(&turnover.head, now).filter(|_| nights[before].basis() == nights[now].basis());
        Some(Self { own: longest(&turnover.base, before)?, next, is_timed })
    }

    /// Whether both nights launch it as often in a round and in a whole run, so that only the search can have varied.
    fn is_equal(&self) -> bool {
        let (own, Some(next)) = (self.own.reading(), self.next.map(|next| next.reading())) else { return false };
        let rounds = own.launches_a_round().zip(next.launches_a_round());
        own.has_whole_count_of(next) && rounds.is_some_and(|(own, next)| !own.differs_from(next))
    }
}

/// What the links tell of one night's loops, each of which goes by its id.
#[derive(Default)]
struct Loops {
    equal: FxHashSet<u32>,
    /// A kernel that no later night has is scaled like the others of its loop.
    scales: FxHashMap<u32, f64>,
}

impl Loops {
    fn new<'l>(links: impl Iterator<Item = &'l Link<'l>> + Clone) -> Self {
        let mut loops = Self::default();
        for link in links.clone().filter(|link| link.is_equal()) {
            loops.equal.extend(link.own.reading().in_loop().map(|part| part.id));
        }
        for link in links {
            if let Some(part) = link.own.reading().in_loop()
                && link.next.is_some_and(|next| next.reading().in_loop().is_some())
                && let Some(scale) = loops.scale(link)
            {
                loops.scales.entry(part.id).or_insert(scale);
            }
        }
        loops
    }

    fn scale(&self, link: &Link) -> Option<f64> {
        let next = link.next?;
        let scale = next.scale()?;
        let (Some(own), Some(next)) = (link.own.reading().in_loop(), next.reading().in_loop()) else {
            return Some(scale);
        };
        let is_by_the_round = link.is_timed || own.is_timed || next.is_timed || self.equal.contains(&own.id);
        Some(if is_by_the_round { scale * next.rounds / own.rounds } else { scale })
    }

    fn launches(&self, link: &Link) -> f64 {
        let reading = link.own.reading();
        // However the search divided the same launches, that is no change in the program.
        if let Some(next) = link.next.filter(|next| reading.has_whole_count_of(next.reading())) {
            return next.launches;
        }
        let of_loop = reading.in_loop().and_then(|part| self.scales.get(&part.id).copied());
        reading.work.map_or(0.0, |work| work.launches.mean * self.scale(link).or(of_loop).unwrap_or(1.0))
    }
}
