//! What changed between base and head that can account for the lost time. docs/causes.md has an example of each.

use super::view::View;
use super::{cause, npu};
use crate::model::diagnosis::Cause;
use crate::model::metric::*;
use crate::model::report::{Row, Verdict};
use crate::model::words::{self, number};

const WARP: f64 = 32.0;

/// The two sides of a change. For a speed-up, the slow one is the base.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub fast: View<'a>,
    pub slow: View<'a>,
    /// The slow side's time over the fast side's.
    pub slowdown: f64,
    /// During the timed runs, of the fast and the slow side.
    pub clocks_hz: Option<(f64, f64)>,
}

pub struct Rule {
    pub code: &'static str,
    pub title: &'static str,
    pub advice: &'static str,
    /// The evidence, if the rule applies.
    pub test: fn(&Change) -> Option<String>,
}

macro_rules! rules {
    ($($code:ident: $title:literal, $advice:literal;)*) => {
        [$(Rule { code: stringify!($code), title: $title, advice: $advice, test: $code },)*]
    };
}

pub(super) use rules;

/// One mistake moves many counters, so each rule comes before those that its mistake would also set off.
const RULES: [Rule; 13] = rules! {
    clock_drop: "a lower clock", "this is the machine, not the code; check its power and cooling";
    tensor_cores_unused: "unused tensor cores", "check the types, the alignment and the library's path";
    double_precision: "double precision", "use float literals and functions";
    local_memory: "local memory", "index arrays by constants, keep fewer values alive, and lift any tight register cap";
    partial_warps: "partial warps", "use 128, 256 or 512 threads a block";
    small_grid: "too small a grid", "launch more blocks, or batch or fuse small launches";
    uncoalesced_access: "uncoalesced global access", "have neighbouring threads use neighbouring addresses, as with a structure of arrays";
    bank_conflicts: "shared-memory bank conflicts", "pad the tile (32x33) or swizzle it";
    lost_reuse: "no reuse of loaded data", "tile through shared memory or registers";
    low_occupancy: "low occupancy", "shrink the limiter, and watch for spills";
    barrier_wait: "waiting at barriers", "even out the warps' work, or use warp-level primitives";
    divergence: "divergent branches", "branch by warp, not by thread";
    dependency_chain: "a chain of dependent instructions", "use independent accumulators, and unroll";
};

/// Nearly every mistake adds instructions, so this is named only where nothing else is.
const MORE_WORK: [Rule; 1] = rules! { more_work: "more work", "check the input size and the loop counts"; };

pub fn of_kernel(row: &Row, verdict: Verdict, clocks: [Option<f64>; 2]) -> Vec<Cause> {
    // Where only one size moved, its change is the one to account for.
    let finding = row.findings.iter().find(|finding| finding.metric == DURATION && finding.verdict == verdict);
    let Some((base, head)) = finding.and_then(|finding| finding.base.zip(finding.head)) else { return Vec::new() };
    between([View::base(row), View::head(row)], [base, head], clocks)
}

/// Each pair has base first.
pub fn between(mut sides: [View; 2], mut times: [f64; 2], mut clocks: [Option<f64>; 2]) -> Vec<Cause> {
    if times[1] < times[0] {
        sides.reverse();
        times.reverse();
        clocks.reverse();
    }
    let [fast, slow] = sides;
    ranked(&Change { fast, slow, slowdown: times[1] / times[0], clocks_hz: clocks[0].zip(clocks[1]) })
}

pub fn ranked(change: &Change) -> Vec<Cause> {
    let apply = |rule: &Rule| {
        let found = cause(rule.code, rule.title, (rule.test)(change)?, rule.advice);
        Some(if change.slow.is_head {
            found
        } else {
            Cause { title: format!("the base had {}", rule.title), advice: None, ..found }
        })
    };
    let rules: &[Rule] = if npu::is_npu(change.slow) { &npu::RULES } else { &RULES };
    let causes: Vec<_> = rules.iter().filter_map(apply).take(3).collect();
    if causes.is_empty() { MORE_WORK.iter().filter_map(apply).collect() } else { causes }
}

