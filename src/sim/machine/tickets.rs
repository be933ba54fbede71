//! In a common reduction each block fences and then counts itself done, and the last one finishes the job.
//! For that block to know itself in a sample, the count must take in the blocks that were not run.

#[derive(Default)]
pub struct Tickets {
    /// Of the running block in the launch.
    position: u64,
    has_fenced: bool,
    /// The counter that the latest block to count itself used, and that block's position.
    latest: Option<(u64, u64)>,
}

impl Tickets {
    pub fn start_block(&mut self, position: u64) {
        (self.position, self.has_fenced) = (position, false);
    }

    pub fn fence(&mut self) {
        self.has_fenced = true;
    }

    /// One thread adds one to the counter at `address`. Returns how many blocks would have done so since the last.
    pub fn unseen_before(&mut self, address: u64) -> u64 {
        let latest = if self.has_fenced { self.latest.replace((address, self.position)) } else { None };
        latest
            .filter(|(counter, _)| *counter == address)
            .map_or(0, |(_, position)| (self.position - position).saturating_sub(1))
    }
}
