//! A file's bytes as text: gzip, byte-order marks and UTF-16.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::formats::lines::from_gbk;

/// Real traces pack 10 to 100 times. A file may unpack to this many times its size, or else to the bytes below.
const MAX_PACKING: u64 = 500;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;
/// So much of a file's start is at hand to tell its format by.
const START_BYTES: usize = 1 << 16;

struct Unpacking {
    bytes: MultiGzDecoder<BufReader<File>>,
    left: u64,
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self
            .bytes
            .read(buffer)
            .map_err(|error| io::Error::other(format!("its gzip data is damaged or cut short ({error})")))?;
        let too_much = || {
            io::Error::other(format!(
                "it unpacks to more than {MAX_PACKING} times its size; unpack it first if that is right"
            ))
        };
        self.left = self.left.checked_sub(read as u64).ok_or_else(too_much)?;
        Ok(read)
    }
}

/// Unpacks gzip, and turns UTF-16 into UTF-8 where a byte-order mark announces it.
pub fn open_text(path: &Path) -> Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path).context("cannot open it")?);
    let left = file.get_ref().metadata()?.len().saturating_mul(MAX_PACKING).max(ALWAYS_ALLOWED_BYTES);
    let is_packed = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let bytes: Box<dyn Read> =
        if is_packed { Box::new(Unpacking { bytes: MultiGzDecoder::new(file), left }) } else { Box::new(file) };
    let (mut text, mut start) = (decoder().build(bytes), Vec::new());
    text.by_ref().take(START_BYTES as u64).read_to_end(&mut start)?;
    Ok(Box::new(BufReader::with_capacity(START_BYTES, io::Cursor::new(start).chain(text))))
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
        if let Some(text) = from_gbk(error.as_bytes()) {
            return Ok(text);
        }
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        bail!("line {line} is not UTF-8; save the file as UTF-8")
    })
}
