//! What the blocks that a sample skips would have done to the counters that all blocks share.
//!
//! In a threadfence reduction, each block fences and then counts itself done, and the last one finishes the job. It
//! recognises itself only if the count includes the skipped blocks.
//!
//! A persistent kernel's blocks take their work from a queue, by adding to its head. The first block would run alone and
//! take all of it, so each is dealt the share that it would get if all were equally fast.

#[derive(Default)]
pub struct Skipped {
    /// The running block's linear index in the grid.
    position: u64,
    has_fenced: bool,
    /// The address of the counter that was incremented last, and the position of the block that did it.
    latest: Option<(u64, u64)>,
    /// The first counter that the running block added to, and how often it did.
    pub tickets: Option<(u64, u64)>,
    queue: Option<Queue>,
}

struct Queue {
    address: u64,
    grid_blocks: u64,
    /// The head, as the first block found it.
    start: Option<u64>,
}

impl Skipped {
    pub fn with_queue(address: u64, grid_blocks: u64) -> Self {
        Self { queue: Some(Queue { address, grid_blocks, start: None }), ..Self::default() }
    }

    pub fn start_block(&mut self, position: u64) {
        (self.position, self.has_fenced, self.tickets) = (position, false, None);
    }

    pub fn fence(&mut self) {
        self.has_fenced = true;
    }

    /// One thread adds `step` to the counter at `address`, which holds `found`. Returns what it would have held.
    pub fn counter(&mut self, address: u64, found: u64, step: u64) -> u64 {
        if let Some(queue) = self.queue.as_mut().filter(|queue| queue.address == address) {
            let (_, taken) = self.tickets.get_or_insert((address, 0));
            let ticket = self.position + *taken * queue.grid_blocks;
            *taken += 1;
            return queue.start.get_or_insert(found).wrapping_add(ticket.wrapping_mul(step));
        }
        if self.queue.is_none() {
            let (counter, taken) = self.tickets.get_or_insert((address, 0));
            *taken += u64::from(*counter == address);
        }
        if !self.has_fenced || step != 1 {
            return found;
        }
        match self.latest.replace((address, self.position)) {
            Some((counter, position)) if counter == address => {
                found.wrapping_add((self.position - position).saturating_sub(1))
            }
            _ => found,
        }
    }
}
