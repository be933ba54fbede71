//! Two revisions' runs, taken in turns on one card.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use super::isolation::{self, Border};
use super::looks::{Judged, Trial};
use super::sampler::Sampler;
use crate::gate::{self, Look};
use crate::kernel::KernelName;
use crate::manifest::Workload;
use crate::model::report::{Problem, ProblemKind};

pub struct Interleaved<'a> {
    pub base: Sampler<'a>,
    pub head: Sampler<'a>,
    pub workload: &'a Workload,
}

impl Trial for Interleaved<'_> {
    /// Base, head, head, base and so on, so that a steady drift falls on both alike.
    fn extend_to(&mut self, count: usize, deadline: Option<Instant>) -> Result<usize, Problem> {
        while self.head.runs().len() < count && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let pair = self.head.runs().len() + 1;
            let order = if pair % 2 == 1 { [&mut self.base, &mut self.head] } else { [&mut self.head, &mut self.base] };
            for side in order.into_iter().filter(|side| side.runs().len() < pair) {
                side.add_run(count)?;
            }
        }
        Ok(self.head.runs().len())
    }

    fn discard_if_busy(&mut self) -> bool {
        let busy = self.head.discard_if_busy();
        if busy {
            self.base.discard();
        }
        busy
    }

    fn diagnose(&mut self, symbols: &[String]) -> Option<String> {
        // Built elsewhere, the base has other hashes in its symbols.
        let names: Vec<_> = symbols.iter().map(|symbol| KernelName::parse(symbol).qualified).collect();
        let traces = self.base.runs().last().into_iter().flat_map(|run| &run.traces);
        let place = |symbol: &str| {
            let qualified = KernelName::parse(symbol).qualified;
            names.iter().position(|name| *name == qualified)
        };
        let mut of_base: Vec<_> =
            traces.filter_map(|trace| Some((place(&trace.symbol)?, trace.symbol.clone()))).collect();
        of_base.sort();
        let of_base: Vec<_> = of_base.into_iter().map(|(_, symbol)| symbol).collect();
        self.head.diagnose(symbols).or_else(|| self.base.diagnose(&of_base))
    }

    fn judge(&self, look: Look) -> Result<Judged, Problem> {
        let (base, head) = (self.base.measurement()?, self.head.measurement()?);
        let mismatch = || {
            Problem::new(
                ProblemKind::NoBaseline,
                format!("the base ran as `{}`, and head as `{}`", base.target, head.target),
            )
        };
        let comparable = if base.target == head.target { Ok(&base) } else { Err(mismatch()) };
        Ok((self.head.with_logs(gate::judge(comparable, &head, &self.workload.policy, look)), Some(head)))
    }
}

/// Refuses a side whose runs use the working tree. If its first run `opened` anything there, its runs are forgotten.
pub fn check_opened(border: &Border, side: &mut Sampler, opened: &BTreeSet<PathBuf>) -> Result<(), Problem> {
    if !opened.is_empty() {
        // An editor or an indexer may have opened them, but would not do so again on cue.
        let (ran, again) = border.watching(|| side.extend_to(2, None));
        isolation::check_runs(opened, &again)?;
        ran?;
        side.discard();
    }
    Ok(())
}
