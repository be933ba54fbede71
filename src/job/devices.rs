//! Which devices a workload may use, and its turn on them.

use std::collections::BTreeSet;

use crate::backends::{Vendor, nvml};
use crate::manifest::Workload;
use crate::model::report::Problem;
use crate::store::lock::{self, Locks};
use crate::terminal::Progress;

/// A job that names no device may use any, and no machine has more.
const MAX_DEVICES: u32 = 16;

fn given(workload: &Workload, variable: &str) -> Option<String> {
    workload.program.env.get(variable).cloned().or_else(|| std::env::var(variable).ok())
}

/// The variable to set for the workload's `devices`, with its value.
///
/// An index counts among the devices that the job was given, so that it never reaches another job's card.
pub fn chosen(workload: &Workload) -> Result<Option<(&'static str, String)>, Problem> {
    let wanted = &workload.program.devices;
    let Some(variable) = crate::backends::capabilities(workload.backend)
        .vendor
        .filter(|_| !wanted.is_empty())
        .map(Vendor::visible_devices)
    else {
        return Ok(None);
    };
    let inherited = given(workload, variable);
    let given: Option<Vec<_>> =
        inherited.as_ref().map(|list| list.split(',').map(str::trim).filter(|device| !device.is_empty()).collect());
    let device = |device: &str| match (device.parse::<usize>(), &given) {
        (Ok(index), Some(given)) => given.get(index).map(|&device| device.to_owned()).ok_or_else(|| {
            let given = given.join(",");
            Problem::not_measured(format!(
                "`devices` names device {index}, but `{variable}` gives this job only `{given}`; indices count from 0 \
                 among those"
            ))
        }),
        _ => Ok(device.to_owned()),
    };
    let devices = wanted.iter().flat_map(|list| list.split(',')).map(str::trim).map(device);
    Ok(Some((variable, devices.collect::<Result<Vec<_>, _>>()?.join(","))))
}

/// Waits until no other perfgate job is measuring on a card that the workload may use.
pub fn take_turn(workload: &Workload, progress: &Progress) -> Result<Locks, Problem> {
    let Some(vendor) = crate::backends::capabilities(workload.backend).vendor else { return Ok(Locks::default()) };
    let visible = chosen(workload)?.map(|(_, devices)| devices).or_else(|| given(workload, vendor.visible_devices()));
    let named = |device: &dyn std::fmt::Display| format!("{vendor:?}-{device}").to_lowercase();
    let mut cards: BTreeSet<_> = match &visible {
        _ if vendor == Vendor::Nvidia => nvml::card_names(visible.as_deref()),
        Some(devices) => devices.split(',').map(|device| named(&device.trim())).collect(),
        None => (0..MAX_DEVICES).map(|device| named(&device)).collect(),
    };
    if cards.is_empty() && !crate::backends::capabilities(workload.backend).device_is_optional {
        cards.insert("device-0".to_owned());
    }
    let on_wait = |card: &str| progress.step(&format!("waiting for another perfgate job to finish with {card}"));
    lock::acquire(&cards, workload.schedule.lock_wait, on_wait)
        .map_err(|error| Problem::not_measured(format!("{error:#}")))
}