/// A group or the total, whose members carry their own causes.
pub fn of_sum(row: &Row, new_kernels: usize) -> Vec<Cause> {
    let both = |name| View::base(row).get(name).zip(View::head(row).get(name));
    let slower = row.time_verdict() == Some(Verdict::Regressed);
    let added = both(LAUNCHES).filter(|(base, head)| slower && head > base).map(|(base, head)| {
        let new =
            if new_kernels > 0 { format!(", with {}", words::count(new_kernels, "new kernel")) } else { String::new() };
        cause(
            "more_work",
            "more work",
            format!("launches {} to {}{new}", number(base), number(head)),
            "check the loop counts, and what launches the added kernels",
        )
    });
    let timeline_grew =
        row.findings.iter().any(|finding| is_timeline(&finding.metric) && finding.verdict == Verdict::Regressed);
    let waits = both(SPAN)
        .zip(both(IDLE_SHARE))
        .filter(|((base, head), _)| timeline_grew && !slower && head > base)
        .map(|(span, idle)| {
            let shown = |name, (base, head)| {
                format!("{} to {}", words::metric_value(name, base), words::metric_value(name, head))
            };
            let evidence = format!(
                "span {} and idle share {}, with kernels no slower",
                shown(SPAN, span),
                shown(IDLE_SHARE, idle)
            );
            cause(
                "host_bound",
                "waiting for the host",
                evidence,
                "look for an added sync or copy, a lost graph or lost overlap",
            )
        });
    added.into_iter().chain(waits).collect()
}

impl Change<'_> {
    /// A figure of the fast and the slow side.
    pub fn both(&self, figure: impl Fn(View) -> Option<f64>) -> Option<(f64, f64)> {
        figure(self.fast).zip(figure(self.slow))
    }

    pub fn metric(&self, name: &str) -> Option<(f64, f64)> {
        self.both(|side| side.get(name))
    }

    fn growth(&self, name: &str) -> Option<f64> {
        self.metric(name).map(|(fast, slow)| slow / fast)
    }

    /// The part of the slowdown that a factor accounts for. Factors multiply, so parts are of logarithms.
    pub fn part(&self, factor: f64) -> f64 {
        factor.ln() / self.slowdown.ln()
    }

    /// Added events for each cycle that a multiprocessor lost. Too few cannot be the cause, whatever their ratio.
    fn per_lost_cycle(&self, added: f64) -> Option<f64> {
        Some(added / (self.slow.get(MULTIPROCESSORS)? * self.slow.get(CYCLES)? * (1.0 - 1.0 / self.slowdown)))
    }

    /// For what a summary page states only where it stands out: `usual` stands in on a fast side that was profiled alike.
    fn flagged(&self, figure: impl Fn(View) -> Option<f64>, usual: f64) -> Option<(Option<f64>, f64, f64)> {
        let is_summary = |side: View| side.get(INSTRUCTIONS).is_some() && side.get(GLOBAL_LOAD_SECTORS).is_none();
        let fast = figure(self.fast);
        Some((fast, fast.or((is_summary(self.fast) && is_summary(self.slow)).then_some(usual))?, figure(self.slow)?))
    }

    /// From base to head.
    pub fn shown(&self, (fast, slow): (impl Into<Option<f64>>, f64), text: impl Fn(f64) -> String) -> String {
        let (fast, slow) = (fast.into().map_or("unreported".to_owned(), &text), text(slow));
        if self.slow.is_head { format!("{fast} to {slow}") } else { format!("{slow} to {fast}") }
    }

    /// The part of the cycles that an instruction lost which went to these stalls, with the stalls themselves.
    fn stalled(&self, names: &[&str]) -> Option<(f64, (Option<f64>, f64))> {
        let (fast_cycles, slow_cycles) = self.metric(WARP_CYCLES)?;
        let stalls = |side: View| names.iter().filter_map(|name| side.get(name)).reduce(|sum, cycles| sum + cycles);
        let (known, fast, slow) = self.flagged(stalls, 0.3 * fast_cycles)?;
        (self.part(slow_cycles / fast_cycles) >= 0.3)
            .then(|| ((slow - fast) / (slow_cycles - fast_cycles), (known, slow)))
    }
}

pub fn share(fraction: f64) -> String {
    format!("{}%", number(fraction * 100.0))
}

pub fn clock_drop(change: &Change) -> Option<String> {
    let clocks = change.clocks_hz.or(change.metric(CLOCK))?;
    let same_cycles = change.growth(CYCLES).is_none_or(|growth| change.part(growth) < 0.5);
    (change.part(clocks.0 / clocks.1) >= 0.7 && same_cycles)
        .then(|| format!("clock {} MHz", change.shown(clocks, |hz| format!("{:.0}", hz / 1e6))))
}

