//! A warp's registers, as rows of 32 words with one word per lane.

use wide::i8x32;

pub const LANES: usize = 32;
pub type Lanes<T> = [T; LANES];

/// A set of a warp's lanes.
pub type Mask = u32;
pub const ALL_LANES: Mask = u32::MAX;

#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros() as usize;
        mask &= mask.wrapping_sub(1);
        (lane < LANES).then_some(lane)
    })
}

/// The compiler does not find the host's instruction for this by itself.
#[inline(always)]
pub fn mask_of(is_in: impl Fn(usize) -> bool) -> Mask {
    i8x32::from_array(per_lane(|lane| -i8::from(is_in(lane)))).to_bitmask()
}

/// Each lane's number. The compiler must not know them, or it treats lane 0 apart and vectorises the rest badly.
#[inline(always)]
pub fn lane_numbers() -> &'static Lanes<u32> {
    static NUMBERS: Row = {
        let (mut numbers, mut lane) = ([0; LANES], 0);
        while lane < LANES {
            numbers[lane] = lane as u32;
            lane += 1;
        }
        Row(numbers)
    };
    &std::hint::black_box(&NUMBERS).0
}

/// Unlike the standard library's array functions, this is always inlined, and so vectorised.
#[inline(always)]
pub fn per_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The same for a lane's few operands.
#[inline(always)]
pub fn each<const N: usize, A: Copy, B: Copy + Default>(operands: [A; N], convert: impl Fn(A) -> B) -> [B; N] {
    let mut converted = [B::default(); N];
    for at in 0..N {
        converted[at] = convert(operands[at]);
    }
    converted
}

/// Where an operand lies. Immediates and special registers have rows too, and a predicate's words are 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    /// This tells a function's registers apart. Those that are never live together share their rows.
    pub id: u32,
    pub low: u32,
    /// For a register of 32 bits or fewer, this is the row of zeros.
    pub high: u32,
}

impl Register {
    pub const ZERO: Self = Self { id: 0, low: 0, high: 0 };
    /// This register takes the results that nothing reads.
    pub const SINK: Self = Self { id: 1, low: 1, high: 0 };
    pub const CARRY: Self = Self { id: 2, low: 2, high: 0 };
    /// This register holds each lane's input to a shuffle or a vote.
    pub const OFFERED: Self = Self { id: 3, low: 3, high: 4 };
    pub const FIXED_ROWS: u32 = 5;

    pub fn is_wide(self) -> bool {
        self.high != 0
    }
}

/// What a lane can hold. Bits above a narrow value are unspecified, so whoever reads one cuts it.
pub trait Value: Copy + Default + 'static {
    const IS_WIDE: bool;
    fn from_raw(bits: u64) -> Self;
    fn to_raw(self) -> u64;
}

macro_rules! values {
    ($($type:ty, $wide:literal, $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            const IS_WIDE: bool = $wide;
            #[inline(always)]
            fn from_raw(bits: u64) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn to_raw(self) -> u64 {
                $to(self)
            }
        }
    )*};
}

// Host processors differ in the NaNs that they produce, so every NaN is stored with the device's bits.
values! {
    u32, false, |bits| bits as u32, u64::from;
    u64, true, |bits| bits, |value| value;
    f32, false, |bits| f32::from_bits(bits as u32),
        |value: f32| u64::from(if value.is_nan() { 0x7fff_ffff } else { value.to_bits() });
    f64, true, f64::from_bits, |value: f64| if value.is_nan() { 0xfff8 << 48 } else { value.to_bits() };
}

/// The alignment keeps a vector instruction within one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row(Lanes<u32>);

#[derive(Clone, Default)]
pub struct Registers(Vec<Row>);

impl Registers {
    pub fn new(rows: u32) -> Self {
        Self(vec![Row([0; LANES]); rows as usize])
    }

    /// The register's low words, and its high ones.
    #[inline(always)]
    pub fn rows(&self, register: Register) -> (&Lanes<u32>, &Lanes<u32>) {
        (&self.0[register.low as usize].0, &self.0[register.high as usize].0)
    }

    #[inline(always)]
    pub fn lane(&self, register: Register, lane: usize) -> u64 {
        let (low, high) = self.rows(register);
        u64::from(low[lane % LANES]) | u64::from(high[lane % LANES]) << 32
    }

    #[inline(always)]
    pub fn read<T: Value>(&self, register: Register) -> Lanes<T> {
        let (low, high) = self.rows(register);
        per_lane(|lane| T::from_raw(u64::from(low[lane]) | if T::IS_WIDE { u64::from(high[lane]) << 32 } else { 0 }))
    }

    #[inline(always)]
    pub fn write<T: Value>(&mut self, register: Register, mask: Mask, values: &Lanes<T>) {
        self.write_row(register.low, mask, &per_lane(|lane| values[lane].to_raw() as u32));
        if register.is_wide() {
            self.write_row(register.high, mask, &per_lane(|lane| (values[lane].to_raw() >> 32) as u32));
        }
    }

    /// Gives all the lanes the same bits.
    #[inline(always)]
    pub fn fill(&mut self, register: Register, mask: Mask, bits: u64) {
        self.write_row(register.low, mask, &[bits as u32; LANES]);
        if register.is_wide() {
            self.write_row(register.high, mask, &[(bits >> 32) as u32; LANES]);
        }
    }

    #[inline(always)]
    fn write_row(&mut self, row: u32, mask: Mask, words: &Lanes<u32>) {
        let row = &mut self.0[row as usize].0;
        if mask == ALL_LANES {
            *row = *words;
        } else {
            blend(row, mask, words);
        }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn holds(&self, condition: Condition) -> Mask {
        let row = &self.0[condition.predicate.low as usize].0;
        mask_of(|lane| ((row[lane] << 31) as i32) < 0) ^ if condition.negated { ALL_LANES } else { 0 }
    }

    /// Sets `target` to a function of `sources`, lane by lane. Idle lanes are computed too, as that vectorises.
    #[inline(always)]
    pub fn map<const N: usize, A: Value, D: Value>(
        &mut self,
        target: Register,
        sources: [Register; N],
        mask: Mask,
        function: &impl Fn([A; N]) -> D,
    ) {
        let mut rows = [(&[0; LANES], &[0; LANES]); N];
        for (rows, source) in rows.iter_mut().zip(sources) {
            *rows = self.rows(source);
        }
        let mut results = [D::from_raw(0); LANES];
        for (lane, result) in results.iter_mut().enumerate() {
            let mut inputs = [A::from_raw(0); N];
            for (input, (low, high)) in inputs.iter_mut().zip(&rows) {
                *input = A::from_raw(u64::from(low[lane]) | if A::IS_WIDE { u64::from(high[lane]) << 32 } else { 0 });
            }
            *result = (*function)(inputs);
        }
        self.write(target, mask, &results);
    }
}

#[inline(always)]
fn blend(row: &mut Lanes<u32>, mask: Mask, words: &Lanes<u32>) {
    for lane in 0..LANES {
        let kept = u32::from(mask & 1 << lane == 0).wrapping_neg();
        row[lane] = row[lane] & kept | words[lane] & !kept;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub predicate: Register,
    pub negated: bool,
}
