//! Logic, shifts and bit fields.

use super::decoder::Decoder;
use super::{Decoded, lanewise};
use crate::number::Type;
use crate::ptx::Operand;

/// The lowest `count` bits.
#[inline(always)]
fn ones(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let of = decoder.take_type()?;
    let width = u64::from(of.bits);
    let amount = |bits: u64| u64::from(bits as u32);
    match decoder.name {
        "and" | "or" | "xor" if decoder.rest().iter().any(|operand| matches!(operand, Operand::Not(_))) => {
            let (name, target, a, b) = (decoder.name, decoder.target()?, decoder.condition()?, decoder.condition()?);
            let needed = if name == "and" {
                2..=2
            } else if name == "or" {
                1..=2
            } else {
                1..=1
            };
            let holding = move |[x, y]: [u32; 2]| (x & 1 ^ u32::from(a.negated)) + (y & 1 ^ u32::from(b.negated));
            Ok(lanewise(target, [a.predicate, b.predicate], move |both| u32::from(needed.contains(&holding(both)))))
        }
        "and" => decoder.by_width(of, |[a, b]| a & b),
        "or" => decoder.by_width(of, |[a, b]| a | b),
        "xor" => decoder.by_width(of, |[a, b]| a ^ b),
        "not" => decoder.by_width(of, |[a]| !a),
        "cnot" => decoder.lanewise(of, move |[a]| u64::from(of.cut(a) == 0)),
        "lop3" => decoder.lanewise(of, |[a, b, c, table]: [u32; 4]| {
            let side = |value: u32, is_set: u32| value ^ (is_set & 1).wrapping_sub(1);
            let row =
                |row: u32| side(a, row >> 2) & side(b, row >> 1) & side(c, row) & (table >> row & 1).wrapping_neg();
            (0..8).fold(0, |result, index| result | row(index))
        }),
        "shl" if of.bits <= 32 => decoder.lanewise(of, |[a, by]: [u32; 2]| a.unbounded_shl(by)),
        "shr" if of.bits == 32 && of.is_signed() => {
            decoder.lanewise(of, |[a, by]: [u32; 2]| (a as i32 >> by.min(31)) as u32)
        }
        "shr" if of.bits == 32 => decoder.lanewise(of, |[a, by]: [u32; 2]| a.unbounded_shr(by)),
        "shl" => decoder.by_width(of, |[a, by]| a.unbounded_shl(by as u32)),
        "shr" if of.is_signed() => {
            decoder.by_width(of, move |[a, by]| (of.extend(a) as i64 >> amount(by).min(63)) as u64)
        }
        "shr" => decoder.by_width(of, move |[a, by]| of.cut(a).unbounded_shr(by as u32)),
        "shf" => {
            let (is_left, wraps) = (decoder.needs(&["l", "r"])? == "l", decoder.needs(&["clamp", "wrap"])? == "wrap");
            decoder.lanewise(of, move |[low, high, by]: [u32; 3]| {
                let by = if wraps { by % 32 } else { by.min(32) };
                let right = if is_left { 32 - by } else { by };
                high.unbounded_shl(32 - right) | low.unbounded_shr(right)
            })
        }
        "popc" => decoder.lanewise(of, move |[a]| of.cut(a).count_ones()),
        "clz" => decoder.lanewise(of, move |[a]| of.cut(a).leading_zeros() - (64 - of.bits)),
        "brev" => decoder.lanewise(of, move |[a]: [u64; 1]| a.reverse_bits() >> (64 - width)),
        "bfind" => {
            let gives_shift = decoder.has("shiftamt");
            decoder.lanewise(of, move |[a]| {
                let value = of.value(a);
                let highest = (if value < 0 { !value } else { value }).checked_ilog2();
                highest.map_or(u32::MAX, |bit| if gives_shift { of.bits - 1 - bit } else { bit })
            })
        }
        "fns" => decoder.lanewise(of, |[mask, base, steps]: [u32; 3]| {
            let (base, steps) = (base % 32, steps as i32);
            let is_set = |bit: &u32| mask >> bit & 1 == 1;
            let found = match steps {
                0 => Some(base).filter(is_set),
                1.. => (base..32).filter(is_set).nth(steps as usize - 1),
                _ => (0..=base).rev().filter(is_set).nth(steps.unsigned_abs() as usize - 1),
            };
            found.unwrap_or(u32::MAX)
        }),
        "bfe" => decoder.lanewise(of, move |[a, start, length]: [u64; 3]| {
            let (start, length) = (start & 0xff, length & 0xff);
            let kept = ones(length.min(width.saturating_sub(start)));
            let is_negative = of.is_signed() && length > 0 && a >> (start + length - 1).min(width - 1) & 1 == 1;
            a.unbounded_shr(start as u32) & kept | if is_negative { !kept } else { 0 }
        }),
        "bfi" => decoder.lanewise(of, |[field, base, start, length]: [u64; 4]| {
            let placed = |bits: u64| bits.unbounded_shl(u32::from(start as u8));
            let hole = placed(ones(length & 0xff));
            base & !hole | placed(field) & hole
        }),
        "szext" | "bmsk" => {
            let wraps = decoder.needs(&["clamp", "wrap"])? == "wrap";
            let count = move |bits| if wraps { amount(bits) % 32 } else { amount(bits).min(32) };
            match decoder.name {
                "bmsk" => decoder.lanewise(of, move |[start, length]| ones(count(length)) << count(start)),
                _ => decoder.lanewise(of, move |[a, length]| match count(length) as u32 {
                    0 => 0,
                    bits => Type { bits, ..of }.extend(a),
                }),
            }
        }
        _ => permute(decoder),
    }
}

fn permute(decoder: &mut Decoder) -> Decoded {
    // Each mode is four selectors of the general form, of which the low bits of `c` choose one.
    let selectors = decoder.take(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    let Some(selectors): Option<[u32; 4]> = selectors else {
        return decoder.lanewise(
            Type::U32,
            #[inline(always)]
            |[a, b, c]| permuted(a, b, c),
        );
    };
    decoder.lanewise(Type::U32, move |[a, b, c]: [u32; 3]| permuted(a, b, selectors[c as usize % 4]))
}

#[inline(always)]
fn permuted(a: u32, b: u32, selectors: u32) -> u32 {
    let mut result = 0;
    for place in 0..4 {
        let selector = selectors >> (4 * place);
        let byte = (if selector & 4 == 0 { a } else { b }) >> (selector % 4 * 8) & 0xff;
        result |= (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * place);
    }
    result
}
