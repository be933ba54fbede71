//! The program's end of the socket. Its threads take turns, a whole call each.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::system;
use crate::protocol::{self, Kind, Message};

struct State {
    /// Registrations come before `main`. They wait here, so that a process that never uses CUDA never connects, and a
    /// forked one can send them again.
    registrations: Vec<(&'static str, Vec<u64>)>,
    connection: Option<Connection>,
}

struct Connection {
    socket: BufReader<UnixStream>,
    process: u32,
    sent_registrations: usize,
    /// This stays open until the other half has had time to map it.
    latest_mapped: Option<File>,
}

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { registrations: Vec::new(), connection: None });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn register(name: &'static str, words: &[u64]) {
    state().registrations.push((name, words.to_vec()));
}

pub fn call(name: &str, words: &[u64]) -> u64 {
    // A host function that a stream runs may not call CUDA.
    if IS_IN_CALL.replace(true) {
        return protocol::NOT_PERMITTED.into();
    }
    let result = state().call(name, words).unwrap_or_else(|error| {
        system::exit(
            format!("`{name}` could not reach perfgate's simulator, or got an invalid pointer: {error}").as_bytes(),
        )
    });
    IS_IN_CALL.set(false);
    result
}

impl State {
    fn call(&mut self, name: &str, words: &[u64]) -> io::Result<u64> {
        let connection = match &mut self.connection {
            Some(own) if own.process == std::process::id() => own,
            other => other.insert(Connection::open()?),
        };
        for (name, words) in &self.registrations[connection.sent_registrations..] {
            connection.call(name, words)?;
        }
        connection.sent_registrations = self.registrations.len();
        connection.call(name, words)
    }
}

impl Connection {
    fn open() -> io::Result<Self> {
        let path = std::env::var_os(protocol::SOCKET).ok_or(io::ErrorKind::NotFound)?;
        let socket = BufReader::new(UnixStream::connect(path)?);
        let mut connection = Self { socket, process: std::process::id(), sent_registrations: 0, latest_mapped: None };
        connection.send(Kind::Hello, &[system::runtime_major()], &[])?;
        Ok(connection)
    }

    fn send(&mut self, kind: Kind, words: &[u64], text: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::new();
        protocol::encode(kind, words, text, &mut bytes);
        self.socket.get_mut().write_all(&bytes)
    }

    fn call(&mut self, name: &str, words: &[u64]) -> io::Result<u64> {
        let mut text = name.as_bytes().to_vec();
        system::add_ranges(&mut text);
        self.send(Kind::Call, &[&[system::thread()], words].concat(), &text)?;
        loop {
            let Message { kind, words, text } = protocol::decode(&mut self.socket)?;
            if let (Kind::Return, &[result]) = (kind, &words[..]) {
                return Ok(result);
            }
            // SAFETY: each address comes from the program's own arguments, which must be valid for any runtime.
            unsafe { self.obey(kind, &words, text)? }
        }
    }

    unsafe fn obey(&mut self, kind: Kind, words: &[u64], text: Vec<u8>) -> io::Result<()> {
        // SAFETY: the caller guarantees the addresses.
        unsafe {
            match (kind, words) {
                (Kind::Read, _) => {
                    let mut socket = io::BufWriter::new(self.socket.get_mut());
                    words
                        .as_chunks()
                        .0
                        .iter()
                        .try_for_each(|&[at, bytes]| socket.write_all(system::memory(at, bytes)))?;
                    socket.flush()
                }
                (Kind::Write, _) => words
                    .as_chunks()
                    .0
                    .iter()
                    .try_for_each(|&[at, bytes]| self.socket.read_exact(system::memory_mut(at, bytes))),
                (Kind::ReadText, &[at]) => self.send(Kind::Answer, &[], system::text(at)),
                (Kind::Intern, _) => self.send(Kind::Answer, &[[&text[..], &[0]].concat().leak().as_ptr() as u64], &[]),
                (Kind::Map, &[bytes]) => {
                    let Some((address, file)) = system::map(bytes) else { return self.send(Kind::Answer, &[], &[]) };
                    let descriptor = self.latest_mapped.insert(file).as_raw_fd();
                    self.send(Kind::Answer, &[address, descriptor as u64], &[])
                }
                (Kind::Unmap, &[at, bytes]) => {
                    system::unmap(at, bytes);
                    Ok(())
                }
                (Kind::Invoke, &[function, a, b, c]) => {
                    std::mem::transmute::<u64, extern "C" fn(u64, u64, u64)>(function)(a, b, c);
                    self.send(Kind::Answer, &[], &[])
                }
                (Kind::Print, _) => {
                    system::print(&text);
                    Ok(())
                }
                (Kind::Exit, _) => system::exit(&text),
                _ => Err(io::ErrorKind::InvalidData.into()),
            }
        }
    }
}
