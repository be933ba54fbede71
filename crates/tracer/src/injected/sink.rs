//! This process's trace file.

use std::collections::HashMap;
use std::fmt::{Arguments, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::system;
use crate::layout::{self, Counter};

pub struct Sink {
    pid: u32,
    counters: &'static [AtomicU64],
    output: Mutex<(File, Names)>,
    deferred: Mutex<String>,
}

/// The symbols that the trace has named so far.
#[derive(Default)]
pub struct Names(HashMap<Vec<u8>, usize>);

impl Names {
    /// The id of a symbol, whose `name` record is added to `text` if it is new.
    pub fn id(&mut self, symbol: &[u8], text: &mut String) -> usize {
        if let Some(&id) = self.0.get(symbol) {
            return id;
        }
        let id = self.0.len();
        self.0.insert(symbol.to_owned(), id);
        let _ = writeln!(text, "{}\t{id}\t{}", layout::NAME, String::from_utf8_lossy(symbol).replace('\n', " "));
        id
    }
}

impl Sink {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let pid = std::process::id();
        // The same pid can recur after `exec`, in another container and on another host.
        let open = |attempt| {
            File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .open(folder.join(format!("{pid}-{attempt}.{}", layout::EXTENSION)))
        };
        let taken = |opened: &io::Result<File>| {
            opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
        };
        let mut file = (0..100_000).map(open).find(|opened| !taken(opened)).ok_or(io::ErrorKind::AlreadyExists)??;
        let mut header = [0; layout::HEADER_BYTES];
        header[..layout::MAGIC.len()].copy_from_slice(layout::MAGIC);
        file.write_all(&header)?;
        let mapped = system::map_shared(&file, header.len())?;
        let count = (header.len() - layout::MAGIC.len()) / size_of::<u64>();
        // SAFETY: the mapping is aligned, long enough, never unmapped, and used only through these atomics.
        let counters = unsafe { std::slice::from_raw_parts(mapped.add(layout::MAGIC.len()).cast(), count) };
        Ok(Self { pid, counters, output: Mutex::new((file, Names::default())), deferred: Mutex::default() })
    }

    pub fn is_ours(&self) -> bool {
        self.pid == std::process::id()
    }

    pub fn add(&self, counter: Counter, amount: u64) {
        if let Some(counter) = self.counters.get(counter as usize) {
            counter.fetch_add(amount, Ordering::Relaxed);
        }
    }

    /// Writes the deferred lines, and those that `compose` adds, in one call.
    pub fn records(&self, compose: impl FnOnce(&mut String, &mut Names)) {
        let (file, names) = &mut *self.output.lock().unwrap_or_else(PoisonError::into_inner);
        let mut text = std::mem::take(&mut *self.deferred.lock().unwrap_or_else(PoisonError::into_inner));
        compose(&mut text, names);
        if file.write_all(text.as_bytes()).is_err() {
            self.add(Counter::Lost, 1);
        }
    }

    pub fn line(&self, line: Arguments) {
        self.records(|text, _| text.extend([&line.to_string().replace('\n', " "), "\n"]));
    }

    /// Keeps a line for the next write, so that a launch never waits for the disk.
    pub fn defer(&self, line: Arguments) {
        let _ = writeln!(self.deferred.lock().unwrap_or_else(PoisonError::into_inner), "{line}");
    }

    pub fn error(&self, message: &str) {
        self.line(format_args!("{}\t{message}", layout::ERROR));
    }
}
