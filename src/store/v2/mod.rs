//! Format 2 of baselines, `measurement.json` and the history, and the migrations from format 1.
//!
//! Users keep these files in git for years, so these types never change. A new field makes a new format.

mod measurement;

pub use self::measurement::*;
pub use super::v1::{
    BriefRow, CardSpread, ConfigTimes, Fault, Filter, Kind, Night, NightFile, NightRow, Profile, RunFacts, Selection,
    SourceLine, Target,
};