fn tensor_cores_unused(change: &Change) -> Option<String> {
    /// Without the count of operations: more than the moves that borrow the pipe make up.
    const CLEAR_USE: f64 = 0.1;
    let instructions = change.metric(INSTRUCTIONS).filter(|(fast, slow)| slow > fast)?;
    let more = format!("instructions {}", change.shown(instructions, number));
    if let Some(flops) = change.metric(TENSOR_FLOPS) {
        return (flops.1 < 0.25 * flops.0)
            .then(|| format!("tensor operations {}, {more}", change.shown(flops, number)));
    }
    let fast = change.fast.get(TENSOR_PIPE).filter(|share| *share >= CLEAR_USE)?;
    // A summary page names the tensor pipe only while it is the busiest.
    let gone = change
        .slow
        .get(TENSOR_PIPE)
        .map_or(instructions.1 > 2.0 * instructions.0, |slow| slow * change.slowdown < 0.25 * fast);
    gone.then(|| format!("the tensor pipe, at {} on one side, is idle on the other; {more}", share(fast)))
}

fn double_precision(change: &Change) -> Option<String> {
    // On cards with few FP64 units, and through conversions, a small share of the peak costs much.
    let (fast, slow) = change.metric(FP64_OF_PEAK)?;
    let appeared = slow >= 0.002
        && slow * change.slowdown
            > 4.0 * fast * change.growth(INSTRUCTIONS).map_or(1.0, |growth| growth.clamp(1.0, 2.0));
    let evidence = change.metric(FP64_FLOPS).map(|flops| format!("FP64 operations {}", change.shown(flops, number)));
    appeared.then(|| evidence.unwrap_or_else(|| format!("FP64 rate {} of peak", change.shown((fast, slow), share))))
}

fn local_memory(change: &Change) -> Option<String> {
    let (fast, slow) = change.both(|side| side.local_sectors())?;
    let beyond_work =
        slow > 1.5 * fast * change.both(|side| side.flops()).map_or(1.0, |(fast, slow)| (slow / fast).max(1.0));
    (slow > 0.0 && (fast == 0.0 || beyond_work) && change.per_lost_cycle(slow - fast)? >= 0.02)
        .then(|| format!("local sectors {}", change.shown((fast, slow), number)))
}

/// The share of its warps' lanes that a block fills.
fn lane_use(side: View) -> Option<f64> {
    side.get(BLOCK_THREADS).map(|threads| threads / ((threads / WARP).ceil() * WARP))
}

fn partial_warps(change: &Change) -> Option<String> {
    let (lanes, threads) = (change.both(lane_use)?, change.metric(BLOCK_THREADS)?);
    (change.part(lanes.0 / lanes.1) >= 0.2).then(|| {
        format!("threads a block {}, lanes in use {}", change.shown(threads, number), change.shown(lanes, share))
    })
}

fn small_grid(change: &Change) -> Option<String> {
    /// Without counters: about half of what a large GPU keeps resident.
    const FILLING_THREADS: f64 = 131_072.0;
    let blocks = change.metric(BLOCKS).filter(|(fast, slow)| slow < fast)?;
    let lost = |fill: &dyn Fn(View) -> Option<f64>| change.both(fill).map(|(fast, slow)| fast.min(1.0) / slow.min(1.0));
    // ncu rounds a very small number of waves to zero.
    let of_slots = lost(&|side| side.get(WAVES).map(|waves| waves.max(0.005)))
        .or(lost(&|side| Some(side.threads()? / FILLING_THREADS)))?;
    let of_multiprocessors = lost(&|side| side.ratio(BLOCKS, MULTIPROCESSORS)).unwrap_or(1.0);
    let device =
        change.slow.get(MULTIPROCESSORS).map(|count| format!(" on {count} multiprocessors")).unwrap_or_default();
    (change.part(of_slots.max(of_multiprocessors)) >= 0.4)
        .then(|| format!("blocks {}{device}", change.shown(blocks, number)))
}

/// Accesses that take more passes than they need, if the added ones are at least `least` a lost cycle.
fn excess(change: &Change, actual: &str, ideal: &str, least: f64) -> Option<String> {
    let (known, fast, slow) =
        change.flagged(|side| side.ratio(actual, ideal).or((side.get(actual)? == 0.0).then_some(1.0)), 1.0)?;
    let added = change.slow.get(ideal)? * (slow - fast);
    (slow >= 1.2 * fast && change.per_lost_cycle(added)? >= least).then(|| change.shown((known, slow), number))
}

fn uncoalesced_access(change: &Change) -> Option<String> {
    Some(format!("sectors moved for each one needed, {}", excess(change, GLOBAL_SECTORS, IDEAL_GLOBAL_SECTORS, 0.03)?))
}

fn bank_conflicts(change: &Change) -> Option<String> {
    Some(format!(
        "wavefronts for each one needed, {}",
        excess(change, SHARED_WAVEFRONTS, IDEAL_SHARED_WAVEFRONTS, 0.25)?
    ))
}

