//! Integer arithmetic.

use super::decoder::Decoder;
use super::{Action, Decoded, Shared, lanewise};
use crate::number::{ROUNDER, Type};
use crate::registers::Register;

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let of = decoder.take_type()?;
    if of.format().is_some() {
        return Err("it lacks this type".to_owned());
    }
    let (sets_carry, takes_carry) = (decoder.has("cc"), matches!(decoder.name, "addc" | "subc" | "madc"));
    if sets_carry || takes_carry {
        return with_carry(decoder, of, takes_carry, sets_carry);
    }
    let saturates = matches!(decoder.name, "add" | "sub" | "mad" | "mad24") && decoder.has("sat");
    let limit = move |value| if saturates { of.clamp(value) } else { value };
    let is_plain = !saturates && !of.is_pair;
    let is_word = is_plain && of.bits == 32;
    match decoder.name {
        "add" if is_plain => decoder.by_width(of, |[a, b]| a.wrapping_add(b)),
        "sub" if is_plain => decoder.by_width(of, |[a, b]| a.wrapping_sub(b)),
        "add" => exactly(decoder, of, move |[a, b]| limit(a + b)),
        "sub" => exactly(decoder, of, move |[a, b]| limit(a - b)),
        "neg" => decoder.by_width(of, |[a]| a.wrapping_neg()),
        "abs" if is_word && of.is_signed() => decoder.lanewise(of, |[a]: [u32; 1]| (a as i32).unsigned_abs()),
        "abs" => exactly(decoder, of, |[a]| a.abs()),
        "min" | "max" => {
            let (is_max, least) = (decoder.name == "max", if decoder.has("relu") { 0 } else { i128::MIN });
            if is_plain && least != 0 {
                let order = of.order();
                return if is_word {
                    decoder.lanewise(
                        of,
                        move |[a, b]: [u32; 2]| if (order.of_word(a) < order.of_word(b)) == is_max { b } else { a },
                    )
                } else {
                    decoder
                        .lanewise(of, move |[a, b]: [u64; 2]| if (order.of(a) < order.of(b)) == is_max { b } else { a })
                };
            }
            exactly(decoder, of, move |[a, b]| if is_max { a.max(b) } else { a.min(b) }.max(least))
        }
        "div" | "rem" => division(decoder, of),
        "sad" => exactly(decoder, of, |[a, b, c]| c + (a - b).abs()),
        "mul24" | "mad24" => {
            let (narrow, shift) = (Type { bits: 24, ..of }, if decoder.needs(&["lo", "hi"])? == "hi" { 16 } else { 0 });
            let product = move |a, b| of.value(((narrow.value(a as u64) * narrow.value(b as u64)) >> shift) as u64);
            match decoder.name {
                "mul24" => exactly(decoder, of, move |[a, b]| product(a, b)),
                _ => exactly(decoder, of, move |[a, b, c]| limit(product(a, b) + c)),
            }
        }
        "dp4a" | "dp2a" => dot_product(decoder, of),
        name => match (name, decoder.needs(&["lo", "hi", "wide"])?) {
            ("mul", "lo") => decoder.by_width(of, |[a, b]| a.wrapping_mul(b)),
            (_, "lo") if is_plain => decoder.by_width(of, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
            ("mul", "wide") if is_word && of.is_signed() => {
                decoder.lanewise(of, |[a, b]: [u32; 2]| signed_product(a, b))
            }
            ("mul", "wide") if is_word => decoder.lanewise(of, |[a, b]: [u32; 2]| u64::from(a) * u64::from(b)),
            ("mul", "hi") if is_word && of.is_signed() => {
                decoder.lanewise(of, |[a, b]: [u32; 2]| (signed_product(a, b) >> 32) as u32)
            }
            ("mul", "hi") if is_word => {
                decoder.lanewise(of, |[a, b]: [u32; 2]| ((u64::from(a) * u64::from(b)) >> 32) as u32)
            }
            ("mul", "wide") => decoder.lanewise(of, move |[a, b]| of.extend(a).wrapping_mul(of.extend(b))),
            (_, "wide") => {
                decoder.lanewise(Type::U64, move |[a, b, c]| of.extend(a).wrapping_mul(of.extend(b)).wrapping_add(c))
            }
            ("mul", _) => exactly(decoder, of, move |[a, b]| high_half(of, a, b)),
            (_, "hi") => exactly(decoder, of, move |[a, b, c]| limit(high_half(of, a, b) + c)),
            _ => Err("only its high half can saturate".to_owned()),
        },
    }
}

