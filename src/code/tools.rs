//! Finds NVIDIA's tools for machine code, in a toolkit or in a wheel, and runs them.

use std::env::split_paths;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

use crate::input::toolkit;
use crate::process::{self, Invocation};

/// Where wheels keep the tools, under `site-packages`.
const WHEEL_FOLDERS: [&str; 3] = ["nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "triton/backends/nvidia/bin"];

#[derive(Clone, Copy)]
pub enum Tool {
    Cuobjdump,
    Nvdisasm,
    Ptxas,
}

pub struct Tools {
    /// The tools run with its environment and its timeout.
    like: Invocation,
    /// The manifest's folder is the only one that is searched.
    chosen: Option<PathBuf>,
    found: [OnceLock<Option<PathBuf>>; 3],
}

impl Tool {
    /// Its name, and the package on PyPI that has it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Cuobjdump => ("cuobjdump", "nvidia-cuda-cuobjdump"),
            Self::Nvdisasm => ("nvdisasm", "nvidia-cuda-nvdisasm"),
            Self::Ptxas => ("ptxas", "nvidia-cuda-nvcc"),
        }
    }
}

impl Tools {
    pub fn new(like: &Invocation, chosen: Option<&Path>) -> Self {
        Self { like: like.clone(), chosen: chosen.map(Path::to_owned), found: Default::default() }
    }

    pub fn path(&self, tool: Tool) -> Result<&Path> {
        let (name, package) = tool.names();
        let found = self.found[tool as usize].get_or_init(|| self.search(name));
        found.as_deref().ok_or_else(|| match &self.chosen {
            Some(folder) => anyhow!("`code.tools` names {}, which has no `{name}`", folder.display()),
            None => anyhow!(
                "`{name}` was not found on PATH, in a CUDA toolkit or in Python's packages; `pip install {package}` \
                 gives it"
            ),
        })
    }

    fn search(&self, name: &str) -> Option<PathBuf> {
        let first_in = |folders: Vec<PathBuf>| {
            let mut files = folders.into_iter().filter_map(|folder| std::path::absolute(folder.join(name)).ok());
            files.find(|file| file.is_file())
        };
        if let Some(folder) = &self.chosen {
            return first_in(vec![folder.clone()]);
        }
        let in_wheels = |sites: Vec<PathBuf>| {
            first_in(sites.iter().flat_map(|site| WHEEL_FOLDERS.map(|folder| site.join(folder))).collect())
        };
        let roots = toolkit::roots(&self.like);
        first_in(split_paths(&self.like.variable("PATH")).filter(|folder| folder.is_absolute()).collect())
            .or_else(|| first_in(roots.iter().map(|root| root.join("bin")).collect()))
            .or_else(|| in_wheels(roots.iter().flat_map(|root| toolkit::site_packages(root)).collect()))
            .or_else(|| in_wheels(self.python_path().unwrap_or_default()))
    }

    fn python_path(&self) -> Result<Vec<PathBuf>> {
        let script = "import sys; print(*sys.path, sep='\\n')";
        let (printed, _) = self.call("python3".as_ref(), &["-c".as_ref(), script.as_ref()], &self.like.cwd)?;
        Ok(fs::read_to_string(printed)?.lines().map(PathBuf::from).filter(|path| path.is_absolute()).collect())
    }

    /// Returns the file that holds what the tool printed.
    pub fn run(&self, tool: Tool, arguments: &[&OsStr], folder: &Path) -> Result<NamedTempFile> {
        Ok(self.call(self.path(tool)?, arguments, folder)?.0)
    }

    /// Returns what the tool wrote to standard error.
    pub fn run_for_log(&self, tool: Tool, arguments: &[&OsStr], folder: &Path) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.call(self.path(tool)?, arguments, folder)?.1)?).into_owned())
    }

    fn call(&self, program: &Path, arguments: &[&OsStr], folder: &Path) -> Result<(NamedTempFile, NamedTempFile)> {
        let file = || NamedTempFile::new().context("cannot make a file in `TMPDIR`");
        let (printed, log) = (file()?, file()?);
        let call = Invocation {
            words: [program.as_os_str()].iter().chain(arguments).map(Into::into).collect(),
            cwd: folder.to_owned(),
            log: log.path().to_owned(),
            stdout: Some(printed.path().to_owned()),
            ..self.like.clone()
        };
        call.run().map_err(|failure| anyhow!("{} ({})", failure.message, process::log_end(log.path(), 400).trim()))?;
        Ok((printed, log))
    }
}
