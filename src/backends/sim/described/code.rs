//! The PTX that a workload simulates.

use std::collections::BTreeMap;
use std::path::Path;

use ptx_sim::Assembled;

use crate::failure::Failure;
use crate::input;

pub struct Code {
    /// The name that error messages use.
    pub name: String,
    pub text: String,
    /// What ptxas reported, by symbol. A `.ptx` source has no such report.
    pub assembled: BTreeMap<String, Assembled>,
}

/// Invalid UTF-8 is replaced, since comments and file names in PTX may be in any encoding.
pub fn read_ptx(path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let read = input::open_text(path).and_then(|mut text| Ok(text.read_to_end(&mut bytes)?));
    read.map_err(|error| Failure::new(format!("{}: {error:#}", path.display())))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
