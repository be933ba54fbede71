//! Keeps the base side from running head's code, which would compare that code with itself.
//!
//! Settings are checked beforehand. Then the working tree is watched while the base builds and first runs,
//! which also finds what no setting shows: an editable install, an RPATH, a path inside a script.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::{installs, output};
use crate::git::Revision;
use crate::manifest::{Program, Workload};
use crate::model::report::Problem;
use crate::words;

const MAX_WATCHED: usize = 20_000;
const SEARCH_PATHS: [&str; 4] = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD"];
const PYTHON_CACHE: &str = "PYTHONPYCACHEPREFIX";
const FIX: &str = "Use relative paths or `{checkout}`; for an editable Python install, set `PYTHONPATH` to the \
                   package's folder under `{checkout}`. List data that both sides may use in `shared`";

/// Between the working tree and the base's checkout.
pub struct Border<'a> {
    head: &'a Path,
    base: &'a Path,
    /// Parts of the working tree that are not head's code.
    neutral: Vec<PathBuf>,
    shared: Vec<PathBuf>,
    unwatched: Cell<bool>,
}

fn leak(how: String) -> Problem {
    Problem::not_measured(format!("the base would run head's code: {how}. {FIX}"))
}

/// A virtual or conda environment holds other people's code.
fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

impl<'a> Border<'a> {
    /// Links what the workload lists as `shared` into the base's checkout.
    pub fn new(revision: &'a Revision, base: &'a Path, workload: &Workload, out: &Path) -> Result<Self, Problem> {
        let head = &revision.root;
        let mut shared = Vec::new();
        for name in &workload.program.shared {
            let fault = |error: std::io::Error| {
                Problem::not_measured(format!("`shared` names `{name}`, which must exist before the builds: {error}"))
            };
            let path = workload.program.folder.join(name);
            shared.push(path.canonicalize().map_err(fault)?);
            let Ok(relative) = revision.relative(&path) else { continue };
            if relative.as_os_str().is_empty() || revision.differs_from_head(&relative) {
                return Err(leak(format!("`shared` names `{name}`, which differs between the revisions")));
            }
            let link = base.join(relative);
            // Only what lies in the checkout itself is replaced, never what an earlier link leads to.
            let inside = link
                .ancestors()
                .find_map(|existing| existing.canonicalize().ok())
                .is_some_and(|real| real.starts_with(base));
            if inside {
                // The checkout may have Git LFS pointers there.
                let _ = fs::remove_dir_all(&link).or_else(|_| fs::remove_file(&link));
                fs::create_dir_all(link.parent().unwrap_or(base))
                    .and_then(|()| std::os::unix::fs::symlink(&path, link))
                    .map_err(fault)?;
            }
        }
        let logs =
            [output::LOGS, output::BASE_LOGS].into_iter().filter_map(|logs| Some(out.canonicalize().ok()?.join(logs)));
        Ok(Self { head, base, neutral: logs.chain(shared.clone()).collect(), shared, unwatched: Cell::new(false) })
    }

    /// The part of a path below the working tree's root, if it leads to head's code.
    fn in_head(&self, path: &Path) -> Option<PathBuf> {
        let resolved = path
            .parent()
            .and_then(|parent| parent.canonicalize().ok())
            .zip(path.file_name())
            .map(|(parent, last)| parent.join(last));
        let path = resolved.as_deref().filter(|_| path.is_absolute()).unwrap_or(path);
        let relative = path.strip_prefix(self.head).ok()?;
        let is_neutral = self.neutral.iter().any(|neutral| path.starts_with(neutral))
            || path.ancestors().take_while(|folder| *folder != self.head).any(is_environment);
        (!is_neutral).then(|| relative.to_owned())
    }

    /// The inherited search paths that lead into the working tree, led into the base's checkout instead.
    pub fn inherited_paths(&self) -> BTreeMap<String, OsString> {
        let moved = |name: &str| {
            let value = std::env::var_os(name)?;
            let entries = std::env::split_paths(&value)
                .map(|entry| self.in_head(&entry).map_or(entry, |relative| self.base.join(relative)));
            Some((name.to_owned(), std::env::join_paths(entries).ok().filter(|moved| *moved != value)?))
        };
        // With its compiled form kept elsewhere, Python would load a module without opening anything in the working tree.
        let uncached = std::env::var_os(PYTHON_CACHE).map(|_| (PYTHON_CACHE.to_owned(), OsString::new()));
        SEARCH_PATHS.into_iter().filter_map(moved).chain(uncached).collect()
    }

