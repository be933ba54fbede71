//! Reads a launch from TOML, in which the fixtures record theirs.

use toml::{Table, Value};

use crate::{Argument, Fill, Launch, NumberKind, Random};

pub fn launch(text: &str) -> Launch {
    let table: Table = text.parse().unwrap();
    let args = table.get("args").map_or(&[][..], |args| args.as_array().unwrap());
    let variables = table.get("variables").into_iter().flat_map(|variables| variables.as_table().unwrap());
    Launch {
        kernel: table["kernel"].as_str().unwrap().to_owned(),
        grid: dimensions(&table["grid"]),
        block: dimensions(&table["block"]),
        dynamic_shared_bytes: table.get("dynamic_shared_bytes").map_or(0, integer) as u32,
        args: args.iter().zip(0..).map(|(table, position)| argument(table, position)).collect(),
        variables: variables.map(|(name, table)| (name.clone(), fill(table, 0))).collect(),
    }
}

fn integer(value: &Value) -> u64 {
    value.as_integer().unwrap() as u64
}

fn dimensions(value: &Value) -> [u32; 3] {
    let given = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    [0, 1, 2].map(|axis| given.get(axis).map_or(1, integer) as u32)
}

fn argument(table: &Value, position: u64) -> Argument {
    if let Some(fields) = table.get("fields") {
        return Argument::Fields(fields.as_array().unwrap().iter().map(|field| argument(field, position)).collect());
    }
    let (key, value) = table.as_table().unwrap().iter().next().unwrap();
    let Some(kind) = NumberKind::named(key) else {
        return Argument::Buffer { bytes: table.get("buffer_bytes").map(integer), fill: fill(table, position) };
    };
    let float = || value.clone().try_into::<f64>().unwrap();
    let bits = match key.as_str() {
        "f32" => (float() as f32).to_bits().into(),
        "f64" => float().to_bits(),
        _ => integer(value),
    };
    Argument::Scalar { kind, bits }
}

fn fill(table: &Value, default_seed: u64) -> Fill {
    if let Some(name) = table.get("file") {
        Fill::File(name.as_str().unwrap().to_owned())
    } else if let Some(kind) = table.get("random") {
        Fill::Random(Random {
            kind: NumberKind::named(kind.as_str().unwrap()).unwrap(),
            below: table.get("below").map(integer),
            seed: table.get("seed").map_or(default_seed, integer),
        })
    } else {
        Fill::Byte(table.get("fill_byte").map_or(0, integer) as u8)
    }
}
