//! Writes the embedded tracer, and the files that a backend needs beside it, where they can be loaded, and
//! where no other user can swap them.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

type Write<'a> = &'a dyn Fn(&Path) -> io::Result<()>;

/// The folder is removed when this is dropped.
pub struct Unpacked(TempDir);

impl Unpacked {
    /// A launcher's program may see only the `shared` folder, and as another user. Whoever can change that folder can
    /// forge the traces in it too, so it is taken as it is.
    pub fn new(shared: Option<&Path>, write: Write) -> Result<Self> {
        if let Some(unpacked) = shared.and_then(|folder| Self::unpack_in(folder, 0o755, write).ok()) {
            return Ok(unpacked);
        }
        let named = ["XDG_RUNTIME_DIR", "HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
        let mut failures = Vec::new();
        for parent in [std::env::temp_dir()].into_iter().chain(named) {
            match guarded(&parent).and_then(|parent| Self::unpack_in(&parent, 0o700, write)) {
                Ok(unpacked) => return Ok(unpacked),
                Err(error) => failures.push(format!("{}: {error:#}", parent.display())),
            }
        }
        anyhow::bail!(
            "there is no safe folder for the tracer ({}); set `TMPDIR` to a folder of your own",
            failures.join("; ")
        )
    }

    fn unpack_in(parent: &Path, mode: u32, write: Write) -> Result<Self> {
        ensure!(!statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        let unpacked = Self(
            tempfile::Builder::new()
                .prefix(".perfgate-")
                .permissions(Permissions::from_mode(mode))
                .tempdir_in(parent)?,
        );
        fs::write(unpacked.tracer(), perfgate_tracer::LIBRARY).context("cannot write there")?;
        write(unpacked.folder()).context("cannot write there")?;
        Ok(unpacked)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn tracer(&self) -> PathBuf {
        self.0.path().join("libperfgate_tracer.so")
    }
}

/// Whoever can rename a folder on the way can put another library in its place.
fn guarded(parent: &Path) -> Result<PathBuf> {
    const STICKY: u32 = 0o1000;
    let (parent, user) = (parent.canonicalize()?, rustix::process::geteuid().as_raw());
    for folder in parent.ancestors() {
        let metadata = fs::metadata(folder)?;
        let guarded = metadata.mode() & 0o022 == 0 || metadata.mode() & STICKY != 0;
        let trusted = [0, user].contains(&metadata.uid()) || folder.parent().is_none();
        ensure!(guarded && trusted, "other users can change {}", folder.display());
    }
    Ok(parent)
}