#[inline(always)]
fn signed_product(a: u32, b: u32) -> u64 {
    (i64::from(a as i32) * i64::from(b as i32)) as u64
}

/// PTX leaves a division by zero open; the device gives all ones.
fn division(decoder: &mut Decoder, of: Type) -> Decoded {
    let wants_rest = decoder.name == "rem";
    if of.bits == 64 {
        return decoder.lanewise(of, move |[a, b]: [u64; 2]| match (b, of.is_signed(), wants_rest) {
            (0, ..) => u64::MAX,
            (_, true, true) => (a as i64).wrapping_rem(b as i64) as u64,
            (_, true, false) => (a as i64).wrapping_div(b as i64) as u64,
            (_, false, true) => a % b,
            (_, false, false) => a / b,
        });
    }
    // A quotient of doubles is exact enough for 32 bits, and unlike one of integers it vectorises.
    let as_double = move |bits: u32| f64::from_bits(ROUNDER.to_bits().wrapping_add(of.extend(bits.into()))) - ROUNDER;
    decoder.lanewise(
        of,
        #[inline(always)]
        move |[a, b]: [u32; 2]| {
            let quotient = ((as_double(a) / as_double(b)).trunc() + ROUNDER).to_bits() as u32;
            let result = if wants_rest { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient };
            if as_double(b) == 0.0 { u32::MAX } else { result }
        },
    )
}

/// Computes in 128 bits, where no result overflows, and then cuts the result to its type.
fn exactly<const N: usize>(decoder: &mut Decoder, of: Type, function: impl Fn([i128; N]) -> i128 + Shared) -> Decoded {
    decoder.lanewise(of, move |operands| {
        of.each_element(operands, |elements| function(elements.map(|bits| of.value(bits))) as u64)
    })
}

fn high_half(of: Type, a: i128, b: i128) -> i128 {
    of.value((a.wrapping_mul(b) >> of.bits) as u64)
}

fn with_carry(decoder: &mut Decoder, of: Type, takes_carry: bool, sets_carry: bool) -> Decoded {
    let (subtracts, multiplies) = (decoder.name.starts_with("sub"), decoder.name.starts_with("mad"));
    if !subtracts && !multiplies && !decoder.name.starts_with("add") {
        return Err("it has no carry".to_owned());
    }
    let takes_high = multiplies && decoder.needs(&["lo", "hi"])? == "hi";
    let (target, [a, b]) = (decoder.target()?, decoder.sources(of)?);
    let c = if multiplies { decoder.source(of)? } else { Register::ZERO };
    let sources = [a, b, c, if takes_carry { Register::CARRY } else { Register::ZERO }];
    let total = move |[a, b, c, carry]: [u64; 4]| {
        let (first, second) = if takes_high {
            (high_half(of, of.value(a), of.value(b)) as u64, c)
        } else if multiplies {
            (a.wrapping_mul(b), c)
        } else {
            (a, b)
        };
        let (first, second) = (i128::from(of.cut(first)), i128::from(of.cut(second)) + i128::from(carry));
        if subtracts { first - second } else { first + second }
    };
    // The result may overwrite an operand that the carry still needs.
    let result = decoder.names.scratch(true);
    let carry = if sets_carry { Register::CARRY } else { Register::SINK };
    Ok(Action::Sequence(vec![
        lanewise(result, sources, move |operands| total(operands) as u64),
        lanewise(carry, sources, move |operands| u32::from(total(operands) >> of.bits != 0)),
        lanewise(target, [result], |[value]: [u64; 1]| value),
    ]))
}

fn dot_product(decoder: &mut Decoder, left: Type) -> Decoded {
    let right = Type { bits: 8, ..decoder.take_type()? };
    let (terms, first_byte) = match decoder.name {
        "dp4a" => (4, 0),
        _ => (2, if decoder.needs(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
    };
    let left = Type { bits: 32 / terms, ..left };
    decoder.lanewise(Type::U32, move |[a, b, c]: [u64; 3]| {
        let term = |at| left.extend(a >> (at * left.bits)).wrapping_mul(right.extend(b >> ((first_byte + at) * 8)));
        (0..terms).map(term).fold(c, u64::wrapping_add)
    })
}
