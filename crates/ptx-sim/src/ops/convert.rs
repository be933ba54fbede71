//! Moves and conversions.

use super::decoder::Decoder;
use super::float::{Finish, flush_single, flushed};
use super::memory::space;
use super::{Action, Decoded, lanewise};
use crate::address::Space;
use crate::number::{BF16, Exact, F16, F32, F64, Format, Kind, ROUNDER, Rounding, Type};
use crate::ptx::Operand;
use crate::registers::Register;

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let name = decoder.name;
    match name {
        "mov" => moving(decoder),
        "cvt" if decoder.has("pack") => packing(decoder),
        "cvt" => conversion(decoder),
        _ => {
            // Parameters lie in constant memory.
            let space =
                if decoder.has("param") { Space::Constant } else { space(decoder).ok_or("it lacks this space")? };
            if name == "isspacep" {
                return decoder.lanewise(Type::U64, move |[address]| u32::from(Space::of(address) == space));
            }
            let (of, to_own) = (decoder.take_type()?, decoder.has("to"));
            match space {
                Space::Global => decoder.by_width(of, |[a]| a),
                Space::Shared | Space::Local if to_own => decoder.lanewise(of, |[a]: [u32; 1]| a),
                _ => {
                    let window = space.window();
                    decoder.lanewise(of, move |[a]: [u32; 1]| window | u64::from(a))
                }
            }
        }
    }
}

fn moving(decoder: &mut Decoder) -> Decoded {
    let of = decoder.take_type()?;
    if matches!(decoder.rest(), [_, Operand::Name(name)] if ["%clock", "%clock64", "%globaltimer"].contains(&name.as_str()))
    {
        let target = decoder.target()?;
        decoder.ignore_rest();
        return Ok(Action::Clock(target));
    }
    if decoder.one_of(&["v2", "v4"]).is_some() {
        let pairs = decoder.target_vector()?.into_iter().zip(decoder.source_vector(of)?);
        return Ok(Action::Sequence(
            pairs.map(|(target, source)| lanewise(target, [source], |[a]: [u64; 1]| a)).collect(),
        ));
    }
    let parts = decoder.rest().iter().map(|operand| if let Operand::Vector(parts) = operand { parts.len() } else { 1 });
    let parts = parts.max().unwrap_or(1);
    if parts == 1 {
        return decoder.by_width(of, |[a]| a);
    }
    if ![2, 4].contains(&parts) || of.bits < 16 {
        return Err("it lacks vectors of this length".to_owned());
    }
    let part = Type { kind: Kind::Unsigned, bits: of.bits / parts as u32, is_pair: false };
    let (targets, sources) = (decoder.target_vector()?, decoder.source_vector(part)?);
    let joined = move |parts: &[u64]| parts.iter().rev().fold(0, |whole, bits| whole << part.bits | part.cut(*bits));
    match (&targets[..], &sources[..]) {
        (&[target], &[a, b]) if of.bits == 64 => {
            Ok(lanewise(target, [a, b], |[a, b]: [u32; 2]| u64::from(a) | u64::from(b) << 32))
        }
        (&[target], &[a, b]) if of.bits == 32 => Ok(lanewise(target, [a, b], |[a, b]: [u32; 2]| a & 0xffff | b << 16)),
        (&[target], &[a, b]) => Ok(lanewise(target, [a, b], move |parts| joined(&parts))),
        (&[target], &[a, b, c, d]) => Ok(lanewise(target, [a, b, c, d], move |parts| joined(&parts))),
        (_, &[whole]) => {
            let piece = |(target, at): (Register, u32)| {
                lanewise(target, [whole], move |[a]: [u64; 1]| part.cut(a >> (at * part.bits)))
            };
            Ok(Action::Sequence(targets.into_iter().zip(0..).map(piece).collect()))
        }
        _ => Err("it cannot move a vector to a vector".to_owned()),
    }
}

fn packing(decoder: &mut Decoder) -> Decoded {
    let (to, from) = (decoder.take_type()?, decoder.take_type()?);
    decoder.skip(&["sat", "b32"]);
    let (target, [a, b]) = (decoder.target()?, decoder.sources(from)?);
    let rest = if to.bits < 16 { decoder.source(Type::U32)? } else { Register::ZERO };
    let narrowed = move |bits| to.cut(to.clamp(from.value(bits)) as u64);
    Ok(lanewise(target, [a, b, rest], move |[a, b, rest]: [u64; 3]| {
        (rest.unbounded_shl(to.bits) | narrowed(a)).unbounded_shl(to.bits) | narrowed(b)
    }))
}

