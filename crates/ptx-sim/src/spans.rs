//! A warp's addresses as spans of neighbouring lanes. Most accesses have one or two spans, which the meter then
//! looks at instead of 32 lanes.

use super::registers::{ALL_LANES, LANES, Lanes, Mask, mask_of};

#[derive(Clone, Copy)]
pub struct Span {
    pub lanes: usize,
    pub address: u64,
    /// Whether all its lanes have the same address. Otherwise their addresses are consecutive.
    pub is_broadcast: bool,
}

#[derive(Clone, Copy)]
pub struct Spans<'a> {
    pub addresses: &'a Lanes<u64>,
    pub mask: Mask,
    /// The size of each lane's access.
    pub bytes: usize,
    /// The active lanes that have the same address as the active lane before them.
    pub repeating: Mask,
    /// The active lanes whose bytes start where those of the active lane before them end.
    following: Mask,
}

impl<'a> Spans<'a> {
    #[inline(always)]
    pub fn new(addresses: &'a Lanes<u64>, mask: Mask, bytes: usize) -> Self {
        let (repeating, following) = steps(addresses, bytes as u64);
        Self {
            addresses,
            mask,
            bytes,
            repeating: repeating & mask & mask << 1,
            following: following & mask & mask << 1,
        }
    }

    /// `addresses` must be those of a whole warp, and form one span.
    #[inline(always)]
    pub fn one(addresses: &'a Lanes<u64>, is_broadcast: bool, bytes: usize) -> Self {
        let (repeating, following) = if is_broadcast { (ALL_LANES << 1, 0) } else { (0, ALL_LANES << 1) };
        Self { addresses, mask: ALL_LANES, bytes, repeating, following }
    }

    #[inline(always)]
    pub fn is_broadcast(&self) -> bool {
        (self.mask & !self.repeating).is_power_of_two()
    }

    #[inline(always)]
    pub fn is_one(&self) -> bool {
        self.is_broadcast() || (self.mask & !self.following).is_power_of_two()
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Span> {
        let mut left = u64::from(self.mask);
        std::iter::from_fn(move || {
            let first_lane = left.trailing_zeros() as usize;
            let address = *self.addresses.get(first_lane)?;
            let after = |lanes: Mask| (u64::from(lanes) >> (first_lane + 1)).trailing_ones() as usize;
            let (repeats, follows) = (after(self.repeating), after(self.following));
            let lanes = 1 + repeats.max(follows);
            left &= u64::MAX << (first_lane + lanes);
            Some(Span { lanes, address, is_broadcast: follows == 0 })
        })
    }
}

#[inline(always)]
fn steps(addresses: &Lanes<u64>, bytes: u64) -> (Mask, Mask) {
    let mut steps = [u32::MAX; LANES];
    for (step, pair) in steps.iter_mut().zip(addresses.array_windows::<2>()) {
        let whole = pair[1].wrapping_sub(pair[0]);
        *step = if whole >> 32 == 0 { whole as u32 } else { u32::MAX };
    }
    (mask_of(|lane| steps[lane] == 0) << 1, mask_of(|lane| steps[lane] == bytes as u32) << 1)
}
