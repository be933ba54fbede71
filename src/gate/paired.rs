//! What gets judged: each row paired with its baseline, then the groups, then the total.

use std::borrow::Cow;

use crate::kernel::{Kind, Pairing, RowKey, short_names};
use crate::model::measurement::Measurement;
use crate::model::series::Series;
use crate::policy::{self, Policy, RowTimes, Sum, Terms};

pub struct PairedRow<'a> {
    /// No other row has this name.
    pub name: String,
    /// The key is head's, unless only the base has the row.
    pub key: RowKey,
    pub base: Option<Cow<'a, Series>>,
    pub head: Option<Cow<'a, Series>>,
    pub terms: Terms<'a>,
    /// The baseline's filter left the kernel out.
    pub is_newly_selected: bool,
    /// A row that only the base has may have become the row of this name.
    pub successor: Option<String>,
    /// A sum lists those of its kernels that both sides have.
    pub members: Vec<Member>,
}

/// The mean launch of a sum's kernel on each side, and how often the base launches it.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub base_ns: f64,
    pub head_ns: f64,
    pub launches: f64,
}

impl PairedRow<'_> {
    pub fn both_sides(&self) -> Option<(&Series, &Series)> {
        Some((self.base.as_deref()?, self.head.as_deref()?))
    }
}

/// A row's series on each side, before it has a name and terms.
struct Sides<'a> {
    key: &'a RowKey,
    base: Option<&'a Series>,
    head: Option<&'a Series>,
    /// The index of the row that probably took its place.
    successor: Option<usize>,
}

pub fn paired_rows<'a>(base: Option<&'a Measurement>, head: &'a Measurement, policy: &'a Policy) -> Vec<PairedRow<'a>> {
    let sides = pair(&base.map(|base| selected(base, policy)).unwrap_or_default(), &selected(head, policy));
    let times: Vec<_> = sides.iter().map(|sides| times_of(sides, base)).collect();
    let sums_are_comparable = base.is_none_or(|base| base.selection.counts_like(&head.selection));
    let resolution = policy::resolve(policy, &times, sums_are_comparable);
    let names = short_names(sides.iter().map(|sides| &*sides.key.name));

    let mut rows = Vec::new();
    for (index, terms) in resolution.rows.into_iter().enumerate() {
        let own = &sides[index];
        rows.push(PairedRow {
            name: names[index].clone(),
            key: own.key.clone(),
            base: own.base.map(Cow::Borrowed),
            head: own.head.map(Cow::Borrowed),
            terms,
            is_newly_selected: times[index].is_newly_selected,
            successor: own.successor.map(|successor| names[successor].clone()),
            members: Vec::new(),
        });
    }
    rows.extend(resolution.sums.into_iter().map(|sum| summed(sum, &sides, base, head)));
    rows
}

fn selected<'a>(measurement: &'a Measurement, policy: &Policy) -> Vec<&'a Series> {
    measurement.series.iter().filter(|series| !series.key.is_kernel() || policy.selects_kernel(&series.key)).collect()
}

/// Head's rows come first and keep their indices. The rows that only the base has follow.
fn pair<'a>(base: &[&'a Series], head: &[&'a Series]) -> Vec<Sides<'a>> {
    let pairing = Pairing::new(base.iter().map(|series| &series.key), head.iter().map(|series| &series.key));
    let timings = |side: &[&Series]| side.iter().map(|series| series.timing()).collect::<Vec<_>>();
    let successors = pairing.likely_successors(&timings(base), &timings(head));
    let mut sides = Vec::new();
    for (index, series) in head.iter().enumerate() {
        let paired = pairing.base_of(index).map(|paired| base[paired]);
        sides.push(Sides { key: &series.key, base: paired, head: Some(series), successor: None });
    }
    for index in pairing.unpaired_base() {
        let successor = successors.get(&index).copied();
        sides.push(Sides { key: &base[index].key, base: Some(base[index]), head: None, successor });
    }
    sides
}

fn times_of<'a>(sides: &Sides<'a>, base: Option<&Measurement>) -> RowTimes<'a> {
    let is_new_kernel = sides.key.is_kernel() && sides.base.is_none();
    RowTimes {
        key: sides.key,
        base_ns: sides.base.map(Series::mean_time_ns),
        head_ns: sides.head.map(Series::mean_time_ns),
        is_newly_selected: is_new_kernel && base.is_some_and(|base| !base.filter.selects(&sides.key.name)),
    }
}

fn summed<'a>(sum: Sum<'a>, sides: &[Sides], base: Option<&Measurement>, head: &Measurement) -> PairedRow<'a> {
    let (mut of_base, mut of_head, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for member in sum.members.iter().map(|&row| &sides[row]) {
        of_base.extend(member.base);
        of_head.extend(member.head);
        if let (Some(base), Some(head)) = (member.base, member.head) {
            let (base_ns, head_ns) = (base.mean_duration_ns(), head.mean_duration_ns());
            members.push(Member { base_ns, head_ns, launches: base.mean_launches() });
        }
    }
    PairedRow {
        name: sum.key.symbol().to_owned(),
        base: base.and_then(|base| sum_series(&sum.key, &of_base, base)),
        head: sum_series(&sum.key, &of_head, head),
        key: sum.key,
        terms: sum.terms,
        is_newly_selected: false,
        successor: None,
        members,
    }
}

/// The total also carries the metrics of the whole workload.
fn sum_series<'a>(key: &RowKey, members: &[&Series], measurement: &Measurement) -> Option<Cow<'a, Series>> {
    let mut series = Series::sum(key.clone(), members)?;
    if key.kind == Kind::Total {
        series.metrics.clone_from(&measurement.metrics);
    }
    Some(Cow::Owned(series))
}
