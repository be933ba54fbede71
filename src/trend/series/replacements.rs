//! Kernels that replaced others continue them in a summed series.

use std::ops::Range;

use super::track::{Track, Turnover};
use crate::gate;
use crate::kernel::RowKey;
use crate::model::history::WorkloadHistory;
use crate::model::series::Series;

/// Turnovers of one kernel share a series if they are at most this many nights apart, since a step needs nights on
/// both sides. Joining all of them would in time make one series of a whole model.
const MAX_GAP_NIGHTS: usize = 30;

pub struct Replacement {
    /// It is named after its first turnover, so that an acknowledgement goes on naming it.
    pub key: RowKey,
    pub members: Vec<usize>,
    /// On these nights its members hold all of its work.
    pub nights: Range<usize>,
    /// The night of its latest turnover.
    latest: usize,
}

/// `turnovers` are in time order.
pub fn of(turnovers: &[Turnover], tracks: &[Track], history: &WorkloadHistory) -> Vec<Replacement> {
    let mut all = Vec::<Replacement>::new();
    for turnover in turnovers {
        let night = turnover.nights[1];
        let members: Vec<_> = turnover.base.iter().chain(&turnover.head).copied().collect();
        let is_touched = |old: &Replacement| members.iter().any(|member| old.members.binary_search(member).is_ok());
        let is_continued = |old: &Replacement| old.nights.contains(&night) && night - old.latest <= MAX_GAP_NIGHTS;
        let continued: Vec<_> = all.extract_if(.., |old| is_touched(old) && is_continued(old)).collect();
        let mut start = continued.iter().map(|old| old.nights.start).max().unwrap_or(0);
        for old in all.iter_mut().filter(|old| is_touched(old)) {
            old.nights.end = old.nights.end.min(night);
            start = start.max(old.latest);
        }
        let key = continued.first().map_or_else(|| key_of(turnover, tracks, history), |old| old.key.clone());
        let mut members: Vec<_> = continued.into_iter().flat_map(|old| old.members).chain(members).collect();
        members.sort_unstable();
        members.dedup();
        all.push(Replacement { key, members, nights: start..history.nights.len(), latest: night });
    }
    all
}

fn key_of(turnover: &Turnover, tracks: &[Track], history: &WorkloadHistory) -> RowKey {
    let side = |among: &[usize], night: usize| {
        let mut kernels = Vec::new();
        for track in among.iter().map(|&track| &tracks[track]) {
            kernels.extend(track.at(night).map(|entry| Series {
                key: history.keys[entry.row.key].key.clone(),
                launches: vec![1],
                duration_ns: vec![Some(track.time_ns(entry))],
                ..Series::default()
            }));
        }
        kernels
    };
    let (base, head) = (side(&turnover.base, turnover.nights[0]), side(&turnover.head, turnover.nights[1]));
    gate::replacement_of(base.iter().collect(), head.iter().collect())
}
