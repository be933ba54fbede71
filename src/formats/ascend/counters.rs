//! Ascend's counter columns under perfgate's names. A launch has a row of them for each core, or one for all.

use std::collections::BTreeMap;

use crate::formats::header::Header;
use crate::formats::options::ReadOptions;
use crate::formats::rows::Row;
use crate::metric::*;
use crate::model::run::Trace;

/// How the cores' values make up the launch's.
#[derive(Clone, Copy)]
enum Join {
    Most,
    Mean,
    Sum,
    /// Kept core by core, for each of the two kinds of core.
    CoreTime(usize),
}

/// Each entry starts with a column's key, less the `aic_` or `aiv_` that names the kind of core. The factor gives perfgate's unit.
const COLUMNS: &[(&str, &str, f64, Join)] = &[
    ("cube_time_us", CUBE_TIME, 1e3, Join::Most),
    ("mac_time_us", CUBE_TIME, 1e3, Join::Most),
    ("vec_time_us", VECTOR_TIME, 1e3, Join::Most),
    ("scalar_time_us", SCALAR_TIME, 1e3, Join::Most),
    ("mte1_time_us", FEED_TIME, 1e3, Join::Most),
    ("mte2_time_us", LOAD_TIME, 1e3, Join::Most),
    ("mte3_time_us", STORE_TIME, 1e3, Join::Most),
    ("fixpipe_time_us", STORE_TIME, 1e3, Join::Most),
    ("icache_miss_rate", INSTRUCTION_MISSES, 1.0, Join::Most),
    ("cube_fops", CUBE_OPERATIONS, 1.0, Join::Sum),
    ("vec_fops", VECTOR_OPERATIONS, 1.0, Join::Sum),
    ("read_hit_rate", L2_HITS, 0.01, Join::Mean),
    ("l2_cache_hit_rate", L2_HITS, 0.01, Join::Mean),
    ("read_main_memory_datas_kb", MOVED_BYTES, 1024.0, Join::Sum),
    ("write_main_memory_datas_kb", MOVED_BYTES, 1024.0, Join::Sum),
    ("l0a_read_bw_gb_s", CUBE_FEED_RATE, 1e9, Join::Most),
    ("l0b_read_bw_gb_s", CUBE_FEED_RATE, 1e9, Join::Most),
    ("ub_read_bw_vector_gb_s", VECTOR_FEED_RATE, 1e9, Join::Most),
    ("vec_total_cflt_ratio", CONFLICTS, 1.0, Join::Most),
    ("vec_ldu_cflt_ratio", CONFLICTS, 1.0, Join::Most),
    ("vec_stu_cflt_ratio", CONFLICTS, 1.0, Join::Most),
];

/// The columns of one table that are read.
pub struct Wanted(Vec<(usize, String, f64, Join)>);

impl Wanted {
    /// Only one of a launch's files may count its cores, since each repeats their times.
    pub fn of(header: &Header, options: &ReadOptions, counts_cores: bool) -> Self {
        let column = |(column, key): (usize, &String)| {
            let own = key.strip_prefix("aic_").or(key.strip_prefix("aiv_")).unwrap_or(key).replace("_exe_", "_");
            let (_, name, factor, join) = match key.as_str() {
                "aic_time_us" | "aicore_time_us" if counts_cores => ("", CORE_TIME, 1e3, Join::CoreTime(0)),
                "aiv_time_us" if counts_cores => ("", CORE_TIME, 1e3, Join::CoreTime(1)),
                _ => *COLUMNS.iter().find(|(known, ..)| *known == own)?,
            };
            Some((column, name.to_owned(), factor, join))
        };
        let named = header.titles.iter().enumerate().filter(|(_, title)| options.vendor_metrics.contains(title));
        let named = named.map(|(column, title)| (column, title.clone(), 1.0, Join::Mean));
        Self(header.keys.iter().enumerate().filter_map(column).chain(named).collect())
    }
}

#[derive(Clone, Default)]
pub struct Counters {
    /// Each value comes with the number of values in its mean.
    values: BTreeMap<String, (f64, f64)>,
    core_times: [Vec<f64>; 2],
}

impl Counters {
    pub fn take(&mut self, row: &mut Row, Wanted(wanted): &Wanted) {
        for (column, name, factor, join) in wanted {
            if let Some(value) = row.number(*column) {
                self.add(name, value * factor, *join);
            }
        }
    }

    fn add(&mut self, name: &str, value: f64, join: Join) {
        if let Join::CoreTime(kind) = join {
            return self.core_times[kind].push(value);
        }
        let (all, count) = self.values.entry(name.to_owned()).or_insert((0.0, 0.0));
        (*all, *count) = match join {
            Join::Most => (all.max(value), 1.0),
            Join::Mean => (*all + value, *count + 1.0),
            _ => (*all + value, 1.0),
        };
    }

    pub fn add_most(&mut self, name: &str, value: f64) {
        self.add(name, value, Join::Most);
    }

    pub fn add_core(&mut self, is_vector: bool, time_ns: f64) {
        self.add(CORE_TIME, time_ns, Join::CoreTime(is_vector.into()));
    }

    /// Sets the metrics of the trace's latest launch. An engine that is not used has times of zero.
    pub fn finish(self, trace: &mut Trace) {
        let longest = |times: &Vec<f64>| times.iter().copied().fold(0.0, f64::max);
        let slower = self.core_times.iter().max_by(|a, b| longest(a).total_cmp(&longest(b)));
        if let Some(times) = slower.filter(|times| longest(times) > 0.0) {
            trace.set_metric(CORE_TIME, longest(times));
            if times.len() > 1 {
                trace.set_metric(MEAN_CORE_TIME, times.iter().sum::<f64>() / times.len() as f64);
            }
        }
        self.values.iter().for_each(|(name, (all, count))| trace.set_metric(name, all / count));
    }
}
