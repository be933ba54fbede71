//! The program's process, as seen through the socket.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use memmap2::MmapMut;
use ptx_sim::gpu::Area;

use super::error::{Code, Error, Problem, Result, require};
use crate::protocol::{self, Kind, Message};

/// Messages are gathered and sent together, since most calls only write a handle and return.
const MAX_GATHERED_BYTES: usize = 1 << 16;
/// A larger array of arguments is a mistake, such as a count that was never set.
const MAX_ARRAY_WORDS: u64 = 1 << 24;
const MAX_ROWS: u64 = 1 << 26;

pub struct Process {
    socket: BufReader<UnixStream>,
    gathered: Vec<u8>,
    folder: PathBuf,
    pub runtime_major: u64,
    interned: Vec<(String, u64)>,
}

/// A part of a file that the process has mapped.
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub file: PathBuf,
}

impl Process {
    pub fn greet(socket: UnixStream) -> std::result::Result<Self, Problem> {
        let pid = rustix::net::sockopt::socket_peercred(&socket).map_err(io::Error::from)?.pid;
        let mut socket = BufReader::new(socket);
        let runtime_major = protocol::decode(&mut socket)?.words.first().copied().unwrap_or(0);
        let folder = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
        Ok(Self { socket, gathered: Vec::new(), folder, runtime_major, interned: Vec::new() })
    }

    pub fn tell(&mut self, kind: Kind, words: &[u64], text: &[u8]) {
        protocol::encode(kind, words, text, &mut self.gathered);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let sent = self.socket.get_mut().write_all(&self.gathered);
        self.gathered.clear();
        sent
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        self.flush()?;
        protocol::decode(&mut self.socket)
    }

    pub fn ask(&mut self, kind: Kind, words: &[u64], text: &[u8]) -> io::Result<Message> {
        self.tell(kind, words, text);
        self.receive()
    }

    /// Reads the bytes at each address, one after another.
    pub fn gather(&mut self, parts: &[[u64; 2]]) -> Result<Vec<u8>> {
        require(parts.iter().all(|[address, _]| *address != 0), Code::InvalidValue)?;
        let total = parts.iter().fold(0, |total: u64, [_, bytes]| total.saturating_add(*bytes));
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(total as usize).map_err(|_| Code::MemoryAllocation)?;
        self.tell(Kind::Read, parts.as_flattened(), &[]);
        self.flush()?;
        if (&mut self.socket).take(total).read_to_end(&mut bytes)? < total as usize {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(bytes)
    }

    pub fn read(&mut self, from: Area) -> Result<Vec<u8>> {
        self.gather(&rows(from)?)
    }

    pub fn write(&mut self, to: Area, bytes: &[u8]) -> Result {
        require(to.address != 0, Code::InvalidValue)?;
        self.tell(Kind::Write, rows(to)?.as_flattened(), &[]);
        if bytes.len() <= MAX_GATHERED_BYTES {
            self.gathered.extend(bytes);
            return Ok(());
        }
        self.flush()?;
        Ok(self.socket.get_mut().write_all(bytes)?)
    }

    pub fn words(&mut self, address: u64, count: u64) -> Result<Vec<u64>> {
        require(count <= MAX_ARRAY_WORDS, Code::InvalidValue)?;
        let bytes = if count == 0 { Vec::new() } else { self.read(Area::flat(address, 8 * count))? };
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    pub fn put(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.write(Area::flat(address, bytes.len() as u64), bytes)
    }

    pub fn put_word(&mut self, address: u64, word: u64) -> Result {
        self.put(address, &word.to_ne_bytes())
    }

    pub fn put_int(&mut self, address: u64, value: u32) -> Result {
        self.put(address, &value.to_ne_bytes())
    }

    pub fn text(&mut self, address: u64) -> Result<String> {
        require(address != 0, Code::InvalidValue)?;
        Ok(String::from_utf8_lossy(&self.ask(Kind::ReadText, &[address], &[])?.text).into_owned())
    }

    /// The address of a C string with this text, which lasts as long as the process.
    pub fn intern(&mut self, text: &str) -> Result<u64> {
        if let Some((_, address)) = self.interned.iter().find(|(known, _)| known == text) {
            return Ok(*address);
        }
        let address = self.ask(Kind::Intern, &[], text.as_bytes())?.words.first().copied().unwrap_or(0);
        self.interned.push((text.to_owned(), address));
        Ok(address)
    }

    /// Returns new memory that both processes see, with its address in the program.
    pub fn map(&mut self, bytes: u64) -> Result<(u64, MmapMut)> {
        let [address, descriptor] = self.ask(Kind::Map, &[bytes], &[])?.words[..] else {
            return Err(Code::MemoryAllocation.into());
        };
        let file = File::options().read(true).write(true).open(self.folder.join(format!("fd/{descriptor}")));
        // SAFETY: the program closes the file at once, so its size stays. It may change the bytes at any time, as it
        // could under a device. They are only ever copied, and every index into them is checked.
        let memory = file.and_then(|file| unsafe { MmapMut::map_mut(&file) });
        Ok((address, memory.map_err(|error| self.hidden(&error))?))
    }

    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        let text = fs::read(self.folder.join("maps")).map_err(|error| self.hidden(&error))?;
        Ok(String::from_utf8_lossy(&text).lines().filter_map(mapping).collect())
    }

    /// The file that the process knows by this path.
    pub fn file(&self, path: &std::path::Path) -> PathBuf {
        self.folder.join("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    fn hidden(&self, error: &io::Error) -> Error {
        let folder = self.folder.display();
        Problem::Toolkit(format!("perfgate cannot read {folder} ({error}); run the program as the same user")).into()
    }
}

fn rows(area: Area) -> Result<Vec<[u64; 2]>> {
    if area.pitch == area.width {
        return Ok(vec![[area.address, area.span()]]);
    }
    require(area.height <= MAX_ROWS, Code::InvalidValue)?;
    Ok((0..area.height).map(|row| [area.address.wrapping_add(row.wrapping_mul(area.pitch)), area.width]).collect())
}

/// Reads a line such as `5581-5590 r--p 00002000 fe:00 1234   /path/to a file`.
fn mapping(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let (file_offset, file) = (number(fields.nth(1)?)?, fields.nth(2)?.trim_start().into());
    Some(Mapping { start: number(start)?, end: number(end)?, file_offset, file })
}
