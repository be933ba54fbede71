//! A kernel's launch configuration, with its arguments and their data.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The caller's name for the kernel, which is only displayed.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub args: Vec<Argument>,
    /// What the host would copy to `__constant__` and `__device__` variables.
    pub variables: Vec<(String, Fill)>,
}

impl Launch {
    /// The names of the files that fill the launch's buffers and variables.
    pub fn files(&self) -> Vec<&str> {
        let mut fills: Vec<_> = self.variables.iter().map(|(_, fill)| fill).collect();
        let mut open: Vec<_> = self.args.iter().collect();
        while let Some(argument) = open.pop() {
            match argument {
                Argument::Buffer { fill, .. } => fills.push(fill),
                Argument::Fields(fields) => open.extend(fields),
                Argument::Scalar { .. } => {}
            }
        }
        fills
            .into_iter()
            .filter_map(|fill| if let Fill::File(path) = fill { Some(path.as_str()) } else { None })
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Scalar {
        kind: NumberKind,
        bits: u64,
    },
    Buffer {
        /// This is `None` where a file gives the size.
        bytes: Option<u64>,
        fill: Fill,
    },
    /// A structure that is passed by value.
    Fields(Vec<Argument>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Byte(u8),
    /// The name of an entry in [`Files`](crate::Files).
    File(String),
    Random(Random),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Random {
    pub kind: NumberKind,
    /// Integers are drawn from below this bound.
    pub below: Option<u64>,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberKind {
    pub(crate) name: &'static str,
    pub(crate) bytes: usize,
}

impl NumberKind {
    pub const NAMES: [&str; 12] = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"];

    pub fn named(name: &str) -> Option<Self> {
        let name = Self::NAMES.into_iter().find(|known| *known == name)?;
        Some(Self { name, bytes: name.trim_start_matches(char::is_alphabetic).parse::<usize>().ok()? / 8 })
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    pub fn is_float(self) -> bool {
        self.name.contains('f')
    }

    pub fn is_signed(self) -> bool {
        self.name.starts_with('i')
    }
}

/// Writes the launch in CUDA's notation. perfgate stores this text in baselines, so it must not change.
impl fmt::Display for Launch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
        let (grid, block, args) = (size(self.grid), size(self.block), joined(&self.args));
        write!(out, "{}<<<{grid}, {block}, {}>>>({args})", self.kernel, self.dynamic_shared_bytes)?;
        self.variables.iter().try_for_each(|(name, fill)| write!(out, " with {name} of {fill}"))
    }
}

fn joined(arguments: &[Argument]) -> String {
    arguments.iter().map(Argument::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar { kind, bits } => match kind.name {
                "f32" => write!(out, "{:?}", f32::from_bits(*bits as u32)),
                "f64" => write!(out, "{:?}", f64::from_bits(*bits)),
                _ if kind.is_signed() => write!(out, "{}", *bits as i64),
                _ => write!(out, "{bits}"),
            },
            Self::Buffer { bytes: Some(bytes), fill: Fill::Byte(0) } => write!(out, "[{bytes} bytes]"),
            Self::Buffer { bytes: Some(bytes), fill } => write!(out, "[{bytes} bytes of {fill}]"),
            Self::Buffer { bytes: None, fill } => write!(out, "[{fill}]"),
            Self::Fields(fields) => write!(out, "{{{}}}", joined(fields)),
        }
    }
}

impl fmt::Display for Fill {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(byte) => write!(out, "{byte:#04x}"),
            Self::File(path) => out.write_str(path),
            Self::Random(Random { kind, below, seed }) => {
                let below = below.map(|below| format!(" below {below}")).unwrap_or_default();
                write!(out, "random {}{below}, seed {seed}", kind.name)
            }
        }
    }
}
