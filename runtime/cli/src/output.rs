//! A file for the results of a long run.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// A wrong path fails before the run, and what the file holds stays until there is something to replace it.
pub struct Output {
    path: PathBuf,
    /// Whether it held nothing beforehand.
    pub was_empty: bool,
}

impl Output {
    pub fn reserve(path: &Path) -> Result<Self> {
        let found = File::options().append(true).create(true).open(path).and_then(|file| file.metadata());
        Ok(Self { path: path.into(), was_empty: found.with_context(|| complaint(path))?.len() == 0 })
    }

    pub fn write(&self, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let written = File::create(&self.path)
            .map(BufWriter::new)
            .and_then(|mut file| fill(&mut file).and_then(|()| file.flush()));
        written.with_context(|| complaint(&self.path))
    }
}

fn complaint(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
