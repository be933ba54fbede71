//! A device as PyTorch and nvbench list it.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Device {
    pub id: u64,
    pub name: String,
}
