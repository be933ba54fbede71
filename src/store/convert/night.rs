//! Converts the nights of the history.

use crate::metric;
use crate::model::history::{Night, NightRow};
use crate::store::format::latest as stored;

impl From<stored::Night> for Night {
    fn from(night: stored::Night) -> Self {
        let stored::Night { id, workload, commit, dirty, measured_at, cards, tools, command, sm_clock_mhz, .. } = night;
        let (target, disturbed) = (night.target.map(Into::into), night.disturbed);
        Self {
            id,
            workload,
            target,
            commit,
            dirty,
            measured_at,
            cards,
            tools,
            command,
            sm_clock_mhz,
            disturbed,
            file: None,
        }
    }
}

impl From<Night> for stored::Night {
    fn from(night: Night) -> Self {
        let Night { id, workload, commit, dirty, measured_at, cards, tools, command, sm_clock_mhz, .. } = night;
        let (target, disturbed) = (night.target.map(Into::into), night.disturbed);
        Self { id, workload, target, commit, dirty, measured_at, cards, tools, command, sm_clock_mhz, disturbed }
    }
}

impl From<stored::NightRow> for NightRow {
    fn from(row: stored::NightRow) -> Self {
        let identity = row.identity.unwrap_or_else(|| row.name.clone());
        Self { name: row.name, identity, kind: row.kind.into(), metrics: row.metrics }
    }
}

impl From<NightRow> for stored::NightRow {
    fn from(NightRow { name, identity, kind, mut metrics }: NightRow) -> Self {
        metrics.retain(|metric, _| !Self::FIELDS.contains(&metric.as_str()));
        let identity = if identity == name { None } else { Some(identity) };
        Self { name, identity, kind: kind.into(), profiled: metrics.contains_key(metric::INSTRUCTIONS), metrics }
    }
}