fn lost_reuse(change: &Change) -> Option<String> {
    let Some(requests) = change.metric(GLOBAL_LOAD_REQUESTS) else {
        let bytes = change.both(|side| side.shared_bytes()).filter(|(fast, slow)| *fast >= 1024.0 && *slow == 0.0)?;
        return Some(format!("shared memory a block {} bytes", change.shown(bytes, number)));
    };
    // Narrower loads add requests alone, and scattered ones add sectors alone.
    let loads = (requests.1 / requests.0).min(change.growth(GLOBAL_LOAD_SECTORS)?);
    let arithmetic = change
        .both(|side| side.flops().filter(|flops| *flops > 0.0))
        .map(|(fast, slow)| slow / fast)
        .or(change.growth(INSTRUCTIONS))?;
    (loads >= 1.4 * arithmetic.max(1.0) && change.part(loads) >= 0.4)
        .then(|| format!("global loads {} for much the same arithmetic", change.shown(requests, number)))
}

fn low_occupancy(change: &Change) -> Option<String> {
    let resources = [
        ("registers", change.metric(REGISTERS)),
        ("estimated registers", change.metric(ESTIMATED_REGISTERS)),
        ("shared bytes", change.both(|side| side.shared_bytes())),
        ("threads a block", change.metric(BLOCK_THREADS)),
    ];
    let moved = resources.into_iter().filter_map(|(name, pair)| {
        Some(format!("{name} {}", change.shown(pair.filter(|(fast, slow)| fast != slow)?, number)))
    });
    let moved = moved.collect::<Vec<_>>().join(", ");
    let Some(occupancy) = change.metric(THEORETICAL_OCCUPANCY) else {
        // Without counters: the resident threads of a recent data-centre GPU.
        let resident = |side: View| {
            Some(
                (65_536.0 / side.get(REGISTERS)?)
                    .min(228e3 / side.shared_bytes()?.max(1.0) * side.get(BLOCK_THREADS)?)
                    .min(2048.0),
            )
        };
        let (fast, slow) = change.both(resident)?;
        return (fast >= 1.9 * slow && change.part(fast / slow) >= 0.4).then_some(moved);
    };
    let fewer_warps = change.metric(OCCUPANCY).map_or(occupancy.0 / occupancy.1, |(fast, slow)| fast / slow);
    let exposed = change.growth(ISSUE).is_none_or(|growth| change.part(1.0 / growth) >= 0.3);
    let limiter = change.slow.occupancy_limiter().map(|limiter| format!(", limited by {limiter}")).unwrap_or_default();
    (occupancy.0 >= 1.15 * occupancy.1 && change.part(fewer_warps) >= 0.4 && exposed)
        .then(|| format!("occupancy {}{limiter}; {moved}", change.shown(occupancy, share)))
}

fn barrier_wait(change: &Change) -> Option<String> {
    let (part, cycles) = change.stalled(&[STALL_BARRIER])?;
    (part >= 0.5).then(|| format!("barrier stalls {} cycles an instruction", change.shown(cycles, number)))
}

fn divergence(change: &Change) -> Option<String> {
    let threads = change.metric(ACTIVE_THREADS)?;
    let of_blocks = change.both(lane_use).map_or(1.0, |(fast, slow)| fast / slow);
    let idler = threads.0 / threads.1 / of_blocks;
    (idler >= 1.1 && change.part(idler) >= 0.4)
        .then(|| format!("active threads an instruction {}", change.shown(threads, number)))
}

fn dependency_chain(change: &Change) -> Option<String> {
    // Conflicts make every use of shared memory wait, however independent.
    let (part, cycles) =
        change.stalled(&[STALL_WAIT, STALL_SHORT_SCOREBOARD]).filter(|_| bank_conflicts(change).is_none())?;
    let eligible = change.metric(ELIGIBLE_WARPS).filter(|(fast, slow)| slow < fast && *slow < 1.5)?;
    (part >= 0.5).then(|| {
        format!(
            "dependency stalls {} cycles an instruction, eligible warps {}",
            change.shown(cycles, number),
            change.shown(eligible, number)
        )
    })
}

fn more_work(change: &Change) -> Option<String> {
    let (what, amounts) = change
        .metric(INSTRUCTIONS)
        .map(|counts| ("instructions", counts))
        .or(change.both(|side| side.threads()).map(|counts| ("threads", counts)))?;
    // A launch's fixed cost lets the work grow somewhat faster than the time.
    (0.6..=2.0)
        .contains(&change.part(amounts.1 / amounts.0))
        .then(|| format!("{what} {}, at much the same rate", change.shown(amounts, number)))
}
