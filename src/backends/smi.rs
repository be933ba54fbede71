//! The identity and health of Ascend and Moore Threads cards, from their vendors' tools before and after a run.

use std::collections::BTreeSet;

use super::attempt::Attempt;
use super::capabilities::Vendor;
use super::{nvml, tool};
use crate::failure::Failure;
use crate::formats::smi::{self, Card, Census};
use crate::hash::stable_hash;
use crate::model::run::{Device, Run};

/// Utilisation lingers a moment after perfgate's own last run.
const BUSY_PERCENT: u32 = 10;
const SETTLING: std::time::Duration = std::time::Duration::from_millis(500);

fn census(vendor: Vendor, attempt: &Attempt) -> Result<Census, Failure> {
    let (words, read): (&[&str], fn(&str) -> Census) = if vendor == Vendor::Ascend {
        (&["npu-smi", "info"], smi::ascend)
    } else {
        (&["mthreads-gmi"], smi::moore_threads)
    };
    let unknown = |cause: String| {
        Failure::new(format!("{cause}. A baseline belongs to a device model, which `{}` tells", words[0]))
    };
    let census = read(&tool::output_of(words, attempt).map_err(|failure| unknown(failure.message))?);
    if census.cards.is_empty() { Err(unknown(format!("`{}` lists no device", words.join(" ")))) } else { Ok(census) }
}

/// A neighbour that only holds memory does no harm.
fn disturbance(card: &Card) -> Option<String> {
    let pids = card.processes.as_deref().unwrap_or_default();
    let who = nvml::pids(pids);
    (card.busy_percent > if pids.is_empty() { BUSY_PERCENT } else { 0 })
        .then(|| format!("another process{who} keeps device {} {}% busy", card.number, card.busy_percent))
}

/// Makes a run, and fills in its cards' identity and health.
pub fn around(
    vendor: Vendor,
    attempt: &Attempt,
    measure: impl FnOnce() -> Result<Run, Failure>,
) -> Result<Run, Failure> {
    let visible = attempt.program.variable(vendor.visible_devices());
    let visible: BTreeSet<u32> =
        visible.to_string_lossy().split(',').filter_map(|number| number.trim().parse().ok()).collect();
    let mut before = census(vendor, attempt)?;
    if before
        .cards
        .iter()
        .any(|card| (visible.is_empty() || visible.contains(&card.number)) && disturbance(card).is_some())
    {
        crate::interrupt::sleep(SETTLING);
        before = census(vendor, attempt)?;
    }
    let mut run = measure()?;
    let after = census(vendor, attempt)?;
    // In a container, the profiler's numbers may not be the driver's.
    let is_listed = |numbers: &&BTreeSet<u32>| before.cards.iter().any(|card| numbers.contains(&card.number));
    let numbers = [&run.device_numbers, &visible].into_iter().find(is_listed).cloned();
    let is_used = |card: &&Card| {
        numbers.as_ref().map_or(card.number == before.cards[0].number, |numbers| numbers.contains(&card.number))
    };
    let (earlier, later) = (before.cards.iter().filter(is_used), after.cards.iter().filter(is_used));
    let has_neighbours = |card: &&Card| card.processes.as_ref().is_some_and(|pids| !pids.is_empty());
    let busy = earlier.clone().chain(later.clone().filter(has_neighbours)).find_map(disturbance);
    run.health.disturbance = busy.or(run.health.disturbance);
    run.health.exclusive = run.health.disturbance.is_none()
        && earlier.clone().chain(later.clone()).all(|card| card.processes.as_ref().is_some_and(Vec::is_empty));
    run.health.temperature_c = later.filter_map(|card| card.temperature_c).max();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let identity = |card: &Card| format!("{:08x}/{}", stable_hash(host.trim()), card.bus);
    run.devices =
        earlier.map(|card| Device { model: Some(card.model.clone()), uuid: Some(identity(card)), pci: None }).collect();
    run.tools.extend(before.driver.clone().map(|driver| ("driver".to_owned(), driver)));
    Ok(run)
}
