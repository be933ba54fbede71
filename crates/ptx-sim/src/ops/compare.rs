//! Comparisons and selections.

use super::decoder::Decoder;
use super::float::{flush_single, flushed};
use super::{Action, Decoded, lanewise};
use crate::number::{F32, F64, Rounding, Type};
use crate::registers::{Condition, Register};

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy)]
struct Relation {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Relation {
    fn named(name: &str) -> Option<Self> {
        let (less, equal, greater) = match name.strip_suffix('u').unwrap_or(name) {
            "eq" => (false, true, false),
            "ne" => (true, false, true),
            "lt" | "lo" => (true, false, false),
            "le" | "ls" => (true, true, false),
            "gt" | "hi" => (false, false, true),
            "ge" | "hs" => (false, true, true),
            "num" => (true, true, true),
            "nan" => (false, false, false),
            _ => return None,
        };
        Some(Self { less, equal, greater, unordered: name.ends_with('u') || name == "nan" })
    }

    #[inline(always)]
    fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        (self.less & less)
            | (self.equal & equal)
            | (self.greater & greater)
            | (self.unordered & !(less | equal | greater))
    }

    fn of_bits(self, of: Type, flushes: bool, a: u64, b: u64) -> bool {
        match of.format() {
            Some(format) => self.holds(flushed(format, a, flushes), flushed(format, b, flushes)),
            None => self.holds(of.value(a), of.value(b)),
        }
    }
}

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let (of, flushes) = (decoder.take_type()?, decoder.has("ftz"));
    match decoder.name {
        "selp" => {
            let (target, [a, b], Condition { predicate, negated }) =
                (decoder.target()?, decoder.sources(of)?, decoder.condition()?);
            let sources = if negated { [b, a, predicate] } else { [a, b, predicate] };
            Ok(if target.is_wide() {
                lanewise(target, sources, |[a, b, holds]: [u64; 3]| if holds & 1 == 1 { a } else { b })
            } else {
                lanewise(target, sources, |[a, b, holds]: [u32; 3]| if holds & 1 == 1 { a } else { b })
            })
        }
        "slct" => {
            let (tested, relation) = (decoder.take_type()?, Relation::named("ge").ok_or("")?);
            let (target, [a, b], c) = (decoder.target()?, decoder.sources(of)?, decoder.source(tested)?);
            Ok(lanewise(
                target,
                [a, b, c],
                move |[a, b, c]| if relation.of_bits(tested, flushes, c, 0) { a } else { b },
            ))
        }
        "testp" => {
            let format = of.format().ok_or("it lacks this type")?;
            let test: fn(f64, f64) -> bool =
                match decoder.needs(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
                    "finite" => |size, _| size.is_finite(),
                    "infinite" => |size, _| size.is_infinite(),
                    "number" => |size, _| !size.is_nan(),
                    "notanumber" => |size, _| size.is_nan(),
                    "normal" => |size, least| size.is_finite() && (size >= least || size == 0.0),
                    _ => |size, least| size > 0.0 && size < least,
                };
            decoder.lanewise(of, move |[a]| u32::from(test(format.decode(a).abs(), format.least_normal())))
        }
        _ => comparison(decoder, of, flushes),
    }
}

/// Decodes `setp` and `set`. The first type of `set` is that of its result.
fn comparison(decoder: &mut Decoder, first: Type, flushes: bool) -> Decoded {
    let relation = decoder.take(Relation::named).ok_or("it lacks this comparison")?;
    let (result, of) = if decoder.name == "set" { (Some(first), decoder.take_type()?) } else { (None, first) };
    let joint = decoder.one_of(&["and", "or", "xor"]);
    let ((target, second), [a, b]) = (decoder.target_pair()?, decoder.sources(of)?);
    if (joint, result, second, of.is_pair) == (None, None, None, false) {
        let (order, least) = (of.order(), if flushes { f32::MIN_POSITIVE } else { 0.0 });
        let flush = move |value| flush_single(value, least);
        match of.format() {
            Some(F32) => {
                return Ok(lanewise(target, [a, b], move |[a, b]| u32::from(relation.holds(flush(a), flush(b)))));
            }
            Some(F64) => return Ok(lanewise(target, [a, b], move |[a, b]: [f64; 2]| u32::from(relation.holds(a, b)))),
            None if of.bits <= 32 => {
                return Ok(lanewise(target, [a, b], move |[a, b]| {
                    u32::from(relation.holds(order.of_word(a), order.of_word(b)))
                }));
            }
            None => {
                return Ok(lanewise(target, [a, b], move |[a, b]| u32::from(relation.holds(order.of(a), order.of(b)))));
            }
            Some(_) => {}
        }
    }
    let (other, join): (_, fn(bool, bool) -> bool) = match joint {
        Some("and") => (decoder.condition()?, |own, other| own & other),
        Some("or") => (decoder.condition()?, |own, other| own | other),
        Some(_) => (decoder.condition()?, |own, other| own ^ other),
        None => (Condition { predicate: Register::ZERO, negated: false }, |own, _| own),
    };
    let sources = [a, b, other.predicate];
    let test = move |[a, b, c]: [u64; 3], inverted: bool| {
        join(relation.of_bits(of, flushes, a, b) != inverted, (c & 1 == 1) != other.negated)
    };
    if let Some(result) = result {
        let truth = result.format().map_or(u64::MAX, |format| format.encode(1.0, Rounding::Nearest));
        return Ok(lanewise(target, sources, move |[a, b, c]| {
            of.each_element([a, b], |[a, b]| if test([a, b, c], false) { truth } else { 0 })
        }));
    }
    // The second predicate takes the comparison of a pair's upper half, or else the opposite comparison.
    let shift = if of.is_pair { of.bits } else { 0 };
    let Some(second) = second else { return Ok(lanewise(target, sources, move |bits| u32::from(test(bits, false)))) };
    let held = decoder.names.scratch(false);
    Ok(Action::Sequence(vec![
        lanewise(held, sources, move |[a, b, c]| u32::from(test([a >> shift, b >> shift, c], !of.is_pair))),
        lanewise(target, sources, move |bits| u32::from(test(bits, false))),
        lanewise(second, [held], |[holds]: [u32; 1]| holds),
    ]))
}
