//! Lists a folder's files, without reading them.

use std::{
    fs::Metadata,
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use ignore::{DirEntry, WalkBuilder};

use crate::{Result, SkipCause, Skipped, invalid, read::Format, store};

/// A file system's clock may tick this slowly, so a newer file can change again and not show it.
const TICK: Duration = Duration::from_secs(2);

pub(super) struct Folder {
    /// What its documents' names begin with.
    pub(super) name: String,
    pub(super) root: PathBuf,
}

pub(super) struct File {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) format: Format,
    /// Its size and times, unless they are too recent to be trusted.
    pub(super) state: Option<[u64; 3]>,
}

impl Folder {
    /// With no `name`, it is called by a plain relative path, or else by the path's last part.
    pub(super) fn open(path: &Path, name: Option<String>) -> Result<Self> {
        let root = path.read_dir().and_then(|_| path.canonicalize()).map_err(|error| {
            invalid(format!("cannot read the folder {}: {error}", path.display()))
                .with_source(error)
        })?;
        let parts = Vec::from_iter(path.components().filter(|part| *part != Component::CurDir));
        let is_plain =
            !parts.is_empty() && parts.iter().all(|it| matches!(it, Component::Normal(_)));
        let name = name.unwrap_or_else(|| match is_plain {
            true => with_slashes(&PathBuf::from_iter(parts)),
            false => root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        });
        Ok(Self { name, root })
    }

    /// The files to read, in the order of their names, and those to skip.
    pub(super) fn walk(&self) -> (Vec<File>, Vec<Skipped>) {
        let (mut files, mut skipped, now) = (Vec::new(), Vec::new(), SystemTime::now());
        // A user's own Git settings would give each machine other documents.
        for entry in WalkBuilder::new(&self.root).require_git(false).git_global(false).build() {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
                Ok(entry) => {
                    let name = self.name_of(entry.path());
                    match inspect(&entry, &name) {
                        Ok((format, metadata)) => {
                            let state = settled_state(&metadata, now);
                            files.push(File { name, path: entry.into_path(), format, state });
                        }
                        Err(cause) => skipped.push(Skipped { name, cause }),
                    }
                }
                Err(error) => {
                    skipped.push(Skipped { name: self.name.clone(), cause: unreadable(error) })
                }
            }
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        (files, skipped)
    }

    fn name_of(&self, path: &Path) -> String {
        let path = with_slashes(path.strip_prefix(&self.root).unwrap_or(path));
        if self.name.is_empty() { path } else { format!("{}/{path}", self.name) }
    }

    /// Whether a walk may have missed the document `name` only because of an error.
    pub(super) fn may_hide(&self, name: &str) -> bool {
        let path = name.strip_prefix(&self.name).unwrap_or(name).trim_start_matches('/');
        let is_absent = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        self.root.join(path).symlink_metadata().is_err_and(|error| !is_absent(&error))
    }
}

fn inspect(entry: &DirEntry, name: &str) -> Result<(Format, Metadata), SkipCause> {
    if entry.path_is_symlink() {
        return Err(SkipCause::Link);
    }
    let format = Format::of(entry.path()).ok_or(SkipCause::Unsupported)?;
    // Two such names could become one.
    if entry.path().to_str().is_none() {
        return Err(unreadable("its name is not in UTF-8"));
    }
    store::check_name(name)?;
    let metadata = entry.metadata().map_err(unreadable)?;
    format.check_size(metadata.len())?;
    // Reading a pipe would never end.
    metadata.is_file().then_some((format, metadata)).ok_or(SkipCause::Unsupported)
}

fn settled_state(metadata: &Metadata, now: SystemTime) -> Option<[u64; 3]> {
    let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).ok();
    let modified = since_epoch(metadata.modified().ok()?)?;
    // A copy can keep the time of modification, but not this one.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?)
    };
    #[cfg(not(unix))]
    let changed = modified;
    let state = [metadata.len(), modified.as_nanos() as u64, changed.as_nanos() as u64];
    (changed + TICK < since_epoch(now)?).then_some(state)
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub(super) fn unreadable(error: impl ToString) -> SkipCause {
    SkipCause::Unreadable(error.to_string())
}
