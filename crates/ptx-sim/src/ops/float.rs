//! Floating-point arithmetic. Approximate instructions use `libm`, which gives the same bits on every machine.

use super::decoder::Decoder;
use super::{Action, Decoded, Shared, lanewise};
use crate::number::{BF16, Exact, F16, F32, F64, Format, ROUNDER, Rounding, Type, to_single};
use crate::registers::{Register, each};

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
pub fn flush_single(value: f32, least_normal: f32) -> f32 {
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
        self.rounding == Rounding::Nearest && self.is_unlimited()
    }

    pub fn is_unlimited(self) -> bool {
        self.min == f64::NEG_INFINITY
    }

    /// The smallest size that a single-precision value keeps.
    pub fn least_single(self) -> f32 {
        if self.flushes { f32::MIN_POSITIVE } else { 0.0 }
    }

    /// Whether this is `.sat` and nothing more.
    pub fn only_saturates(self) -> bool {
        self.saturates && self.rounding == Rounding::Nearest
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
    let overflowed = nearest.is_infinite() & operands.iter().fold(true, |all, operand| all & operand.is_finite());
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

#[inline(always)]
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
    let is_directed_single = finish.format == F32
        && finish.is_unlimited()
        && matches!(finish.rounding, Rounding::Zero | Rounding::Down | Rounding::Up);
    match form.decoder.name {
        // A double has so many more bits that rounding twice does no harm to these.
        "add" if is_plain_half => form.halves(|[a, b]| (a + b).into()),
        "sub" if is_plain_half => form.halves(|[a, b]| (a - b).into()),
        "mul" if is_plain_half => form.halves(|[a, b]| (a * b).into()),
        "fma" if is_plain_half => form.halves(
            #[inline(always)]
            |[a, b, c]| sum(a * b, c),
        ),
        "add" if is_directed_single => form.directed(
            #[inline(always)]
            move |[a, b]| signed(sum(sign * a, sign * b)),
        ),
        "mul" if is_directed_single => form.directed(|[a, b]| (a * b).into()),
        "fma" if is_directed_single => form.directed(
            #[inline(always)]
            move |[a, b, c]| signed(sum(sign * a * b, sign * c)),
        ),
        "add" => form.both(|[a, b]| a + b, move |[a, b]| signed(sum(sign * a, sign * b))),
        "sub" => form.both(|[a, b]| a - b, move |[a, b]| signed(sum(sign * a, -sign * b))),
        "mul" if finish.format != F64 => form.both(|[a, b]| a * b, |[a, b]| (a * b).into()),
        "mul" if finish.is_plain() && !finish.flushes => form.decoder.lanewise(of, |[a, b]: [f64; 2]| a * b),
        "mul" => form.general(|[a, b]| product(a, b)),
        "fma" | "mad" if finish.is_plain() && finish.format == F32 => form.singles(|[a, b, c]| a.mul_add(b, c)),
        "fma" | "mad" if finish.is_plain() && finish.format == F64 => {
            form.decoder.lanewise(of, |[a, b, c]: [f64; 3]| a.mul_add(b, c))
        }
        // Narrower operands have an exact product in double precision.
        "fma" | "mad" if finish.format != F64 => form.general(move |[a, b, c]| signed(sum(sign * a * b, sign * c))),
        "fma" | "mad" => form.general(move |[a, b, c]| signed(fused(sign * a, b, sign * c))),
        "div" => form.both(|[a, b]| a / b, |[a, b]| quotient(a, b)),
        "rcp" => form.both(|[a]| 1.0 / a, |[a]| quotient(1.0, a)),
        "sqrt" if finish.format == F64 && finish.is_plain() => form.decoder.lanewise(of, |[a]: [f64; 1]| a.sqrt()),
        "sqrt" => form.both(|[a]| a.sqrt(), |[a]| root(a)),
        "rsqrt" => form.both(|[a]| 1.0 / a.sqrt(), |[a]| (1.0 / a.sqrt()).into()),
        "sin" => form.both(|[a]| libm::sinf(a), |[a]| libm::sin(a).into()),
        "cos" => form.both(|[a]| libm::cosf(a), |[a]| libm::cos(a).into()),
        "lg2" => form.both(|[a]| libm::log2f(a), |[a]| libm::log2(a).into()),
        "ex2" => form.both(
            #[inline(always)]
            |[a]| exp2(a),
            |[a]| libm::exp2(a).into(),
        ),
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

/// Two to the power of `x`, from a series in double precision. Unlike `libm`'s, it has no branch or table, and so
/// vectorises.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    let x = f64::from(x.clamp(-200.0, 200.0));
    let whole = x + ROUNDER;
    let rest = (x - (whole - ROUNDER)) * std::f64::consts::LN_2;
    let mut series = 1.0;
    for term in (1..=10).rev() {
        series = (rest * (1.0 / f64::from(term))).mul_add(series, 1.0);
    }
    (series * f64::from_bits(whole.to_bits().wrapping_add(1023) << 52)) as f32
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
    if form.finish.format == F32 && form.finish.is_plain() && !spreads_nan && !by_magnitude {
        let order = |value: f32| value.to_bits() as i32 ^ ((value.to_bits() as i32 >> 31) as u32 >> 1) as i32;
        return form
            .singles(move |[a, b]| if a.is_nan() | (!b.is_nan() & ((order(a) < order(b)) == is_max)) { b } else { a });
    }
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
        single: impl Fn([f32; N]) -> f32 + Shared,
        precise: impl Fn([f64; N]) -> Exact + Shared,
    ) -> Decoded {
        match self.finish.format {
            F32 if self.finish.is_plain() => self.singles(single),
            F64 if self.finish.is_plain() && !self.finish.flushes => self.decoder.lanewise(
                self.of,
                #[inline(always)]
                move |operands| precise(operands).nearest,
            ),
            _ => self.general(precise),
        }
    }

    fn singles<const N: usize>(&mut self, function: impl Fn([f32; N]) -> f32 + Shared) -> Decoded {
        if !self.finish.flushes {
            return self.decoder.lanewise(self.of, function);
        }
        let flush = |value| flush_single(value, f32::MIN_POSITIVE);
        self.decoder.lanewise(
            self.of,
            #[inline(always)]
            move |operands: [f32; N]| flush(function(each(operands, flush))),
        )
    }

    fn directed<const N: usize>(&mut self, precise: impl Fn([f64; N]) -> Exact + Shared) -> Decoded {
        let (rounding, least) = (self.finish.rounding, self.finish.least_single());
        self.decoder.lanewise(
            self.of,
            #[inline(always)]
            move |operands: [f32; N]| {
                flush_single(to_single(precise(each(operands, |own| flush_single(own, least).into())), rounding), least)
            },
        )
    }

    /// Like `general`, but faster for 16-bit floats, since the format is a constant.
    fn halves<const N: usize>(&mut self, precise: impl Fn([f64; N]) -> Exact + Shared) -> Decoded {
        #[inline(always)]
        fn element<const N: usize>(
            format: Format,
            words: [u32; N],
            shift: u32,
            precise: &impl Fn([f64; N]) -> Exact,
        ) -> u32 {
            format.nearest_half(precise(each(
                words,
                #[inline(always)]
                |word| format.decode((word >> shift).into()),
            ))) << shift
        }
        let (decoder, of) = (&mut *self.decoder, self.of);
        match (self.finish.format, of.is_pair) {
            (BF16, true) => decoder.lanewise(
                of,
                #[inline(always)]
                move |words| element(BF16, words, 0, &precise) | element(BF16, words, 16, &precise),
            ),
            (BF16, false) => decoder.lanewise(
                of,
                #[inline(always)]
                move |words| element(BF16, words, 0, &precise),
            ),
            (_, true) => decoder.lanewise(
                of,
                #[inline(always)]
                move |words| element(F16, words, 0, &precise) | element(F16, words, 16, &precise),
            ),
            (_, false) => decoder.lanewise(
                of,
                #[inline(always)]
                move |words| element(F16, words, 0, &precise),
            ),
        }
    }

    fn general<const N: usize>(&mut self, precise: impl Fn([f64; N]) -> Exact + Shared) -> Decoded {
        let (of, finish) = (self.of, self.finish);
        let precise: Box<dyn Fn([f64; N]) -> Exact + Send + Sync> = Box::new(precise);
        Ok(in_any_format(self.decoder.target()?, self.decoder.sources(of)?, of, finish, precise))
    }
}

fn in_any_format<const N: usize>(
    target: Register,
    sources: [Register; N],
    of: Type,
    finish: Finish,
    precise: Box<dyn Fn([f64; N]) -> Exact + Send + Sync>,
) -> Action {
    let element =
        move |bits: [u64; N]| finish.apply(precise(bits.map(|bits| flushed(finish.format, bits, finish.flushes))));
    lanewise(target, sources, move |operands| of.each_element(operands, &element))
}
