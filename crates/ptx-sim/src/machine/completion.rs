//! The counter of a threadfence reduction, in which each block fences and then counts itself done, and the last one
//! finishes the job. The last block recognises itself only if the count includes the blocks that the sample skips.

#[derive(Default)]
pub struct CompletionCounter {
    /// The running block's linear index in the grid.
    position: u64,
    has_fenced: bool,
    /// The address of the counter that was incremented last, and the position of the block that did it.
    latest: Option<(u64, u64)>,
}

impl CompletionCounter {
    pub fn start_block(&mut self, position: u64) {
        self.position = position;
        self.has_fenced = false;
    }

    pub fn fence(&mut self) {
        self.has_fenced = true;
    }

    /// Records that one thread adds one to the counter at `address`. Returns how many skipped blocks would have done so
    /// since the last sampled one.
    pub fn skipped_blocks(&mut self, address: u64) -> u64 {
        if !self.has_fenced {
            return 0;
        }
        match self.latest.replace((address, self.position)) {
            Some((counter, position)) if counter == address => (self.position - position).saturating_sub(1),
            _ => 0,
        }
    }
}
