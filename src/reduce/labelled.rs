//! Runs whose launches are labelled as set-up or as work.

use super::launches::{self, Launches};
use super::options::ReduceOptions;
use super::steps::{self, Phases, Search};
use crate::model::measurement::Basis;
use crate::model::run::Run;

pub struct Labelled<'a> {
    pub runs: &'a [Run],
    pub rows: Vec<Launches>,
    pub basis: Basis,
    /// This is empty where the runs have no sequence.
    pub phases: Vec<Phases>,
}

impl<'a> Labelled<'a> {
    pub fn new(runs: &'a [Run], options: &ReduceOptions, search: Search) -> Self {
        let mut labelled = Self { runs, rows: launches::by_row(runs), basis: Basis::NotSought, phases: Vec::new() };
        // Described launches, a mean and a process's wall time have no sequence of launches.
        let has_sequence = |run: &Run| {
            let target = run.target();
            !target.is_described() && !target.is_wall_time() && run.summarised.is_none() && !run.has_only_results
        };
        if runs.iter().all(has_sequence) {
            let facts = launches::trace_facts(&labelled.rows, runs, &options.filter);
            let search = if options.searches() { search } else { Search::Off };
            (labelled.basis, labelled.phases) = steps::find(runs, &facts, options.selection, search);
        }
        labelled
    }
}