fn conversion(decoder: &mut Decoder) -> Decoded {
    let (to, from) = (decoder.take_type()?, decoder.take_type()?);
    match (to.format(), from.format()) {
        (None, None) if decoder.has("sat") => decoder.lanewise(from, move |[a]| to.clamp(from.value(a)) as u64),
        (None, None) if to.bits == 32 && from.bits >= 32 => {
            decoder.lanewise(from, move |[a]: [u32; 1]| to.extend(a.into()))
        }
        (None, None) => decoder.lanewise(from, move |[a]| to.extend(from.extend(a))),
        (None, Some(format)) => {
            let rounding = decoder.rounding("i").ok_or("it needs a rounding mode")?;
            let flushes = decoder.has("ftz") && format == F32;
            decoder.skip(&["sat"]);
            let of_nan = if format == F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
            // A subnormal can reach another integer only by rounding up or down.
            let ignores_subnormals = !flushes || matches!(rounding, Rounding::Nearest | Rounding::Zero);
            if to.bits <= 32 && [F32, F64].contains(&format) && ignores_subnormals {
                return to_word(decoder, (from, format), to, rounding, of_nan);
            }
            decoder.lanewise(from, move |[a]| match rounding.to_whole(flushed(format, a, flushes)) {
                whole if whole.is_nan() => of_nan,
                whole if to.bits < 64 => to.clamp((whole as i64).into()) as u64,
                whole => to.clamp(whole as i128) as u64,
            })
        }
        (Some(format), None) => match Finish::read(decoder, format) {
            finish if format == F32 && finish.is_plain() && from.bits == 32 && from.is_signed() => {
                decoder.lanewise(from, |[a]: [u32; 1]| a as i32 as f32)
            }
            finish if format == F64 && finish.is_plain() && from.bits < 64 => {
                decoder.lanewise(from, move |[a]| from.extend(a) as i64 as f64)
            }
            finish if format == F32 && finish.is_plain() && from.bits < 64 => {
                decoder.lanewise(from, move |[a]| from.extend(a) as i64 as f32)
            }
            finish => decoder.lanewise(from, move |[a]| {
                let (value, nearest) = (from.value(a), from.value(a) as f64);
                finish.apply(Exact { nearest, error: (value - nearest as i128).signum() as i8 as f64 })
            }),
        },
        (Some(format), Some(source)) => between_floats(decoder, (to, format), (from, source)),
    }
}

/// Converts a single or a double to an integer of at most 32 bits, in a way that vectorises.
fn to_word(
    decoder: &mut Decoder,
    (from, format): (Type, Format),
    to: Type,
    rounding: Rounding,
    of_nan: u64,
) -> Decoded {
    let [least, most] = [i128::MIN, i128::MAX].map(|limit| to.clamp(limit) as f64);
    let convert = move |value: f64| {
        let whole = rounding.to_whole(value).max(least).min(most);
        if value.is_nan() { of_nan } else { (whole + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) }
    };
    if format == F32 {
        decoder.lanewise(
            from,
            #[inline(always)]
            move |[a]: [f32; 1]| convert(a.into()),
        )
    } else {
        decoder.lanewise(
            from,
            #[inline(always)]
            move |[a]: [f64; 1]| convert(a),
        )
    }
}

#[inline(always)]
fn half(format: Format, value: f32) -> u32 {
    format.nearest_half(f64::from(value).into())
}

fn between_floats(decoder: &mut Decoder, (to, format): (Type, Format), (from, source): (Type, Format)) -> Decoded {
    let (whole, mut finish) = (decoder.rounding("i"), Finish::read(decoder, format));
    let least = finish.least_single();
    let flush = move |value| flush_single(value, least);
    match (format, source, whole, to.is_pair) {
        (F32, F32, None, _) if finish.only_saturates() => {
            return decoder.lanewise(from, move |[a]: [f32; 1]| if a > 0.0 { flush(a).min(1.0) } else { 0.0 });
        }
        _ if !finish.is_plain() => {}
        (F32, F32, Some(rounding), _) => {
            return decoder.lanewise(from, move |[a]: [f32; 1]| rounding.to_whole(flush(a).into()) as f32);
        }
        (F64, F64, Some(rounding), _) => return decoder.lanewise(from, move |[a]: [f64; 1]| rounding.to_whole(a)),
        (F32, F64, None, _) => return decoder.lanewise(from, move |[a]: [f64; 1]| flush(a as f32)),
        (F64, F32, None, _) => return decoder.lanewise(from, move |[a]: [f32; 1]| f64::from(flush(a))),
        _ if finish.flushes || whole.is_some() => {}
        (F32, F16, ..) => return decoder.lanewise(from, |[a]: [u32; 1]| F16.decode(a.into()) as f32),
        (F32, BF16, ..) => return decoder.lanewise(from, |[a]: [u32; 1]| a << 16),
        (F16, F32, _, false) => {
            return decoder.lanewise(
                from,
                #[inline(always)]
                |[a]: [f32; 1]| half(F16, a),
            );
        }
        (BF16, F32, _, false) => {
            return decoder.lanewise(
                from,
                #[inline(always)]
                |[a]: [f32; 1]| half(BF16, a),
            );
        }
        (F16, F32, _, true) => {
            return decoder.lanewise(
                from,
                #[inline(always)]
                |[upper, lower]| half(F16, upper) << 16 | half(F16, lower),
            );
        }
        (BF16, F32, _, true) => {
            return decoder.lanewise(
                from,
                #[inline(always)]
                |[upper, lower]| half(BF16, upper) << 16 | half(BF16, lower),
            );
        }
        _ => {}
    }
    // `.ftz` touches only what is single precision.
    let flushes_source = finish.flushes && source == F32;
    finish.flushes &= format == F32;
    let element = move |bits| {
        let value = flushed(source, bits, flushes_source);
        finish.apply(whole.map_or(value, |rounding| rounding.to_whole(value)).into())
    };
    match (to.is_pair, from.is_pair) {
        (false, _) => decoder.lanewise(from, move |[a]| element(a)),
        (true, false) => decoder.lanewise(from, move |[upper, lower]| element(upper) << to.bits | element(lower)),
        (true, true) => decoder.lanewise(from, move |[a]| element(a >> from.bits) << to.bits | element(a)),
    }
}
