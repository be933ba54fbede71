//! Paths in, runs out: files, folders, gzip and text encodings.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::formats::{self, ReadOptions, trace};
use crate::model::run::Run;

/// What lies beside captures without being one: logs, notes, and reports for the vendors' viewers.
const NOT_CAPTURES: [&str; 4] = ["log", "md", "ncu-rep", "html"];

/// Reads a capture, or a folder of them. A capture is one run, unless it tells runs apart itself.
pub fn read_runs(path: &Path, options: &ReadOptions) -> Result<Vec<Run>> {
    if is_trace(path) {
        return Ok(vec![read_traces(&[path.to_owned()])?]);
    }
    if !path.is_dir() {
        return formats::read(&|| open_text(path), options).with_context(|| path.display().to_string());
    }
    let entries = entries(path)?;
    let traces: Vec<_> = entries.iter().filter(|entry| is_trace(entry)).cloned().collect();
    if !traces.is_empty() {
        return Ok(vec![read_traces(&traces)?]);
    }
    let mut runs = Vec::new();
    for entry in entries.iter().filter(|entry| !has_extension(entry, &NOT_CAPTURES)) {
        // A link to a folder could lead back here.
        if !(entry.is_symlink() && entry.is_dir()) {
            runs.extend(read_runs(entry, options)?);
        }
    }
    if runs.is_empty() {
        bail!("{}: the folder holds no profiler file", path.display());
    }
    Ok(runs)
}

/// The traces of one run, a file a process.
pub fn read_traces(files: &[PathBuf]) -> Result<Run> {
    let mut reader = trace::Reader::default();
    for path in files {
        let read = |reader: &mut trace::Reader| reader.add(&mut BufReader::new(File::open(path)?));
        read(&mut reader).with_context(|| path.display().to_string())?;
    }
    Ok(reader.finish())
}

pub fn is_trace(path: &Path) -> bool {
    has_extension(path, &[trace::EXTENSION])
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// What a folder holds, but for hidden files, with `run-2` before `run-10`.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    entries.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    entries.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(entries)
}

/// Unpacks gzip, and turns UTF-16 into UTF-8 where a byte-order mark announces it.
pub fn open_text(path: &Path) -> Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path).context("cannot open it")?);
    let bytes: Box<dyn Read> =
        if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(Box::new(BufReader::with_capacity(1 << 16, decoder().build(bytes))))
}

fn decoder() -> DecodeReaderBytesBuilder {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.utf8_passthru(true).strip_bom(true);
    builder
}

/// The whole of a small text file that people may have edited.
pub fn read_text(path: &Path) -> Result<String> {
    decode(&fs::read(path)?)
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    let mut decoded = Vec::new();
    decoder().build(bytes).read_to_end(&mut decoded)?;
    String::from_utf8(decoded).or_else(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        bail!("line {line} is not UTF-8; save the file as UTF-8")
    })
}
