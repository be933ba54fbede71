//! Refuses an executable that the stand-in runtime cannot serve, before it runs.

use std::fs::File;
use std::path::Path;

use object::elf::DT_NEEDED;
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ReadCache};
use perfgate_cudart::{Problem, is_device_library};

use super::outcome::{self, REBUILD};
use crate::backends::attempt::Attempt;
use crate::failure::Failure;

struct Linkage {
    has_kernels: bool,
    libraries: Vec<String>,
}

/// This is `None` for a script, and for all else that is no executable.
fn read(path: &Path) -> Option<Linkage> {
    let content = ReadCache::new(File::open(path).ok().filter(|_| path.is_file())?);
    let file = ElfFile64::<Endianness, _>::parse(&content).ok()?;
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let mut libraries = Vec::new();
    if let Some((entries, index)) = sections.dynamic(endian, &content).ok()? {
        let strings = sections.strings(endian, &content, index).ok()?;
        for entry in entries.iter().filter(|entry| entry.d_tag(endian) == DT_NEEDED) {
            libraries.push(String::from_utf8_lossy(entry.string(endian, strings).ok()?).into_owned());
        }
    }
    Some(Linkage { has_kernels: file.section_by_name(".nv_fatbin").is_some(), libraries })
}

pub fn check(attempt: &Attempt) -> Result<(), Failure> {
    let program = attempt.program.words.get(attempt.launcher_words).map(Path::new).unwrap_or(Path::new(""));
    let Some(linkage) = read(&attempt.program.cwd.join(program)) else { return Ok(()) };
    if let Some(library) = linkage.libraries.iter().find(|name| is_device_library(name)) {
        return Err(Failure::new(outcome::problem(Problem::Library(library.clone()))));
    }
    if linkage.has_kernels && !linkage.libraries.iter().any(|name| name.starts_with("libcudart.")) {
        return Err(Failure::new(format!(
            "`{}` has the CUDA runtime linked statically, so the simulator cannot take its place. {REBUILD}",
            program.display()
        )));
    }
    Ok(())
}
