//! One repository's folder in the cache, laid out as other Hugging Face clients lay it out.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use crate::{
    client::{HubClient, is_commit},
    disk::write_path,
    error::ErrorCause,
    settings::HubSettings,
};

pub(crate) struct Repo<'a> {
    id: &'a str,
    revision: &'a str,
    folder: PathBuf,
    settings: HubSettings,
}

impl<'a> Repo<'a> {
    pub(crate) fn new(id: &'a str, settings: HubSettings) -> Result<Self, ErrorCause> {
        let (id, revision) = id.split_once('@').unwrap_or((id, "main"));
        check_name(id)?;
        check_name(revision)?;
        let folder = settings.cache.join(format!("models--{}", id.replace('/', "--")));
        Ok(Self { id, revision, folder, settings })
    }

    pub(crate) fn file(&self, name: &str) -> Result<PathBuf, ErrorCause> {
        check_name(name)?;
        if let Some(known) = self.cached(name) {
            return known;
        }
        if self.settings.offline {
            return Err(ErrorCause::Offline);
        }
        // The system frees the lock when its holder dies, so waiting needs no timeout.
        let _lock = write_path(&self.folder.join("cantus.lock"), |path| {
            File::create(path).and_then(|file| file.lock().map(|()| file))
        })?;
        self.cached(name).unwrap_or_else(|| self.download(name))
    }

    /// The cached file, `NotFound` if the cache records that there is none, or `None` if it does
    /// not know.
    fn cached(&self, name: &str) -> Option<Result<PathBuf, ErrorCause>> {
        let commit = self.commit()?;
        let path = self.path("snapshots", &commit, name);
        if path.is_file() {
            return Some(Ok(path));
        }
        self.path(".no_exist", &commit, name).is_file().then_some(Err(ErrorCause::NotFound))
    }

    fn download(&self, name: &str) -> Result<PathBuf, ErrorCause> {
        let client = HubClient::new(&self.settings, self.id, name);
        let commit = match self.commit() {
            Some(commit) => commit,
            None => {
                let commit = client.commit_of(self.revision)?;
                write_path(&self.reference(), |path| fs::write(path, &commit))?;
                commit
            }
        };
        let partial = self.path(".incomplete", &commit, name);
        match client.fetch(&commit, &partial) {
            Err(ErrorCause::NotFound) => {
                write_path(&self.path(".no_exist", &commit, name), |path| fs::write(path, ""))?;
                Err(ErrorCause::NotFound)
            }
            fetched => fetched.and_then(|()| {
                let path = self.path("snapshots", &commit, name);
                write_path(&path, |path| fs::rename(&partial, path)).map(|()| path)
            }),
        }
    }

    fn commit(&self) -> Option<String> {
        let recorded = fs::read_to_string(self.reference()).unwrap_or_default();
        [self.revision, recorded.trim()].into_iter().find(|c| is_commit(c)).map(str::to_owned)
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(self.revision)
    }

    fn path(&self, area: &str, commit: &str, name: &str) -> PathBuf {
        self.folder.join(area).join(commit).join(name)
    }
}

/// Names go into both a URL and a path, so only characters that are safe in both are allowed.
fn check_name(name: &str) -> Result<(), ErrorCause> {
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
    };
    if name.split('/').all(is_plain) { Ok(()) } else { Err(ErrorCause::BadName(name.to_owned())) }
}
