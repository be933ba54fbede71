//! Floating-point arithmetic. Approximate instructions use `libm`, which gives the same bits on every machine.

use multiversion::multiversion;

use super::decoder::Decoder;
use super::{Action, Decoded, lanewise};
use crate::number::{BF16, Exact, F16, F32, F64, Format, Rounding, Type};
use crate::registers::{Mask, Register, Registers};

/// How a floating-point result is rounded and limited.
#[derive(Clone, Copy)]
pub struct Finish {
    pub format: Format,
    pub rounding: Rounding,
    pub flushes: bool,
    pub min: f64,
    pub max: f64,
    /// `.sat` also turns NaN into zero.
    saturates: bool,
}

/// Takes a value under `least_normal` to zero; a limit of zero changes nothing.
#[inline(always)]
fn flush_single(value: f32, least_normal: f32) -> f32 {
    if value.abs() < least_normal { 0f32.copysign(value) } else { value }
}

#[inline(always)]
pub fn flushed(format: Format, bits: u64, flushes: bool) -> f64 {
    let value = format.decode(bits);
    if flushes && value.abs() < format.least_normal() { 0f64.copysign(value) } else { value }
}

impl Finish {
    pub fn read(decoder: &mut Decoder, format: Format) -> Self {
        let (saturates, is_finite) = (decoder.has("sat"), decoder.has("satfinite"));
        let bound = if is_finite { format.largest_value() } else { f64::INFINITY };
        Self {
            format,
            rounding: decoder.rounding("").unwrap_or(Rounding::Nearest),
            flushes: decoder.has("ftz"),
            min: if decoder.has("relu") || saturates { 0.0 } else { -bound },
            max: if saturates { 1.0 } else { bound },
            saturates,
        }
    }

    /// Whether the host's own arithmetic gives this result.
    pub fn is_plain(self) -> bool {
        self.rounding == Rounding::Nearest && self.min == f64::NEG_INFINITY
    }

    pub fn apply(self, mut value: Exact) -> u64 {
        if value.nearest <= self.min && self.min.is_finite() || (self.saturates && value.nearest.is_nan()) {
            value = self.min.into();
        } else if value.nearest > self.max {
            value = self.max.into();
        }
        let bits = self.format.encode(value, self.rounding);
        if self.flushes { self.format.encode(flushed(self.format, bits, true), Rounding::Nearest) } else { bits }
    }
}

/// Where finite operands overflow, the true result is nearer to zero.
#[inline(always)]
fn exact<const N: usize>(nearest: f64, error: f64, operands: [f64; N]) -> Exact {
    let overflowed = nearest.is_infinite() && operands.iter().all(|operand| operand.is_finite());
    Exact { nearest, error: if overflowed { -nearest } else { error } }
}

/// Knuth's two-sum.
#[inline(always)]
fn sum(a: f64, b: f64) -> Exact {
    let nearest = a + b;
    let part = nearest - a;
    exact(nearest, (a - (nearest - part)) + (b - part), [a, b])
}

/// The error is worked out on the significands, where it cannot underflow.
fn product(a: f64, b: f64) -> Exact {
    let [(left, up), (right, further)] = [a, b].map(libm::frexp);
    exact(a * b, left.mul_add(right, -libm::scalbn(a * b, -up - further)), [a, b])
}

/// The error follows Boldo and Muller, "Exact and approximated error of the FMA" (2011).
fn fused(a: f64, b: f64, c: f64) -> Exact {
    let (nearest, rounded) = (a.mul_add(b, c), a * b);
    if rounded == 0.0 && nearest == c {
        return Exact { nearest, error: product(a, b).error };
    }
    let low = sum(c, a.mul_add(b, -rounded));
    let high = sum(rounded, low.nearest);
    exact(nearest, (high.nearest - nearest + high.error) + low.error, [a, b, c])
}

fn quotient(a: f64, b: f64) -> Exact {
    let nearest = a / b;
    if b == 0.0 { nearest.into() } else { exact(nearest, (-nearest).mul_add(b, a) * b.signum(), [a, b]) }
}

