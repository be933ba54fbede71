//! Barriers and calls.

use super::decoder::Decoder;
use super::{Action, Collective, Decoded};
use crate::sim::number::Type;
use crate::sim::program::Slot;
use crate::sim::program::names::Meaning;
use crate::sim::ptx::Operand;
use crate::sim::registers::{Condition, Register};

pub struct Barrier {
    pub id: Register,
    /// Absent where it is for the whole block.
    pub threads: Option<Register>,
    /// `bar.arrive` goes on.
    pub waits: bool,
    pub tally: Option<Tally>,
}

/// What `bar.red` makes of the threads' predicates.
#[derive(Clone, Copy)]
pub struct Tally {
    pub condition: Condition,
    pub target: Register,
    /// From the number of threads in which the predicate holds, and the number of all.
    pub result: fn(u32, u32) -> u32,
}

pub struct Call {
    /// Holds the function's address.
    pub callee: Register,
    /// In the caller's frame.
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

pub fn barrier(decoder: &mut Decoder) -> Decoded {
    decoder.skip(&["cta", "aligned"]);
    if decoder.has("warp") && decoder.has("sync") {
        return Ok(Action::Collective(Collective {
            members: decoder.source(Type::U32)?,
            offer: Box::new(|_, _| ()),
            take: Box::new(|_, _, _| ()),
        }));
    }
    let form = decoder.needs(&["sync", "arrive", "red"])?;
    let target = (form == "red").then(|| decoder.target()).transpose()?;
    let id = decoder.source(Type::U32)?;
    let threads = (decoder.rest().len() > target.iter().count()).then(|| decoder.source(Type::U32)).transpose()?;
    let mut tally = None;
    if let Some(target) = target {
        decoder.take_type()?;
        let result: fn(u32, u32) -> u32 = match decoder.needs(&["popc", "and", "or"])? {
            "popc" => |holding, _| holding,
            "and" => |holding, all| u32::from(holding == all),
            _ => |holding, _| u32::from(holding > 0),
        };
        tally = Some(Tally { condition: decoder.condition()?, target, result });
    }
    Ok(Action::Barrier(Barrier { id, threads, waits: form != "arrive", tally }))
}

pub fn call(decoder: &mut Decoder) -> Decoded {
    decoder.skip(&["uni"]);
    let results = slots(decoder)?;
    let callee = decoder.source(Type::U64)?;
    let arguments = slots(decoder)?;
    // An indirect call goes on to name its prototype.
    decoder.ignore_rest();
    Ok(Action::Call(Call { callee, arguments, results }))
}

/// None where no list comes next.
fn slots(decoder: &mut Decoder) -> Decoded<Vec<Slot>> {
    let Some(Operand::List(listed)) = decoder.rest().first() else { return Ok(Vec::new()) };
    decoder.operand()?;
    let slot = |operand: &Operand| {
        let Operand::Name(name) = operand else { return None };
        if let (_, Meaning::Frame(slot)) = decoder.names.find(name)? { Some(*slot) } else { None }
    };
    listed.iter().map(slot).collect::<Option<_>>().ok_or_else(|| "arguments must be `.param` variables".to_owned())
}
