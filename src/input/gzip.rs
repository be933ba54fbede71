//! Unpacks a gzipped file, up to a size that a real capture stays under.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

const MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 1 << 16;
/// Real traces compress 10 to 100 times.
const MAX_COMPRESSION_RATIO: u64 = 500;
/// A small file may unpack to this size, whatever its ratio.
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

/// The file's bytes, unpacked if they are gzip.
pub fn unpacked(file: File) -> io::Result<Box<dyn BufRead>> {
    let bytes_left = file.metadata()?.len().saturating_mul(MAX_COMPRESSION_RATIO).max(ALWAYS_ALLOWED_BYTES);
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    if !file.fill_buf()?.starts_with(&MAGIC) {
        return Ok(Box::new(file));
    }
    let bounded = BoundedGzip { decoder: MultiGzDecoder::new(file), bytes_left };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, bounded)))
}

struct BoundedGzip {
    decoder: MultiGzDecoder<BufReader<File>>,
    bytes_left: u64,
}

impl Read for BoundedGzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self
            .decoder
            .read(buffer)
            .map_err(|error| io::Error::other(format!("its gzip data is damaged or cut short ({error})")))?;
        if read as u64 > self.bytes_left {
            return Err(io::Error::other(format!(
                "it unpacks to more than {MAX_COMPRESSION_RATIO} times its size; unpack it first if that is right"
            )));
        }
        self.bytes_left -= read as u64;
        Ok(read)
    }
}
