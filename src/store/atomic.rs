//! Writes that are whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::interrupt;

/// A file that is being written is hidden, so that no reader takes it for a stored one.
const PREFIX: &str = ".perfgate-";
const SUFFIX: &str = ".partial";

/// Replaces a file in one step, so that a reader or a crash sees the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    const MAX_ATTEMPTS: usize = 10;
    interrupt::defer();
    let write = || {
        // Writing through a link keeps the link.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        remove_abandoned(folder);
        // Another job takes the file for abandoned before it is locked, or where machines do not share locks.
        for _ in 1..MAX_ATTEMPTS {
            match replace(&path, folder, content) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                done => return done,
            }
        }
        replace(&path, folder, content)
    };
    write().map_err(|error| anyhow!("cannot write {}: {error}{}", path.display(), advice(&error)))
}

fn replace(path: &Path, folder: &Path, content: &[u8]) -> io::Result<()> {
    let mut partial =
        tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, |name| File::create_new(name))?;
    let file = partial.as_file_mut();
    let _ = file.try_lock();
    file.write_all(content)?;
    file.sync_data()?;
    partial.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Removes what a killed job was writing, which `git add` would take along. A live job holds a lock on its file.
fn remove_abandoned(folder: &Path) {
    let is_partial = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_partial) {
        if File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => "; make room, and try again",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "; make its folder writable, or choose another",
        _ => "",
    }
}
