//! Integer arithmetic.

use super::decoder::Decoder;
use super::{Action, Decoded, lanewise};
use crate::number::Type;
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
    match decoder.name {
        "add" if is_plain => decoder.by_width(of, |[a, b]| a.wrapping_add(b)),
        "sub" if is_plain => decoder.by_width(of, |[a, b]| a.wrapping_sub(b)),
        "add" => exactly(decoder, of, move |[a, b]| limit(a + b)),
        "sub" => exactly(decoder, of, move |[a, b]| limit(a - b)),
        "neg" => decoder.by_width(of, |[a]| a.wrapping_neg()),
        "abs" => exactly(decoder, of, |[a]| a.abs()),
        "min" | "max" => {
            let (is_max, least) = (decoder.name == "max", if decoder.has("relu") { 0 } else { i128::MIN });
            exactly(decoder, of, move |[a, b]| if is_max { a.max(b) } else { a.min(b) }.max(least))
        }
        // PTX leaves a division by zero open; the device gives all ones.
        "div" | "rem" if of.bits <= 32 => {
            let divide = if decoder.name == "div" { i64::checked_div } else { i64::checked_rem };
            decoder.lanewise(of, move |[a, b]| divide(of.extend(a) as i64, of.extend(b) as i64).unwrap_or(-1) as u32)
        }
        "div" => exactly(decoder, of, |[a, b]| a.checked_div(b).unwrap_or(-1)),
        "rem" => exactly(decoder, of, |[a, b]| a.checked_rem(b).unwrap_or(-1)),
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

/// Computes in 128 bits, where no result overflows, and then cuts the result to its type.
fn exactly<const N: usize>(decoder: &mut Decoder, of: Type, function: impl Fn([i128; N]) -> i128 + 'static) -> Decoded {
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