    pub fn check_settings(&self, program: &Program) -> Result<(), Problem> {
        let root = self.head.to_string_lossy();
        let settings = [&program.command, &program.build, &program.check]
            .into_iter()
            .flatten()
            .chain(program.env.values())
            .chain(program.simulation.iter().flat_map(|simulation| simulation.flags.iter().chain([&simulation.source])))
            .chain([&program.cwd]);
        for setting in settings {
            // A path may stand anywhere in a flag or a script, and the root itself may hold spaces.
            let embedded = setting.match_indices(&*root).map(|(at, _)| {
                let rest = setting[at + root.len()..].split([' ', ':', ';', ',', '\'', '"']).next().unwrap_or_default();
                PathBuf::from(format!("{root}{rest}"))
            });
            let mut paths = embedded.chain((!setting.contains(&*root)).then(|| PathBuf::from(setting)));
            if paths.any(|path| self.in_head(&path).is_some()) {
                return Err(leak(format!("`{setting}` is a path into the working tree")));
            }
        }
        if installs::installs_in_one_place(&program.build) {
            let build = words::command_line(&program.build);
            return Err(leak(format!(
                "`{build}` installs both revisions in one place; give it `--target {{checkout}}/site`"
            )));
        }
        Ok(())
    }

    /// A build may read what is the same in both revisions. What the base lacks was opened by something else.
    pub fn check_build(&self, opened: &BTreeSet<PathBuf>) -> Result<(), Problem> {
        let differs = |relative: &&PathBuf| {
            fs::read(self.base.join(relative)).is_ok_and(|base| fs::read(self.head.join(relative)).ok() != Some(base))
        };
        let differing: Vec<_> = opened.iter().filter(differs).map(|path| path.to_string_lossy()).collect();
        if differing.is_empty() {
            Ok(())
        } else {
            Err(leak(format!("its build opened {} in the working tree", words::list(differing, 3))))
        }
    }

    /// After head's build, which began at `since`.
    pub fn check_installs(&self, program: &Program, since: SystemTime) -> Result<(), Problem> {
        if let Some(package) = installs::installed_copy(program, self.head) {
            return Err(leak(format!("`{}` was installed from the working tree", package.display())));
        }
        let written = (!program.build.is_empty())
            .then(|| installs::overwritten(program, [self.base, self.head], &self.shared, since));
        written
            .flatten()
            .map_or(Ok(()), |file| Err(leak(format!("head's build writes `{}`, which the base uses", file.display()))))
    }

    /// Does `work`, and tells which of head's files anything opened meanwhile.
    pub fn watching<T>(&self, work: impl FnOnce() -> T) -> (T, BTreeSet<PathBuf>) {
        let Ok(watcher) = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK) else {
            self.unwatched.set(true);
            return (work(), BTreeSet::new());
        };
        let watch = |folder: PathBuf| {
            let id = inotify::add_watch(&watcher, &folder, WatchFlags::OPEN).inspect_err(|_| self.unwatched.set(true));
            Some((id.ok()?, folder))
        };
        let folders: HashMap<_, _> = self.folders().into_iter().filter_map(watch).collect();
        let result = work();

        let mut buffer = vec![MaybeUninit::uninit(); 1 << 16];
        let (mut events, mut opened) = (inotify::Reader::new(&watcher, &mut buffer), BTreeSet::new());
        while let Ok(event) = events.next() {
            self.unwatched.set(self.unwatched.get() || event.events().contains(ReadFlags::QUEUE_OVERFLOW));
            if let Some((folder, name)) =
                folders.get(&event.wd()).zip(event.file_name()).filter(|_| !event.events().contains(ReadFlags::ISDIR))
            {
                opened.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
            }
        }
        (result, opened.iter().filter_map(|path| self.in_head(path)).collect())
    }

    /// The shallowest first.
    fn folders(&self) -> Vec<PathBuf> {
        let (mut found, mut queue) = (Vec::new(), VecDeque::from([self.head.to_owned()]));
        while let Some(folder) = queue.pop_front() {
            if found.len() == MAX_WATCHED {
                self.unwatched.set(true);
                break;
            }
            let entries = fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            // Python reads every installed package's metadata, whichever copy it imports.
            let is_code = |path: &PathBuf| {
                !path.ends_with(".git") && path.extension().is_none_or(|extension| extension != "egg-info")
            };
            queue.extend(
                entries
                    .map(|entry| entry.path())
                    .filter(|path| is_code(path) && !self.neutral.contains(path) && !is_environment(path)),
            );
            found.push(folder);
        }
        found
    }

    pub fn warning(&self) -> Option<String> {
        self.unwatched.get().then(|| {
            "not all of the working tree could be watched, so the base may have loaded head's code unnoticed".to_owned()
        })
    }
}

pub fn check_runs(first: &BTreeSet<PathBuf>, second: &BTreeSet<PathBuf>) -> Result<(), Problem> {
    // Python opens a module's source first, and its compiled form from then on.
    let module = |path: &PathBuf| {
        let folder = path
            .parent()
            .map(|folder| if folder.ends_with("__pycache__") { folder.parent().unwrap_or(folder) } else { folder });
        (folder.map(Path::to_owned), path.file_prefix().map(OsStr::to_owned))
    };
    let again: BTreeSet<_> = second.iter().map(module).collect();
    let both: Vec<_> =
        first.iter().filter(|path| again.contains(&module(path))).map(|path| path.to_string_lossy()).collect();
    if both.is_empty() { Ok(()) } else { Err(leak(format!("it opened {} in the working tree", words::list(both, 3)))) }
}
