//! A device as PyTorch and nvbench list it.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Device {
    pub id: u64,
    pub name: String,
    #[serde(rename = "totalGlobalMem")]
    pub memory_bytes: Option<f64>,
}
