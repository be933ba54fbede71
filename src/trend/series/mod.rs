//! Stored nights in; the series that are judged, each with its terms, out.
//!
//! `follow` joins the nights' rows into tracks, `rounds` brings their loops to one count of rounds, `points` takes
//! their values, and `rescale` joins nights that found their work in different ways. `build` puts these together.

mod build;
mod follow;
mod points;
mod replacements;
mod rescale;
mod rounds;
mod rows;
mod terms;
mod track;
mod view;

pub use self::build::{of_csv, of_workload};
pub use self::terms::SeriesTerms;