fn root(a: f64) -> Exact {
    let scaled = libm::scalbn(a, if a < 1.0 { 200 } else { 0 });
    Exact { nearest: a.sqrt(), error: (-scaled.sqrt()).mul_add(scaled.sqrt(), scaled) }
}

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let of = decoder.take_type()?;
    let finish = Finish::read(decoder, of.format().ok_or("it lacks this type")?);
    decoder.skip(&["approx", "full"]);
    let mut form = Form { decoder, of, finish };
    // When rounding down, `x + -x` is minus zero. Negating all the terms and the result gives that sign.
    let sign = if finish.rounding == Rounding::Down { -1.0 } else { 1.0 };
    let signed = move |Exact { nearest, error }| Exact { nearest: sign * nearest, error: sign * error };
    let is_plain_half = finish.is_plain() && !finish.flushes && of.bits == 16;
    match form.decoder.name {
        "add" if is_plain_half => form.halves(|[a, b]| sum(a, b)),
        "mul" if is_plain_half => form.halves(|[a, b]| (a * b).into()),
        "fma" if is_plain_half => form.halves(|[a, b, c]| sum(a * b, c)),
        "add" => form.both(|[a, b]| a + b, move |[a, b]| signed(sum(sign * a, sign * b))),
        "sub" => form.both(|[a, b]| a - b, move |[a, b]| signed(sum(sign * a, -sign * b))),
        "mul" if finish.format != F64 => form.both(|[a, b]| a * b, |[a, b]| (a * b).into()),
        "mul" => form.both(|[a, b]| a * b, |[a, b]| product(a, b)),
        "fma" | "mad" if finish.is_plain() && [F32, F64].contains(&finish.format) => {
            let (target, sources) = (form.decoder.target()?, form.decoder.sources(of)?);
            Ok(Action::Compute(Box::new(move |registers, mask| multiply_add(registers, target, sources, mask, finish))))
        }
        // Narrower operands have an exact product in double precision.
        "fma" | "mad" if finish.format != F64 => form.general(move |[a, b, c]| signed(sum(sign * a * b, sign * c))),
        "fma" | "mad" => form.general(move |[a, b, c]| signed(fused(sign * a, b, sign * c))),
        "div" => form.both(|[a, b]| a / b, |[a, b]| quotient(a, b)),
        "rcp" => form.both(|[a]| 1.0 / a, |[a]| quotient(1.0, a)),
        "sqrt" => form.both(|[a]| a.sqrt(), |[a]| root(a)),
        "rsqrt" => form.both(|[a]| 1.0 / a.sqrt(), |[a]| (1.0 / a.sqrt()).into()),
        "sin" => form.both(|[a]| libm::sinf(a), |[a]| libm::sin(a).into()),
        "cos" => form.both(|[a]| libm::cosf(a), |[a]| libm::cos(a).into()),
        "lg2" => form.both(|[a]| libm::log2f(a), |[a]| libm::log2(a).into()),
        "ex2" => form.both(|[a]| libm::exp2f(a), |[a]| libm::exp2(a).into()),
        "tanh" => form.both(|[a]| libm::tanhf(a), |[a]| libm::tanh(a).into()),
        "abs" => form.both(|[a]| a.abs(), |[a]| a.abs().into()),
        "neg" => form.both(|[a]| -a, |[a]| (-a).into()),
        "copysign" => {
            let sign = 1 << (of.bits - 1);
            form.decoder.lanewise(of, move |[a, b]: [u64; 2]| a & sign | b & !sign)
        }
        _ => extreme(form),
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn multiply_add(registers: &mut Registers, target: Register, sources: [Register; 3], mask: Mask, finish: Finish) {
    if finish.format == F64 {
        registers.map(target, sources, mask, |[a, b, c]: [f64; 3]| a.mul_add(b, c));
    } else if finish.flushes {
        let flush = |value| flush_single(value, f32::MIN_POSITIVE);
        registers.map(target, sources, mask, |[a, b, c]| flush(flush(a).mul_add(flush(b), flush(c))));
    } else {
        registers.map(target, sources, mask, |[a, b, c]: [f32; 3]| a.mul_add(b, c));
    }
}

/// Returns the greater or the lesser value. A number wins over NaN, and minus zero is less than zero.
pub fn pick(a: f64, b: f64, is_max: bool) -> f64 {
    if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_lt() == is_max) { b } else { a }
}

