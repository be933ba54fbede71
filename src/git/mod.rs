//! What git knows about the code being measured. Measuring and judging never depend on it.

mod commit;
mod revision;

use std::path::{Path, PathBuf};

use git2::{Repository, StatusOptions};

pub use self::commit::Commit;
pub use self::revision::Revision;

#[derive(Clone, Debug, Default)]
pub struct Checkout {
    /// What `{checkout}` stands for.
    pub root: PathBuf,
    pub commit: Option<String>,
    pub dirty: bool,
    /// Why a repository that is there could not be read.
    pub unreadable: Option<String>,
}

impl Checkout {
    /// The checkout around `folder`, or `folder` itself outside a repository.
    /// Changes under `own_files`, which perfgate writes, do not make it dirty.
    pub fn around(folder: &Path, own_files: &[&Path]) -> Self {
        let marked = folder.ancestors().find(|ancestor| ancestor.join(".git").exists());
        let root = marked.unwrap_or(folder).to_owned();
        match Repository::discover(folder) {
            Ok(repository) => Self {
                commit: repository.head().ok().and_then(|head| head.target()).map(|commit| commit.to_string()),
                dirty: is_dirty(&repository, own_files),
                root,
                unreadable: None,
            },
            Err(error) => Self { root, unreadable: marked.map(|_| error.message().to_owned()), ..Self::default() },
        }
    }
}

fn is_dirty(repository: &Repository, own_files: &[&Path]) -> bool {
    // libgit2 takes the files that a sparse checkout leaves out for deleted ones.
    let sparse = repository.config().and_then(|config| config.get_bool("core.sparseCheckout")).unwrap_or(false);
    if sparse {
        return false;
    }
    let Some(root) = repository.workdir() else { return false };
    let own_files: Vec<_> = own_files.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_own = |path: &[u8]| own_files.iter().any(|own| root.join(&*String::from_utf8_lossy(path)).starts_with(own));
    let statuses = repository.statuses(Some(StatusOptions::new().include_untracked(false).exclude_submodules(true)));
    statuses.is_ok_and(|statuses| statuses.iter().any(|entry| !is_own(entry.path_bytes())))
}
