//! `[[workload.sim.launch]]`: its tables, and what they mean once a matrix has filled them in.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ptx_sim::{Argument, Fill, Launch, NumberKind, Random};
use serde::Deserialize;

use super::arithmetic;
use super::spanned::Spanned;
use super::values::{List, Text};
use crate::words;

const MAX_THREADS: u32 = 1024;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct LaunchTable {
    kernel: Text,
    grid: Spanned<List>,
    block: Spanned<List>,
    dynamic_shared_bytes: Option<Spanned<Text>>,
    #[serde(default)]
    args: Vec<Spanned<ArgumentTable>>,
    #[serde(default)]
    variables: BTreeMap<String, Spanned<ArgumentTable>>,
}

macro_rules! argument_table {
    ($($scalar:ident)*) => {
        #[derive(Clone, Debug, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields, expecting = "a table with the argument's type, as `{ i32 = 4 }` or `{ buffer_bytes = 1024 }`")]
        struct ArgumentTable {
            buffer_bytes: Option<Text>,
            fill_byte: Option<Text>,
            file: Option<Text>,
            random: Option<Text>,
            below: Option<Text>,
            seed: Option<Text>,
            fields: Option<Vec<Spanned<ArgumentTable>>>,
            $($scalar: Option<Text>,)*
        }

        impl ArgumentTable {
            fn scalars(&self) -> Vec<(NumberKind, &Text)> {
                let given = [$((stringify!($scalar), &self.$scalar)),*].into_iter();
                given.filter_map(|(name, value)| NumberKind::named(name).zip(value.as_ref())).collect()
            }
        }
    };
}

argument_table!(i8 u8 i16 u16 i32 u32 i64 u64 f32 f64);

/// An offset in the manifest, and what is wrong there.
type Mistake = (usize, String);

/// `fill` puts a matrix's values into a text.
pub struct Reader<'a> {
    pub fill: &'a dyn Fn(&str) -> String,
}