fn extreme(mut form: Form) -> Decoded {
    let (is_max, spreads_nan) = (form.decoder.name == "max", form.decoder.has("NaN"));
    let by_magnitude = form.decoder.has("xorsign") && form.decoder.has("abs");
    let choose = move |a: f64, b: f64| match (spreads_nan && (a.is_nan() || b.is_nan()), by_magnitude) {
        (true, _) => f64::NAN,
        (_, true) if a.is_sign_negative() != b.is_sign_negative() => -pick(a.abs(), b.abs(), is_max),
        (_, true) => pick(a.abs(), b.abs(), is_max),
        _ => pick(a, b, is_max),
    };
    form.both(move |[a, b]| choose(a.into(), b.into()) as f32, move |[a, b]| choose(a, b).into())
}

struct Form<'d, 'a, 'b> {
    decoder: &'d mut Decoder<'a, 'b>,
    of: Type,
    finish: Finish,
}

impl Form<'_, '_, '_> {
    /// Uses `single` for plain single precision, which is the usual case and much faster, and `precise` otherwise.
    fn both<const N: usize>(
        &mut self,
        single: impl Fn([f32; N]) -> f32 + 'static,
        precise: impl Fn([f64; N]) -> Exact + 'static,
    ) -> Decoded {
        match self.finish.format {
            F32 if self.finish.is_plain() => {
                let limit = if self.finish.flushes { f32::MIN_POSITIVE } else { 0.0 };
                let flush = move |value| flush_single(value, limit);
                self.decoder.lanewise(self.of, move |operands: [f32; N]| flush(single(operands.map(flush))))
            }
            F64 if self.finish.is_plain() && !self.finish.flushes => {
                self.decoder.lanewise(self.of, move |operands| precise(operands).nearest)
            }
            _ => self.general(precise),
        }
    }

    /// Like `general`, but faster for 16-bit floats, since the format is a constant.
    fn halves<const N: usize>(&mut self, precise: impl Fn([f64; N]) -> Exact + 'static) -> Decoded {
        #[inline(always)]
        fn element<const N: usize>(
            format: Format,
            words: [u32; N],
            shift: u32,
            precise: &impl Fn([f64; N]) -> Exact,
        ) -> u32 {
            let mut values = [0.0; N];
            values.iter_mut().zip(words).for_each(|(value, word)| *value = format.decode((word >> shift).into()));
            (format.round(precise(values), Rounding::Nearest) as u32) << shift
        }
        let (is_pair, is_bf16) = (self.of.is_pair, self.finish.format == BF16);
        self.decoder.lanewise(self.of, move |words| match (is_bf16, is_pair) {
            (true, true) => element(BF16, words, 0, &precise) | element(BF16, words, 16, &precise),
            (true, false) => element(BF16, words, 0, &precise),
            (false, true) => element(F16, words, 0, &precise) | element(F16, words, 16, &precise),
            (false, false) => element(F16, words, 0, &precise),
        })
    }

    fn general<const N: usize>(&mut self, precise: impl Fn([f64; N]) -> Exact + 'static) -> Decoded {
        let (of, finish) = (self.of, self.finish);
        let precise: Box<dyn Fn([f64; N]) -> Exact> = Box::new(precise);
        Ok(in_any_format(self.decoder.target()?, self.decoder.sources(of)?, of, finish, precise))
    }
}

fn in_any_format<const N: usize>(
    target: Register,
    sources: [Register; N],
    of: Type,
    finish: Finish,
    precise: Box<dyn Fn([f64; N]) -> Exact>,
) -> Action {
    let element =
        move |bits: [u64; N]| finish.apply(precise(bits.map(|bits| flushed(finish.format, bits, finish.flushes))));
    lanewise(target, sources, move |operands| of.each_element(operands, &element))
}
