//! The one place where a file's bytes become text. Every reader above it gets valid UTF-8.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, GBK, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashSet;

use super::gzip;

/// The first buffer is filled to this size, since a file's format is recognised from it.
const BUFFER_BYTES: usize = 1 << 16;
/// The detector takes only a few megabytes a second, so it sees at most this much of a file.
const MAX_SAMPLE_BYTES: usize = 1 << 16;
/// A few names are too little to tell one legacy encoding from another. This hint makes the detector prefer GBK, which
/// Chinese Windows saves.
const REGION: &[u8] = b"cn";

/// Streams a file of any size, gzipped or not.
pub fn open_text(path: &Path) -> Result<Box<dyn BufRead>> {
    let bytes = gzip::unpacked(File::open(path).context("cannot open it")?)?;
    let mut text = TextStream { path: path.to_owned(), source: bytes, is_at_start: true, has_encoding: false };
    let mut start = Vec::new();
    text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(text))))
}

/// Reads the whole of a small file that people may have edited, such as a manifest or a baseline.
pub fn read_text(path: &Path) -> Result<String> {
    decode(&fs::read(path)?)
}

/// Unlike a profiler's log, such a file holds no program's output, so bytes that are not text are an error.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = detect(bytes)?.decode(bytes);
    if is_malformed || ![UTF_8, UTF_16LE, UTF_16BE, GBK].contains(&encoding) {
        let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        bail!("line {line} is not UTF-8; save the file as UTF-8");
    }
    Ok(text.into_owned())
}

/// ASCII is the same in UTF-8 and GBK, so the encoding is looked for only at the first other byte. Most files have
/// none, and are read only once.
struct TextStream {
    path: PathBuf,
    source: Box<dyn BufRead>,
    is_at_start: bool,
    has_encoding: bool,
}

impl TextStream {
    fn start_decoding(&mut self) -> io::Result<()> {
        let mut rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        let mut ahead = Vec::new();
        let encoding = if self.path.is_file() {
            detect(gzip::unpacked(File::open(&self.path)?)?)?
        } else {
            // A pipe can be read only once, so its next bytes have to decide.
            rest.by_ref().take(MAX_SAMPLE_BYTES as u64).read_to_end(&mut ahead)?;
            detect(&ahead[..])?
        };
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .bom_sniffing(self.is_at_start)
            .bom_override(true)
            .build(Cursor::new(ahead).chain(rest));
        self.source = Box::new(BufReader::with_capacity(BUFFER_BYTES, text));
        self.has_encoding = true;
        Ok(())
    }
}

impl Read for TextStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_encoding && !self.source.fill_buf()?.is_ascii() {
            self.start_decoding()?;
        }
        self.is_at_start = false;
        self.source.read(buffer)
    }
}

fn detect(bytes: impl BufRead) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&distinct_non_ascii_words(bytes)?, false);
    Ok(detector.guess(Some(REGION), Utf8Detection::Allow))
}

/// A trace repeats a few names among much ASCII, so this small sample holds all that tells its encoding.
fn distinct_non_ascii_words(mut bytes: impl BufRead) -> io::Result<Vec<u8>> {
    let mut sample = Vec::new();
    let mut seen = FxHashSet::default();
    let mut word = Vec::new();
    while sample.len() + word.len() < MAX_SAMPLE_BYTES {
        let chunk = bytes.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            break;
        }
        let skipped = if word.is_empty() { Encoding::ascii_valid_up_to(chunk) } else { 0 };
        for &byte in &chunk[skipped..] {
            if word.is_empty() && byte.is_ascii() {
                continue;
            }
            word.push(byte);
            // Digits and the bytes from `@` on can be the second byte of a Chinese character.
            if byte < b'@' && !byte.is_ascii_digit() {
                if !seen.contains(&word) {
                    sample.extend_from_slice(&word);
                    seen.insert(word.clone());
                }
                word.clear();
            }
        }
        bytes.consume(length);
    }
    sample.append(&mut word);
    Ok(sample)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    fn streamed(bytes: &[u8]) -> String {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        io::read_to_string(open_text(file.path()).unwrap()).unwrap()
    }

    fn unicode_forms(text: &str) -> [Vec<u8>; 4] {
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        [text.into(), marked.into(), little, big]
    }

    #[track_caller]
    fn assert_reads_in_every_encoding(text: &str) {
        for bytes in unicode_forms(text).into_iter().chain([GBK.encode(text).0.into_owned()]) {
            assert!(streamed(&bytes) == text, "streamed from {:x?}", &bytes[..4]);
            assert!(decode(&bytes).unwrap() == text, "decoded from {:x?}", &bytes[..4]);
        }
    }

    /// In GBK, `模` has the bytes that `ģ` has in UTF-8.
    #[test]
    fn a_short_name_follows_the_rest_of_its_file() {
        for text in ["模,1\n加法,2\n", "加法,1\n模,2", "合计,1\n", "模型", "矩陣乘法_v2\n", "Time (μs)\n", "plain\n"]
        {
            assert_reads_in_every_encoding(text);
        }
        for text in ["模,1\n", "ģ,1\n", "Time (µs)\n", "größe\n"] {
            assert_eq!(streamed(text.as_bytes()), text);
        }
    }

    #[test]
    fn the_deciding_name_may_come_late() {
        let plain = "gemm,1250\n".repeat(30_000);
        assert_reads_in_every_encoding(&format!("{plain}模,1\n{plain}加法,2\n"));
        assert_reads_in_every_encoding(&format!("{}加法,2\n", "模,1\n".repeat(30_000)));
    }

    #[test]
    fn a_character_may_lie_across_two_buffers() {
        for padding in BUFFER_BYTES - 3..=BUFFER_BYTES {
            assert_reads_in_every_encoding(&format!("{}加法\n", "x".repeat(padding)));
        }
    }

    #[test]
    fn binary_output_in_a_log_is_no_byte_order_mark() {
        let log = [&b"x".repeat(BUFFER_BYTES)[..], b"\xff\xfe\x80\nkernel,duration_ns\n"].concat();
        assert!(streamed(&log).ends_with("\nkernel,duration_ns\n"));
    }

    #[test]
    fn a_pipe_is_decoded_too() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(&GBK.encode("模,1\n加法,2\n").0).unwrap();
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
        let file = File::open(&path).unwrap();
        drop(writer);
        let source = gzip::unpacked(file).unwrap();
        let text = TextStream { path: path.into(), source, is_at_start: true, has_encoding: false };
        assert_eq!(io::read_to_string(text).unwrap(), "模,1\n加法,2\n");
    }

    #[test]
    fn an_edited_file_in_another_encoding_is_refused_with_its_line() {
        for bytes in [&b"a\n# caf\xe9\n"[..], b"\xef\xbb\xbfa\n\xff\n"] {
            assert_eq!(decode(bytes).unwrap_err().to_string(), "line 2 is not UTF-8; save the file as UTF-8");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_unicode_text_reads_back(text in "k\\PC{0,20}") {
            for bytes in unicode_forms(&text) {
                prop_assert_eq!(&streamed(&bytes), &text);
            }
        }
    }
}
