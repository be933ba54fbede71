//! What one night measured of one row: its part in the repeated work, and its launches in a whole run.

use crate::kernel::Count;

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// This is `None` for a row that only set-up launches.
    pub work: Option<RepeatedWork>,
    /// Nights that found their repeated work in different ways can be compared only by this.
    pub whole_run: WholeRun,
    /// The night has counters for this row.
    pub profiled: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RepeatedWork {
    /// The mean launch.
    pub duration_ns: f64,
    pub launches: Count,
    /// A hash of the launch configuration. Format 1 has none, and only the mean of the runs' launches.
    pub config: Option<u32>,
    pub in_loop: Option<LoopPart>,
}

/// A row's part in the loops that launch it.
#[derive(Clone, Copy, Debug)]
pub struct LoopPart {
    /// Rows of one night have the same id if they have the same rounds.
    pub id: u32,
    /// The row's launches are those of this many rounds.
    pub rounds: f64,
    /// The rounds varied between the runs, so a clock drives the loop.
    pub is_timed: bool,
    /// The mean launch, with each loop weighted by one round.
    pub duration_ns: f64,
    /// The row's share of the device time of its loops.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WholeRun {
    pub duration_ns: f64,
    pub launches: f64,
    /// The count of launches that most runs have, if that is known.
    pub usual_launches: Option<u64>,
    /// A hash of as much of the launch configuration as format 1 has.
    pub config: u32,
}

impl Reading {
    pub fn in_loop(&self) -> Option<LoopPart> {
        self.work?.in_loop
    }

    pub fn config(&self) -> Option<u32> {
        self.work?.config
    }

    /// This is `None` for a row that is launched in no loop.
    pub fn launches_a_round(&self) -> Option<Count> {
        Some(scaled(self.work?.launches, 1.0 / self.in_loop()?.rounds))
    }

    /// Whether the program launches the row as often on both nights, however the search divided those launches.
    pub fn has_whole_count_of(&self, other: &Self) -> bool {
        // A library that picks its kernels in each process may well give one of them the same count in most runs.
        let is_settled = |reading: &Self| reading.work.is_none_or(|work| !work.launches.is_unsettled());
        let usual = self.whole_run.usual_launches;
        usual.is_some() && usual == other.whole_run.usual_launches && is_settled(self) && is_settled(other)
    }
}

impl WholeRun {
    /// `peaks` are the largest grid and block, and the registers. Stored nights hold this hash, so it never changes.
    pub fn config_of(peaks: [Option<f64>; 3]) -> u32 {
        const FNV_PRIME: u32 = 16_777_619;
        peaks.into_iter().fold(0, |hash, peak| (hash ^ peak.unwrap_or(0.0) as u32).wrapping_mul(FNV_PRIME))
    }

    pub fn time_ns(&self) -> f64 {
        self.duration_ns * self.launches
    }
}

pub fn scaled(count: Count, factor: f64) -> Count {
    Count { least: count.least * factor, mean: count.mean * factor, most: count.most * factor }
}
