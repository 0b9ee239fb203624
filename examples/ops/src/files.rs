//! The skills. They reach files only through a [`Dir`], which refuses any path that leads out of
//! it, even by a link that is changed during the call.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cantus::prelude::*;
use cap_std::fs::Dir;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) struct Files(pub(crate) Dir);

#[skill]
impl Files {
    /// Find the first 200 lines that hold a text, in every file.
    #[skill]
    pub(crate) fn search(&self, #[arg(min_length = 1)] text: &str) -> Vec<String> {
        let matches_in = |path: PathBuf| {
            let whole = self.text_of(&path).unwrap_or_default();
            let found = whole.lines().zip(1..).filter(|(line, _)| line.contains(text));
            Vec::from_iter(found.map(|(line, at)| format!("{}:{at}: {line}", path.display())))
        };
        self.paths().into_iter().flat_map(matches_in).take(200).collect()
    }

    /// Read a text file.
    ///
    /// Args:
    ///     path: Relative to the folder.
    #[skill]
    pub(crate) fn read(&self, path: &str) -> Result<String> {
        self.text_of(path.as_ref())
    }

    /// Replace one piece of a text file.
    ///
    /// Args:
    ///     path: Relative to the folder.
    ///     old: The text to replace, which must be in the file exactly once.
    ///     new: What takes its place.
    // Of two edits to one file at once, one would be lost.
    #[skill(sequential, needs_approval)]
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) -> Result<String> {
        let text = self.read(path)?;
        let times = text.matches(old).count();
        ensure!(times == 1, "`old` is in {path} {times} times, and must be there once");
        self.0.write(path, text.replace(old, new))?;
        Ok(format!("Edited {path}."))
    }

    fn text_of(&self, path: &Path) -> Result<String> {
        let metadata = self.0.metadata(path)?;
        // Reading a pipe would never end.
        ensure!(metadata.is_file(), "{} is not a file", path.display());
        ensure!(metadata.len() <= MAX_FILE_BYTES, "{} is too large", path.display());
        Ok(self.0.read_to_string(path)?)
    }

    /// Leaves out what cannot be listed, and links, which may go in a circle.
    fn paths(&self) -> Vec<PathBuf> {
        let (mut files, mut unvisited) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(parent) = unvisited.pop() {
            let Ok(entries) = self.0.read_dir(Path::new(".").join(&parent)) else { continue };
            for entry in entries.flatten() {
                let path = parent.join(entry.file_name());
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => unvisited.push(path),
                    Ok(kind) if kind.is_file() => files.push(path),
                    _ => {}
                }
            }
        }
        files.sort();
        files
    }
}
