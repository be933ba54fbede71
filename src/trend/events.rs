//! What happened around the measurements, apart from changes of the code.

use crate::kernel::RowKey;
use crate::model::history::{Night, Timeline};

pub const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Clone, Debug)]
pub enum Event {
    ToolChanged {
        tool: String,
        old: String,
        new: String,
    },
    CommandChanged,
    CardChanged,
    /// The repeated work was found in another way than before, or for the first time.
    BasisChanged,
    LaunchesChanged {
        old: f64,
        new: f64,
    },
    SyncsChanged {
        old: f64,
        new: f64,
    },
    /// This many nights were missed before this one.
    NightsMissed(usize),
    /// The night is left out for this reason.
    Disturbed(String),
    UncommittedChanges,
    SameCommit,
    RenamedFrom(RowKey),
    Continues {
        series: String,
        old: RowKey,
    },
    /// This many further kernels got another name.
    MoreRenamed(usize),
    FirstSeen(Vec<String>),
}

/// What differs between two nights, apart from the code and the card.
pub fn between(before: &Night, after: &Night) -> Vec<Event> {
    let mut events = Vec::new();
    for (tool, new) in &after.tools {
        if let Some(old) = before.tools.get(tool).filter(|old| *old != new) {
            events.push(Event::ToolChanged { tool: tool.clone(), old: old.clone(), new: new.clone() });
        }
    }
    if before.command != after.command {
        events.push(Event::CommandChanged);
    }
    if before.basis() != after.basis() {
        events.push(Event::BasisChanged);
    }
    events
}

/// The events of each night of a timeline.
pub fn of_nights(timeline: &Timeline) -> Vec<Vec<Event>> {
    let nights = &timeline.nights;
    let mut gaps: Vec<_> = nights.array_windows().filter_map(|[before, after]| gap_seconds(before, after)).collect();
    gaps.sort_unstable();
    let usual_gap = gaps.get(gaps.len() / 2).map_or(SECONDS_PER_DAY, |gap| SECONDS_PER_DAY.max(*gap));
    let mut all = Vec::new();
    for (index, night) in nights.iter().enumerate() {
        let mut events = Vec::new();
        if index > 0 {
            let before = &nights[index - 1];
            events = between(before, night);
            let missed = gap_seconds(before, night).map_or(0, |gap| (gap + usual_gap / 2) / usual_gap - 1);
            if missed > 0 {
                events.push(Event::NightsMissed(missed as usize));
            }
        }
        events.extend(night.disturbed.clone().map(Event::Disturbed));
        all.push(events);
    }
    all
}

fn gap_seconds(before: &Night, after: &Night) -> Option<i64> {
    Some(after.measured_at?.as_second() - before.measured_at?.as_second())
}
