//! Which launches of a kernel count. It means the same on every backend.

use std::ops::Range;

use crate::kernel::Kind;

/// A selection applies to each kernel, in each process and on each device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchSelection {
    pub warmup_launches: usize,
    pub launch_skip: usize,
    pub launch_count: Option<usize>,
    pub keep_last: Option<usize>,
}

impl LaunchSelection {
    /// Only kernels are skipped and counted. A reported time has a warm-up, and a transfer has none.
    pub fn for_kind(self, kind: Kind) -> Self {
        match kind {
            Kind::Kernel => self,
            Kind::Reported => Self { warmup_launches: self.warmup_launches, ..Self::default() },
            _ => Self::default(),
        }
    }

    /// Whether both count the same launches towards the total.
    pub fn counts_like(&self, other: &Self) -> bool {
        Self { warmup_launches: other.warmup_launches, ..*self } == *other
    }

    /// The launches that count towards the total. The last one is never skipped.
    pub fn counted(&self, launches: usize) -> Range<usize> {
        let start = self.launch_skip.min(launches.saturating_sub(1));
        let end = self.launch_count.map_or(launches, |count| launches.min(start.saturating_add(count)));
        let start = self.keep_last.map_or(start, |last| start.max(end.saturating_sub(last)));
        start..end
    }

    /// The counted launches that are warm, and so make up the mean. There is always one.
    pub fn timed(&self, launches: usize) -> Range<usize> {
        let counted = self.counted(launches);
        counted.start.max(self.warmup_launches).min(counted.end.saturating_sub(1))..counted.end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn launches_are_skipped_then_counted_then_warmed() {
        let warm = LaunchSelection { warmup_launches: 1, ..Default::default() };
        assert_eq!((warm.counted(10), warm.timed(10)), (0..10, 1..10));
        assert_eq!(warm.timed(1), 0..1);
        assert_eq!(LaunchSelection { launch_skip: 4, launch_count: Some(3), ..warm }.timed(10), 4..7);
        assert_eq!(LaunchSelection { keep_last: Some(3), ..warm }.timed(10), 7..10);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_kernel_always_keeps_a_launch(
            launches in 1_usize..20, warmup_launches in 0_usize..30, launch_skip in 0_usize..30,
            launch_count in prop::option::of(1_usize..30), keep_last in prop::option::of(1_usize..30),
        ) {
            let selection = LaunchSelection { warmup_launches, launch_skip, launch_count, keep_last };
            let (counted, timed) = (selection.counted(launches), selection.timed(launches));
            prop_assert!(!timed.is_empty() && counted.start <= timed.start && timed.end <= launches);
        }
    }
}