impl Reader<'_> {
    pub fn launch(&self, table: &LaunchTable) -> Result<Launch, Mistake> {
        let block = self.size("block", &table.block, [MAX_THREADS, MAX_THREADS, 64])?;
        let threads: u32 = block.into_iter().product();
        if threads > MAX_THREADS {
            return Err((
                table.block.span().start,
                format!("`block` has {threads} threads; the most is {MAX_THREADS}"),
            ));
        }
        let shared = table.dynamic_shared_bytes.as_ref().map(|bytes| {
            self.whole("dynamic_shared_bytes", &bytes.get_ref().0, 0..=u32::MAX.into())
                .map_err(|message| (bytes.span().start, message))
        });
        let variable = |(position, (name, table)): (usize, (&String, &Spanned<ArgumentTable>))| {
            let own = table.get_ref();
            let is_bare = own.scalars().is_empty() && own.fields.is_none() && own.buffer_bytes.is_none();
            let offset = table.span().start;
            match self.content(own, position) {
                Ok(Some(fill)) if is_bare => Ok((name.clone(), fill)),
                Ok(_) => Err((offset, "a variable takes one of `fill_byte`, `file` and `random`".to_owned())),
                Err(message) => Err((offset, message)),
            }
        };
        Ok(Launch {
            kernel: (self.fill)(&table.kernel.0).trim().to_owned(),
            grid: self.size("grid", &table.grid, [i32::MAX as u32, 65_535, 65_535])?,
            block,
            dynamic_shared_bytes: shared.transpose()?.unwrap_or(0) as u32,
            args: table
                .args
                .iter()
                .enumerate()
                .map(|(at, table)| self.argument(table, at))
                .collect::<Result<_, _>>()?,
            variables: table.variables.iter().enumerate().map(variable).collect::<Result<_, _>>()?,
        })
    }

    fn whole(&self, key: &str, text: &str, range: RangeInclusive<i128>) -> Result<i128, String> {
        let text = (self.fill)(text);
        if let Some(value) = arithmetic::evaluate(&text)
            && range.contains(&value)
        {
            Ok(value)
        } else if text.contains('{') {
            Err(format!("`{key}` is `{text}`, but the `matrix` has no such key"))
        } else {
            Err(format!("`{key}` is `{text}`; it must be a whole number from {} to {}", range.start(), range.end()))
        }
    }

    fn size(&self, key: &str, list: &Spanned<List>, max: [u32; 3]) -> Result<[u32; 3], Mistake> {
        let mut size = [1; 3];
        let at = list.span().start;
        let List(parts) = list.get_ref();
        if !(1..=3).contains(&parts.len()) {
            return Err((at, format!("`{key}` takes one to three numbers, as in `{key} = [32, 8, 1]`")));
        }
        for (axis, part) in parts.iter().enumerate() {
            size[axis] = self.whole(key, part, 1..=max[axis].into()).map_err(|message| (at, message))? as u32;
        }
        Ok(size)
    }

    /// `position` is the default seed, so that two random buffers differ.
    fn argument(&self, table: &Spanned<ArgumentTable>, position: usize) -> Result<Argument, Mistake> {
        let (own, placed) = (table.get_ref(), |message| (table.span().start, message));
        let fill = self.content(own, position).map_err(placed)?;
        let bytes = own.buffer_bytes.as_ref().map(|bytes| self.whole("buffer_bytes", &bytes.0, 0..=i64::MAX.into()));
        match (&own.scalars()[..], &own.fields, bytes.transpose().map_err(placed)?, fill) {
            ([(kind, value)], None, None, None) => self.scalar(*kind, &value.0).map_err(placed),
            ([], Some(fields), None, None) => fields
                .iter()
                .map(|field| self.argument(field, position))
                .collect::<Result<_, _>>()
                .map(Argument::Fields),
            ([], None, Some(bytes), fill) => {
                Ok(Argument::Buffer { bytes: Some(bytes as u64), fill: fill.unwrap_or(Fill::Byte(0)) })
            }
            ([], None, None, Some(fill @ Fill::File(_))) => Ok(Argument::Buffer { bytes: None, fill }),
            ([], None, None, Some(_)) => Err(placed("this buffer needs its `buffer_bytes`".to_owned())),
            _ => Err(placed(
                "each argument is one number as `{ i32 = 4 }`, one buffer as `{ buffer_bytes = 1024 }`, or `fields`"
                    .to_owned(),
            )),
        }
    }

    fn scalar(&self, kind: NumberKind, text: &str) -> Result<Argument, String> {
        let (filled, width) = ((self.fill)(text), kind.bytes() * 8);
        let bits = match kind.name() {
            "f32" => filled.trim().parse().ok().map(|value: f32| value.to_bits().into()),
            "f64" => filled.trim().parse().ok().map(f64::to_bits),
            _ if kind.is_signed() => {
                Some(self.whole(kind.name(), text, -1 << (width - 1)..=(1 << (width - 1)) - 1)? as u64)
            }
            _ => Some(self.whole(kind.name(), text, 0..=(1 << width) - 1)? as u64),
        };
        bits.map(|bits| Argument::Scalar { kind, bits })
            .ok_or_else(|| format!("`{}` is `{filled}`; write a number as `0.5`", kind.name()))
    }

    fn content(&self, table: &ArgumentTable, position: usize) -> Result<Option<Fill>, String> {
        let random = table.random.as_ref().map(|kind| (self.fill)(&kind.0)).filter(|kind| kind != "false");
        if random.is_none() && (table.below.is_some() || table.seed.is_some()) {
            return Err("`below` and `seed` go with `random`".to_owned());
        }
        Ok(Some(match (&table.fill_byte, &table.file, random) {
            (None, None, None) => return Ok(None),
            (Some(byte), None, None) => Fill::Byte(self.whole("fill_byte", &byte.0, 0..=255)? as u8),
            (None, Some(path), None) => Fill::File((self.fill)(&path.0)),
            (None, None, Some(kind)) => Fill::Random(self.random(table, &kind, position)?),
            _ => return Err("give only one of `fill_byte`, `file` and `random`".to_owned()),
        }))
    }

    fn random(&self, table: &ArgumentTable, kind: &str, position: usize) -> Result<Random, String> {
        let kind = NumberKind::named(if kind == "true" { "u8" } else { kind }).ok_or_else(|| {
            format!(
                "`random` takes `true` for bytes, or the elements' type: one of {}. `seed` sets the seed",
                words::list(NumberKind::NAMES, 20)
            )
        })?;
        if kind.is_float() && table.below.is_some() {
            return Err("`below` is for integers; random floats lie between -1 and 1".to_owned());
        }
        let max = (1 << (kind.bytes() * 8 - usize::from(kind.is_signed()))).min(u64::MAX.into());
        let below = table.below.as_ref().map(|below| self.whole("below", &below.0, 1..=max)).transpose()?;
        let seed = table.seed.as_ref().map(|seed| self.whole("seed", &seed.0, 0..=u64::MAX.into())).transpose()?;
        Ok(Random { kind, below: below.map(|below| below as u64), seed: seed.unwrap_or(position as i128) as u64 })
    }
}
