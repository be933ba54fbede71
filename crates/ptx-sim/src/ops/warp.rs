//! Instructions that pass values between a warp's lanes.

use std::array::from_fn;

use super::decoder::Decoder;
use super::{Action, Compute, Decoded};
use crate::number::Type;
use crate::registers::{Condition, LANES, Lanes, Mask, Register, Registers, lanes, mask_of};

/// Lanes that reconverge may be at different instructions, so all offer their operands before any takes its result.
pub struct Collective {
    pub members: Register,
    pub offer: Compute,
    pub take: Take,
}

/// Writes the results of the lanes in the first mask, from the operands of all lanes in the second.
type Take = Box<dyn Fn(&mut Registers, Mask, Mask)>;

fn offering(source: Register) -> Compute {
    Box::new(move |registers, mask| registers.write(Register::OFFERED, mask, &registers.read::<u64>(source)))
}

pub fn decode(decoder: &mut Decoder) -> Decoded {
    if decoder.name == "activemask" {
        let (_, target) = (decoder.take_type()?, decoder.target()?);
        return Ok(Action::Compute(Box::new(move |registers, mask| registers.write(target, mask, &[mask; LANES]))));
    }
    decoder.needs(&["sync"])?;
    let of = if decoder.name == "elect" { Type::U32 } else { decoder.take_type()? };
    let targets = decoder.target_pair()?;
    match decoder.name {
        "shfl" => shuffle(decoder, targets),
        "vote" => {
            let result: fn(Mask, Mask) -> u32 = match decoder.needs(&["all", "any", "uni", "ballot"])? {
                "all" => |holding, group| u32::from(holding == group),
                "any" => |holding, _| u32::from(holding != 0),
                "uni" => |holding, group| u32::from(holding == group || holding == 0),
                _ => |holding, _| holding,
            };
            let Condition { predicate, negated } = decoder.condition()?;
            let read =
                move |registers: &Registers| registers.holds(Condition { predicate: Register::OFFERED, negated });
            collective(decoder, targets, predicate, read, move |holding, _, group| {
                (result(holding & group, group), false)
            })
        }
        "match" => {
            let (wants_all, source) = (decoder.needs(&["any", "all"])? == "all", decoder.source(of)?);
            let read = move |registers: &Registers| registers.read::<u64>(Register::OFFERED).map(|bits| of.cut(bits));
            collective(decoder, targets, source, read, move |values, lane, group| {
                let alike = mask_of(|other| values[other] == values[lane]) & group;
                (if wants_all && alike != group { 0 } else { alike }, alike == group)
            })
        }
        "redux" if of.format().is_none() => {
            let join: fn(i64, i64) -> i64 = match decoder.needs(&["add", "min", "max", "and", "or", "xor"])? {
                "add" => i64::wrapping_add,
                "min" => i64::min,
                "max" => i64::max,
                "and" => |a, b| a & b,
                "or" => |a, b| a | b,
                _ => |a, b| a ^ b,
            };
            let source = decoder.source(of)?;
            collective(
                decoder,
                targets,
                source,
                |registers| registers.read::<u64>(Register::OFFERED),
                move |values, _, group| {
                    (lanes(group).map(|lane| of.extend(values[lane]) as i64).reduce(join).unwrap_or(0) as u32, false)
                },
            )
        }
        "elect" => collective(
            decoder,
            targets,
            Register::ZERO,
            |_| (),
            |(), lane, group| (group.trailing_zeros(), lane as u32 == group.trailing_zeros()),
        ),
        _ => Err(String::new()),
    }
}

fn shuffle(decoder: &mut Decoder, targets: (Register, Option<Register>)) -> Decoded {
    let mode = decoder.needs(&["up", "down", "bfly", "idx"])?;
    let (goes_up, goes_down, is_butterfly) = (mode == "up", mode == "down", mode == "bfly");
    let [offered, step, limit] = decoder.sources(Type::U32)?;
    let read =
        move |registers: &Registers| [Register::OFFERED, step, limit].map(|source| registers.read::<u32>(source));
    collective(decoder, targets, offered, read, move |[values, steps, limits]: &[Lanes<u32>; 3], lane, _| {
        let (own, step, limit) = (lane as i32, steps[lane] as i32 & 31, limits[lane] as i32);
        let segment = limit >> 8 & 31;
        let last = own & segment | limit & 31 & !segment;
        let from = if goes_up {
            own - step
        } else if goes_down {
            own + step
        } else if is_butterfly {
            own ^ step
        } else {
            own & segment | step & !segment
        };
        let is_valid = if goes_up { from >= last } else { from <= last };
        (values[if is_valid { from as usize } else { lane }], is_valid)
    })
}

/// `result` gives a lane's value and predicate, from what `read` took, the lane, and the active lanes of its group.
fn collective<T>(
    decoder: &mut Decoder,
    (target, predicate): (Register, Option<Register>),
    offered: Register,
    read: impl Fn(&Registers) -> T + 'static,
    result: impl Fn(&T, usize, Mask) -> (u32, bool) + 'static,
) -> Decoded {
    let members = decoder.source(Type::U32)?;
    let take = move |registers: &mut Registers, mask, present: Mask| {
        let (inputs, groups) = (read(registers), registers.read::<u32>(members));
        let results: Lanes<_> = from_fn(|lane| result(&inputs, lane, groups[lane] & present));
        registers.write(target, mask, &results.map(|(value, _)| value));
        if let Some(predicate) = predicate {
            registers.write(predicate, mask, &results.map(|(_, holds)| u32::from(holds)));
        }
    };
    Ok(Action::Collective(Collective { members, offer: offering(offered), take: Box::new(take) }))
}
