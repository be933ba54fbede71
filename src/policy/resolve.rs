//! A policy and a workload's rows in, the terms of each row, each group and the total out.

use super::settings::{GateLevel, Policy};
use super::terms::{Gating, Terms, Threshold};
use crate::kernel::{Kind, RowKey};

/// What the terms of a row depend on. A time is that of all its launches in a run, on a side that has the row.
#[derive(Clone, Copy, Debug)]
pub struct RowTimes<'a> {
    pub key: &'a RowKey,
    pub base_ns: Option<f64>,
    pub head_ns: Option<f64>,
    /// The baseline's filter left the kernel out, so it must not count in head's sums either.
    pub is_newly_selected: bool,
}

pub struct Resolution<'a> {
    /// These are in the order of the rows that were given.
    pub rows: Vec<Terms<'a>>,
    /// The groups come in the manifest's order, and the total last.
    pub sums: Vec<Sum<'a>>,
}

/// A group or the total.
pub struct Sum<'a> {
    pub key: RowKey,
    /// The indices of the rows whose times it adds up.
    pub members: Vec<usize>,
    pub terms: Terms<'a>,
}

/// A kernel as a sum sees it.
struct Member {
    row: usize,
    is_report_only: bool,
    threshold: Option<f64>,
}

struct Resolver<'a, 'r> {
    policy: &'a Policy,
    rows: &'r [RowTimes<'r>],
    base_kernel_ns: f64,
    head_kernel_ns: f64,
    sums_are_comparable: bool,
}

/// Sums are not comparable where the sides count different launches, which would pass for a change in the program.
pub fn resolve<'a>(policy: &'a Policy, rows: &[RowTimes], sums_are_comparable: bool) -> Resolution<'a> {
    let kernels: Vec<_> = (0..rows.len()).filter(|&row| policy.selects_kernel(rows[row].key)).collect();
    let resolver = Resolver {
        policy,
        rows,
        base_kernel_ns: kernels.iter().filter_map(|&row| rows[row].base_ns).sum(),
        head_kernel_ns: kernels.iter().filter_map(|&row| rows[row].head_ns).sum(),
        sums_are_comparable,
    };
    let terms: Vec<_> = rows.iter().map(|row| resolver.row(row)).collect();
    let summed: Vec<_> = kernels.into_iter().filter(|&row| !rows[row].is_newly_selected).collect();
    let member = |row: usize| Member {
        row,
        is_report_only: terms[row].is_report_only(),
        threshold: terms[row].duration.threshold.given(),
    };

    let mut sums = Vec::new();
    let mut of_total: Vec<_> = summed.iter().copied().map(member).collect();
    for group in &policy.groups {
        let members = summed.iter().copied().filter(|&row| group.contains(rows[row].key)).map(member);
        let sum = resolver.sum(RowKey::new(Kind::Group, &group.name), members.collect());
        // A rule that loosens a group loosens its members' part of the total too.
        for member in of_total.iter_mut().filter(|member| group.contains(rows[member.row].key)) {
            member.is_report_only |= sum.terms.is_report_only();
            member.threshold = member.threshold.or(sum.terms.duration.threshold.given());
        }
        sums.push(sum);
    }
    sums.push(resolver.sum(RowKey::total(), of_total));
    Resolution { rows: terms, sums }
}

impl<'a> Resolver<'a, '_> {
    fn row(&self, row: &RowTimes) -> Terms<'a> {
        let policy = self.policy;
        if !row.key.is_kernel() {
            let gating = if row.key.kind == Kind::Transfer { Gating::Informational } else { Gating::Gated };
            return Terms::new(None, gating, Threshold::Usual).under_rules(policy, row.key, false);
        }
        if !policy.selects_kernel(row.key) {
            return Terms::new(None, Gating::Informational, Threshold::Usual);
        }
        let base_share = share(row.base_ns, self.base_kernel_ns);
        let head_share = share(row.head_ns, self.head_kernel_ns);
        let is_minor = base_share.unwrap_or(0.0).max(head_share.unwrap_or(0.0)) < policy.min_share;
        let is_grouped = policy.groups.iter().any(|group| group.contains(row.key));
        let is_gated = policy.gate == GateLevel::Kernels && !is_grouped && !is_minor;
        let gating = if is_gated { Gating::Gated } else { Gating::Informational };
        Terms::new(head_share.or(base_share), gating, Threshold::Usual).under_rules(policy, row.key, is_minor)
    }

    fn sum(&self, key: RowKey, mut members: Vec<Member>) -> Sum<'a> {
        // A sum of nothing but report-only members is shown whole, and gates nothing.
        let mut gating = Gating::Informational;
        if members.iter().any(|member| !member.is_report_only) {
            members.retain(|member| !member.is_report_only);
            gating = Gating::Gated;
        }
        let head_ns = members.iter().filter_map(|member| self.rows[member.row].head_ns).reduce(|sum, time| sum + time);
        let share = if key.kind == Kind::Group { share(head_ns, self.head_kernel_ns) } else { None };
        let mut terms = Terms::new(share, gating, self.threshold_of(&members)).under_rules(self.policy, &key, false);
        if terms.is_gated() && !self.sums_are_comparable {
            terms.duration.gating = Gating::Informational;
        }
        Sum { key, members: members.iter().map(|member| member.row).collect(), terms }
    }

    /// The members' thresholds, weighted by their time in the base, if that is looser than the usual one.
    fn threshold_of(&self, members: &[Member]) -> Threshold {
        if members.iter().all(|member| member.threshold.is_none()) {
            return Threshold::Usual;
        }
        let (mut allowed_ns, mut base_ns) = (0.0, 0.0);
        for member in members {
            let time = self.rows[member.row].base_ns.unwrap_or(0.0);
            allowed_ns += time * member.threshold.unwrap_or(self.policy.threshold);
            base_ns += time;
        }
        let threshold = allowed_ns / base_ns;
        if threshold > self.policy.threshold { Threshold::Members(threshold) } else { Threshold::Usual }
    }
}

fn share(time_ns: Option<f64>, whole_ns: f64) -> Option<f64> {
    if whole_ns > 0.0 { Some(time_ns? / whole_ns) } else { None }
}
