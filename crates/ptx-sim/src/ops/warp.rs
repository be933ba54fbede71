//! Instructions that pass values between a warp's lanes.

use multiversion::multiversion;

use super::decoder::Decoder;
use super::{Action, Compute, Decoded, Shared, warpwise};
use crate::number::Type;
use crate::registers::{Condition, LANES, Lanes, Mask, Register, Registers, lanes, mask_of, per_lane};

/// Lanes that reconverge may be at different instructions, so all offer their operands before any takes its result.
pub struct Collective {
    pub members: Register,
    pub offer: Compute,
    pub take: Take,
}

/// Writes the results of the lanes in the first mask, from the operands of all lanes in the second.
type Take = Box<dyn Fn(&mut Registers, Mask, Mask) + Send + Sync>;

fn offering(source: Register) -> Compute {
    warpwise(
        #[inline(always)]
        move |registers: &mut Registers, mask| {
            registers.map(Register::OFFERED, [source], mask, &|[bits]: [u64; 1]| bits)
        },
    )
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
            let mode = decoder.needs(&["all", "any", "uni", "ballot"])?;
            let (is_ballot, none_counts, some_count) = (mode == "ballot", mode == "uni", mode == "any");
            let result = move |holding: Mask, group: Mask| {
                let holds = if holding == 0 { none_counts } else { (holding == group) | some_count };
                if is_ballot { holding } else { holds.into() }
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
    let source = move |lane: usize, step: u32, limit: u32| {
        let (own, step, limit) = (lane as i32, step as i32 & 31, limit as i32);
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
        (if is_valid { from } else { own } as u32, is_valid)
    };
    let take = warpwise(
        #[inline(always)]
        move |registers: &mut Registers, mask| {
            let [(values, _), (steps, _), (limits, _)] =
                [Register::OFFERED, step, limit].map(|own| registers.rows(own));
            let from = per_lane(
                #[inline(always)]
                |lane| source(lane, steps[lane], limits[lane]).0,
            );
            let valid = targets.1.map(
                #[inline(always)]
                |own| {
                    (
                        own,
                        per_lane(
                            #[inline(always)]
                            |lane| u32::from(source(lane, steps[lane], limits[lane]).1),
                        ),
                    )
                },
            );
            registers.write(targets.0, mask, &per_lane(|lane| values[from[lane] as usize % LANES]));
            if let Some((predicate, valid)) = valid {
                registers.write(predicate, mask, &valid);
            }
        },
    );
    let take = Box::new(move |registers: &mut Registers, mask, _| take(registers, mask));
    Ok(Action::Collective(Collective { members: decoder.controlling_source()?, offer: offering(offered), take }))
}

/// `result` gives a lane's value and predicate, from what `read` took, the lane, and the active lanes of its group.
#[multiversion(targets("x86_64+avx2+fma+bmi2+popcnt"))]
fn collective<T, R: Fn(&Registers) -> T + Shared, F: Fn(&T, usize, Mask) -> (u32, bool) + Shared>(
    decoder: &mut Decoder,
    targets: (Register, Option<Register>),
    offered: Register,
    read: R,
    result: F,
) -> Decoded {
    let members = decoder.controlling_source()?;
    let take = move |registers: &mut Registers, mask, present: Mask| {
        let (inputs, groups) = (read(registers), registers.read::<u32>(members));
        let (mut values, mut predicates): (Lanes<u32>, Lanes<u32>) = ([0; LANES], [0; LANES]);
        for lane in 0..LANES {
            let (value, holds) = result(&inputs, lane, groups[lane] & present);
            (values[lane], predicates[lane]) = (value, holds.into());
        }
        registers.write(targets.0, mask, &values);
        if let Some(predicate) = targets.1 {
            registers.write(predicate, mask, &predicates);
        }
    };
    Ok(Action::Collective(Collective { members, offer: offering(offered), take: Box::new(take) }))
}
