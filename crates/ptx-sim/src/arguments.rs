//! A described launch's arguments and variables, checked against the kernel and put in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::address::{self, MAX_BUFFER_BYTES, Space};
use crate::launch::{Argument, Fill, Launch};
use crate::memory::{Buffer, Content, Memory};
use crate::program::Layout;
use crate::ptx::{Function, Variable};
use crate::text;

/// The contents of the files that a launch names.
pub type Files = BTreeMap<String, Arc<Vec<u8>>>;

/// Builds the global and the constant memory that the launch starts with.
///
/// `demangle` gives a variable's name in the source code. A launch may use that name or the symbol.
pub fn bind(
    kernel: &Function,
    layout: &Layout,
    launch: &Launch,
    files: &Files,
    demangle: &dyn Fn(&str) -> String,
) -> Result<(Memory, Vec<u8>), String> {
    let (mut memory, mut constant) = (Memory::default(), vec![0; layout.constant_bytes as usize]);
    add_variables(&mut memory, &mut constant, layout, launch, files, demangle)?;
    let signature = || {
        let declared = |parameter: &Variable| {
            if parameter.bytes == parameter.element_bytes {
                parameter.type_name.clone()
            } else {
                format!("{} bytes", parameter.bytes)
            }
        };
        format!("({})", kernel.parameters.iter().map(declared).collect::<Vec<_>>().join(", "))
    };
    if launch.args.len() != kernel.parameters.len() {
        return Err(format!(
            "it takes {}, {}, but `args` has {}",
            text::count(kernel.parameters.len(), "argument"),
            signature(),
            launch.args.len()
        ));
    }
    for (index, (argument, parameter)) in launch.args.iter().zip(&kernel.parameters).enumerate() {
        let label = format!("argument {}", index + 1);
        let (bytes, _) = packed(argument, &label, &mut memory, files)?;
        // A structure may end in padding.
        let fits = (bytes.len() as u64).next_multiple_of(match argument {
            Argument::Fields(_) => parameter.alignment,
            _ => 1,
        }) == parameter.bytes;
        if !fits || !kinds_agree(argument, parameter) {
            let given = match argument {
                Argument::Scalar { kind, .. } => format!("`{}`", kind.name),
                Argument::Buffer { .. } => "a buffer".to_owned(),
                Argument::Fields(_) => format!("{} bytes of `fields`", bytes.len()),
            };
            return Err(format!("{label} is {given}, but the kernel takes {}; correct `args`", signature()));
        }
        constant[layout.parameters[index].range()][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok((memory, constant))
}

/// An untyped parameter takes anything of its size.
fn kinds_agree(argument: &Argument, parameter: &Variable) -> bool {
    let is_float = matches!(argument, Argument::Scalar { kind, .. } if kind.is_float());
    parameter.type_name.starts_with('b') || parameter.type_name.starts_with('f') == is_float
}

/// The argument's bytes, and their alignment.
fn packed(argument: &Argument, label: &str, memory: &mut Memory, files: &Files) -> Result<(Vec<u8>, usize), String> {
    match argument {
        Argument::Scalar { kind, bits } => Ok((bits.to_le_bytes()[..kind.bytes].to_vec(), kind.bytes)),
        Argument::Buffer { bytes, fill } => {
            let content = content(fill, files, label, bytes.unwrap_or(MAX_BUFFER_BYTES))?;
            let bytes = bytes.unwrap_or(if let Content::Bytes(file) = &content { file.len() as u64 } else { 0 });
            if bytes > MAX_BUFFER_BYTES {
                return Err(format!("{label} is larger than any device's memory; lower its `buffer_bytes`"));
            }
            memory.buffers.push(Buffer::on_device(label.to_owned(), bytes, content));
            Ok((address::of_buffer(memory.buffers.len() - 1).to_le_bytes().into(), 8))
        }
        Argument::Fields(fields) => {
            let (mut all, mut widest) = (Vec::new(), 1);
            for (index, field) in fields.iter().enumerate() {
                let (bytes, alignment) = packed(field, &format!("field {} of {label}", index + 1), memory, files)?;
                all.resize(all.len().next_multiple_of(alignment), 0);
                all.extend(bytes);
                widest = widest.max(alignment);
            }
            all.resize(all.len().next_multiple_of(widest), 0);
            Ok((all, widest))
        }
    }
}

fn content(fill: &Fill, files: &Files, label: &str, room: u64) -> Result<Content, String> {
    match fill {
        Fill::Byte(byte) => Ok(Content::Byte(*byte)),
        Fill::Random(random) => Ok(Content::Random(*random)),
        Fill::File(path) => match files.get(path) {
            Some(bytes) if bytes.len() as u64 <= room => Ok(Content::Bytes(bytes.clone())),
            _ => Err(format!("`{path}` does not fit in the {room} bytes of {label}")),
        },
    }
}

fn add_variables(
    memory: &mut Memory,
    constant: &mut [u8],
    layout: &Layout,
    launch: &Launch,
    files: &Files,
    demangle: &dyn Fn(&str) -> String,
) -> Result<(), String> {
    let names: Vec<_> = layout.data.iter().map(|data| demangle(&data.symbol)).collect();
    let is_named = |index: usize, name: &String| *name == names[index] || *name == layout.data[index].symbol;
    if let Some((name, _)) = launch.variables.iter().find(|(name, _)| !(0..names.len()).any(|at| is_named(at, name))) {
        let known = if names.is_empty() { String::new() } else { format!(", only {}", text::list(&names)) };
        return Err(format!("it uses no variable `{name}`{known}; correct `variables`"));
    }
    for (index, data) in layout.data.iter().enumerate() {
        let label = format!("`{}`", names[index]);
        let content = match launch.variables.iter().find(|(name, _)| is_named(index, name)) {
            Some((_, fill)) => content(fill, files, &label, data.bytes)?,
            None => Content::Bytes(data.initial.clone().into()),
        };
        match Space::of(data.address) {
            Space::Global => memory.buffers.push(Buffer::on_device(label, data.bytes, content)),
            space => content.copy_to(0, &mut constant[space.own(data.address) as usize..][..data.bytes as usize]),
        }
    }
    Ok(())
}
