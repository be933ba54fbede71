//! When to save a job's results so far. Each save writes all of them, so one after every workload is quadratic.

use std::time::{Duration, Instant};

use anyhow::Result;

/// This many workloads are saved one by one, whatever that takes.
const ALWAYS_SAVED_WORKLOADS: usize = 32;
/// After those, a save waits until measuring has taken this many times as long as the last save did.
const MEASURING_PER_SAVE: u32 = 10;

#[derive(Default)]
pub struct Checkpoints {
    workloads: usize,
    /// When the last save ended, and how long it took.
    last: Option<(Instant, Duration)>,
    is_behind: bool,
}

impl Checkpoints {
    pub fn after_workload(&mut self, save: impl FnOnce() -> Result<()>) -> Result<()> {
        self.workloads += 1;
        self.is_behind = self.workloads > ALWAYS_SAVED_WORKLOADS
            && self.last.is_some_and(|(ended, took)| ended.elapsed() < took * MEASURING_PER_SAVE);
        if !self.is_behind {
            let began = Instant::now();
            save()?;
            self.last = Some((Instant::now(), began.elapsed()));
        }
        Ok(())
    }

    /// Saves what is not saved yet. The job calls this at its end, even if that comes early.
    pub fn finish(self, save: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_behind { save() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_job_puts_saves_off_and_its_end_makes_up_for_them() {
        for (workloads, took, saves_at_once) in [
            (ALWAYS_SAVED_WORKLOADS - 1, Duration::from_secs(60), true),
            (ALWAYS_SAVED_WORKLOADS, Duration::ZERO, true),
            (ALWAYS_SAVED_WORKLOADS, Duration::from_secs(60), false),
        ] {
            let mut checkpoints = Checkpoints { workloads, last: Some((Instant::now(), took)), is_behind: false };
            let saves = std::cell::Cell::new(0);
            let save = || {
                saves.set(saves.get() + 1);
                Ok(())
            };
            checkpoints.after_workload(save).unwrap();
            assert_eq!(saves.get(), usize::from(saves_at_once));
            checkpoints.finish(save).unwrap();
            assert_eq!(saves.get(), 1);
        }
    }
}
