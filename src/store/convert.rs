//! Converts between the latest stored types and the runtime types.

use anyhow::{Error, Result, anyhow, ensure};

use super::format::{DAMAGED, latest as stored};
use crate::kernel::{KernelFilter, Kind, Pattern, RowKey};
use crate::metric;
use crate::model::history::{Night, NightRow};
use crate::model::measurement::{Measurement, RunFacts};
use crate::model::run::Health;
use crate::model::selection::LaunchSelection;
use crate::model::series::{CardSpread, ConfigTimes, Profile, Series, SourceLine};
use crate::model::target::Target;

/// No launch takes three centuries, and sums of longer times would overflow.
const MAX_DURATION_NS: f64 = 1e19;

fn all<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

impl TryFrom<stored::Measurement> for Measurement {
    type Error = Error;

    fn try_from(stored: stored::Measurement) -> Result<Self> {
        validate(&stored).map_err(|fault| anyhow!("{DAMAGED}: {fault}"))?;
        let stored::Selection { warmup_launches, launch_skip, launch_count, keep_last } = stored.selection;
        Ok(Self {
            workload: stored.workload,
            target: stored.target.into(),
            commit: stored.commit,
            dirty: stored.dirty,
            measured_at: stored.measured_at,
            tools: stored.tools,
            command: stored.command,
            env: stored.env,
            filter: KernelFilter {
                kernels: patterns(&stored.filter.kernels)?,
                exclude: patterns(&stored.filter.exclude)?,
            },
            selection: LaunchSelection { warmup_launches, launch_skip, launch_count, keep_last },
            warmup_runs: stored.warmup_runs,
            notes: stored.notes,
            runs: all(stored.runs),
            metrics: stored.timeline,
            series: all(stored.kernels),
        })
    }
}

/// Refuses what parses but could not have been measured. Later stages rely on this.
fn validate(measurement: &stored::Measurement) -> Result<()> {
    let runs = measurement.runs.len();
    ensure!(runs > 0 && !measurement.kernels.is_empty(), "it holds no run or no kernel");
    ensure!(
        measurement.timeline.values().all(|column| column.len() == runs),
        "the timeline does not have a value for each of the {runs} runs"
    );
    for series in &measurement.kernels {
        let of_configs = series.configs.iter().map(|config| &config.duration_ns).filter(|column| !column.is_empty());
        let mut columns = [&series.duration_ns].into_iter().chain(series.metrics.values()).chain(of_configs);
        ensure!(
            series.launches.len() == runs && columns.all(|column| column.len() == runs),
            "`{}` does not have a value for each of the {runs} runs",
            series.symbol
        );
        let is_possible = |(&launches, duration): (&u64, &Option<f64>)| match duration {
            Some(duration) => launches > 0 && (0.0..MAX_DURATION_NS).contains(duration),
            None => launches == 0,
        };
        let was_launched = series.duration_ns.iter().any(Option::is_some);
        ensure!(
            was_launched && series.launches.iter().zip(&series.duration_ns).all(is_possible),
            "`{}` has an impossible duration",
            series.symbol
        );
    }
    Ok(())
}

fn patterns(texts: &[String]) -> Result<Vec<Pattern>> {
    texts.iter().map(|text| text.parse().map_err(|fault| anyhow!("{DAMAGED}: {fault}"))).collect()
}

impl From<Measurement> for stored::Measurement {
    fn from(measurement: Measurement) -> Self {
        let LaunchSelection { warmup_launches, launch_skip, launch_count, keep_last } = measurement.selection;
        Self {
            workload: measurement.workload,
            target: measurement.target.into(),
            commit: measurement.commit,
            dirty: measurement.dirty,
            measured_at: measurement.measured_at,
            tools: measurement.tools,
            command: measurement.command,
            env: measurement.env,
            filter: stored::Filter {
                kernels: all(measurement.filter.kernels),
                exclude: all(measurement.filter.exclude),
            },
            selection: stored::Selection { warmup_launches, launch_skip, launch_count, keep_last },
            warmup_runs: measurement.warmup_runs,
            notes: measurement.notes,
            runs: all(measurement.runs),
            timeline: measurement.metrics,
            kernels: all(measurement.series),
        }
    }
}

/// Converts both ways between types that have the same fields.
macro_rules! same_fields {
    ($name:ident: $($field:ident),*) => {
        impl From<stored::$name> for $name {
            fn from(stored::$name { $($field),* }: stored::$name) -> Self {
                Self { $($field),* }
            }
        }

        impl From<$name> for stored::$name {
            fn from($name { $($field),* }: $name) -> Self {
                Self { $($field),* }
            }
        }
    };
}

same_fields!(Target: backend, device, modes);
same_fields!(ConfigTimes: grid, block, inputs, duration_ns);
same_fields!(CardSpread: cards, range);
same_fields!(SourceLine: file, line, share, text);

impl From<stored::RunFacts> for RunFacts {
    fn from(run: stored::RunFacts) -> Self {
        let stored::RunFacts { exclusive, disturbance, power_capped, sm_clock_mhz, temperature_c, .. } = run;
        let health = Health { exclusive, disturbance, power_capped, sm_clock_mhz, temperature_c };
        Self { card: run.card, health, unselected_ns: run.unselected_ns, outliers: run.outliers, stalls: run.stalls }
    }
}

impl From<RunFacts> for stored::RunFacts {
    fn from(RunFacts { card, health, unselected_ns, outliers, stalls }: RunFacts) -> Self {
        let Health { exclusive, disturbance, power_capped, sm_clock_mhz, temperature_c } = health;
        Self {
            card,
            exclusive,
            disturbance,
            power_capped,
            sm_clock_mhz,
            temperature_c,
            unselected_ns,
            outliers,
            stalls,
        }
    }
}

impl From<stored::Series> for Series {
    fn from(series: stored::Series) -> Self {
        Self {
            key: RowKey::new(series.kind.into(), &series.symbol),
            launches: series.launches,
            duration_ns: series.duration_ns,
            metrics: series.metrics,
            configs: all(series.configs),
            card_spread: series.card_spread.map(Into::into),
            profile: series
                .profile
                .map(|profile| Profile { counters: profile.counters, hot_lines: all(profile.hot_lines) }),
        }
    }
}

impl From<Series> for stored::Series {
    fn from(series: Series) -> Self {
        Self {
            symbol: series.key.symbol().to_owned(),
            kind: series.key.kind.into(),
            launches: series.launches,
            duration_ns: series.duration_ns,
            metrics: series.metrics,
            configs: all(series.configs),
            card_spread: series.card_spread.map(Into::into),
            profile: series
                .profile
                .map(|profile| stored::Profile { counters: profile.counters, hot_lines: all(profile.hot_lines) }),
        }
    }
}

impl From<stored::Kind> for Kind {
    fn from(kind: stored::Kind) -> Self {
        match kind {
            stored::Kind::Kernel => Self::Kernel,
            stored::Kind::Transfer => Self::Transfer,
            stored::Kind::Reported => Self::Reported,
            stored::Kind::Group => Self::Group,
            stored::Kind::Total => Self::Total,
        }
    }
}

impl From<Kind> for stored::Kind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Kernel => Self::Kernel,
            Kind::Transfer => Self::Transfer,
            Kind::Reported => Self::Reported,
            Kind::Group => Self::Group,
            Kind::Total => Self::Total,
        }
    }
}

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
