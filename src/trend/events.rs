//! What happened around the measurements: renamed kernels, missed nights, and changes of tools and commands.

use std::collections::{BTreeMap, HashMap};

use crate::kernel::{KernelName, Kind};
use crate::model::history::{Night, Series, Timeline};
use crate::words;

/// How close in time two kernels of different functions must be to count as one.
const SAME_TIME: f64 = 1.1;
const DAY_S: i64 = 86_400;

/// Continues a series that ends with the one that starts on the next night, where nothing else could be meant.
pub fn join_renamed(timeline: &mut Timeline) {
    let mut turnovers = BTreeMap::<u32, [Vec<usize>; 2]>::new();
    let is_sound = |night: &u32| timeline.nights[*night as usize].disturbed.is_none();
    let kernels = timeline.series.iter().enumerate().filter(|(_, series)| series.kind == Kind::Kernel);
    for (place, series) in kernels.filter(|_| timeline.nights.iter().all(|night| night.workload.is_some())) {
        let (Some(first), Some(last)) = (series.points.first(), series.points.last()) else { continue };
        let next = (last.night + 1..timeline.nights.len() as u32).find(is_sound);
        next.into_iter().for_each(|next| turnovers.entry(next).or_default()[0].push(place));
        turnovers.entry(first.night).or_default()[1].push(place);
    }
    for [gone, new] in turnovers.into_values().filter(|[gone, new]| !gone.is_empty() && !new.is_empty()) {
        for (old, young) in successions(&timeline.series, [gone, new]) {
            let mut old = std::mem::take(&mut timeline.series[old]);
            let young = &mut timeline.series[young];
            old.renamed.push((old.points.len(), old.identity));
            old.points.append(&mut young.points);
            (young.points, young.renamed) = (old.points, old.renamed);
        }
    }
    timeline.series.retain(|series| !series.points.is_empty());
}

/// Pairs kernels by their function, and those whose function has no match by their time.
/// A library's upgrade can rename thousands at once, so the possible pairs are never listed.
fn successions(series: &[Series], sides: [Vec<usize>; 2]) -> Vec<(usize, usize)> {
    let mut functions = HashMap::<String, [Vec<usize>; 2]>::new();
    for (side, places) in sides.into_iter().enumerate() {
        for place in places {
            functions.entry(KernelName::parse(&series[place].identity).function).or_default()[side].push(place);
        }
    }
    let (mut pairs, mut gone, mut new) = (Vec::new(), Vec::new(), Vec::new());
    for [old, young] in functions.values() {
        match (&old[..], &young[..]) {
            ([old], [young]) => pairs.push((*old, *young)),
            (old, []) => gone.extend(old),
            ([], young) => new.extend(young),
            _ => {}
        }
    }
    let only_alike = |&old: &usize| {
        let young = only(&new, |young| are_alike(&series[old], &series[young]))?;
        only(&gone, |rival| are_alike(&series[rival], &series[young])).map(|_| (old, young))
    };
    pairs.extend(gone.iter().filter_map(only_alike));
    pairs
}

fn only(places: &[usize], fits: impl Fn(usize) -> bool) -> Option<usize> {
    let mut fitting = places.iter().copied().filter(|place| fits(*place));
    fitting.next().filter(|_| fitting.next().is_none())
}

fn are_alike(old: &Series, young: &Series) -> bool {
    let ratio = old.points.last().zip(young.points.first()).map(|(last, first)| first.value / last.value);
    old.launches[1] == young.launches[0] && ratio.is_some_and(|ratio| ratio.max(1.0 / ratio) <= SAME_TIME)
}

/// What differs between two nights, apart from the code and the card.
pub fn differences(before: &Night, after: &Night) -> Vec<String> {
    let changed = |(tool, new): (&String, &String)| {
        before.tools.get(tool).filter(|old| *old != new).map(|old| format!("{tool} went from `{old}` to `{new}`"))
    };
    let command = (before.command != after.command).then(|| "the command changed".to_owned());
    after.tools.iter().filter_map(changed).chain(command).collect()
}

/// For each night, what is remarkable about it.
pub fn remarks(timeline: &Timeline) -> Vec<Vec<String>> {
    let gap = |[before, after]: &[Night; 2]| Some(after.measured_at?.as_second() - before.measured_at?.as_second());
    let mut gaps: Vec<_> = timeline.nights.array_windows().filter_map(gap).collect();
    gaps.sort_unstable();
    let usual = gaps.get(gaps.len() / 2).map_or(DAY_S, |gap| DAY_S.max(*gap));
    let since_previous = timeline.nights.array_windows().map(|pair| {
        let missed = gap(pair).map(|gap| (gap + usual / 2) / usual - 1).filter(|missed| *missed > 0);
        let missed = missed.map(|missed| format!("{} missed before it", words::count(missed as usize, "night")));
        differences(&pair[0], &pair[1]).into_iter().chain(missed).collect()
    });
    let with_own = |(mut remarks, night): (Vec<String>, &Night)| {
        remarks.extend(night.disturbed.iter().map(|reason| format!("left out, since {reason}")));
        remarks
    };
    [Vec::new()].into_iter().chain(since_previous).zip(&timeline.nights).map(with_own).collect()
}
