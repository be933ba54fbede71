//! Lets jobs that share a card or a folder take turns. The kernel releases a lock however its holder ends.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;

use super::file_name::file_stem;
use crate::interrupt;

/// The locks are released when this is dropped.
#[derive(Default)]
pub struct Locks {
    _files: Vec<File>,
}

/// Takes the locks in the order of their names, so that two jobs cannot wait for each other.
pub fn acquire(
    names: &std::collections::BTreeSet<String>,
    patience: Duration,
    on_wait: impl Fn(&str),
) -> Result<Locks> {
    // `TMPDIR` would not do, since it often differs from job to job.
    let folder =
        std::env::var_os("PERFGATE_LOCK_DIR").filter(|folder| !folder.is_empty()).map_or("/tmp".into(), PathBuf::from);
    let (began, mut files) = (Instant::now(), Vec::new());
    for name in names {
        let path = folder.join(format!("perfgate-{}.lock", file_stem(name)));
        let advice = || {
            format!(
                "cannot lock {}; set `PERFGATE_LOCK_DIR` to a folder that all jobs on this machine can write",
                path.display()
            )
        };
        let file = open(&path).with_context(advice)?;
        for attempt in 0_u64.. {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).with_context(advice),
                Err(TryLockError::WouldBlock) if attempt == 0 => on_wait(name),
                Err(TryLockError::WouldBlock) => {}
            }
            if began.elapsed() >= patience || !interrupt::sleep(Duration::from_millis(50)) {
                bail!(
                    "another perfgate job held {} for all of `lock_wait`, {}",
                    path.display(),
                    humantime::format_duration(patience)
                );
            }
        }
        files.push(file);
    }
    Ok(Locks { _files: files })
}

/// A folder that is missing, or whose file system cannot lock it, is used without a lock.
pub fn folder(path: &Path, on_wait: impl Fn()) -> Result<Locks> {
    let Ok(folder) = File::options().read(true).custom_flags(OFlags::DIRECTORY.bits() as i32).open(path) else {
        return Ok(Locks::default());
    };
    let is_taken = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    if is_taken() {
        on_wait();
    }
    while is_taken() {
        interrupt::check()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(Locks { _files: vec![folder] })
}

/// Locks the job's one folder until perfgate exits.
pub fn keep_folder(path: &Path, on_wait: impl Fn()) -> Result<()> {
    static KEPT: Mutex<Option<Locks>> = Mutex::new(None);
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if kept.is_none() && path.is_dir() {
        *kept = Some(folder(path, on_wait)?);
    }
    Ok(())
}

/// Reading is enough to lock, so another user's file serves as well.
fn open(path: &Path) -> io::Result<File> {
    if let Ok(created) = File::create_new(path) {
        created.set_permissions(Permissions::from_mode(0o644))?;
        return Ok(created);
    }
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}
