//! One repository in hf-hub's cache, held at one commit.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use hf_hub::{Cache, CacheRepo, RepoType};

use crate::{
    client::{HubClient, is_commit},
    disk::{length, write_path},
    error::ErrorCause,
    retry::with_retries,
    settings::HubSettings,
};

/// How long a cached model waits to hear whether it has an optional file.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// The `refs` paths of the models that had no snapshot when this process first wanted them. Their
/// snapshots may be half filled, so a file that is missing there must not be taken for absent.
static FIRST_DOWNLOADS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(crate) struct Repo<'a> {
    id: &'a str,
    revision: &'a str,
    cache: CacheRepo,
    folder: PathBuf,
    settings: HubSettings,
}

impl<'a> Repo<'a> {
    pub(crate) fn new(id: &'a str, settings: HubSettings) -> Result<Self, ErrorCause> {
        let (id, revision) = id.split_once('@').unwrap_or((id, "main"));
        check_name(id)?;
        check_name(revision)?;
        let repo = hf_hub::Repo::with_revision(id.into(), RepoType::Model, revision.into());
        let folder = settings.cache.join(repo.folder_name());
        let cache = Cache::new(settings.cache.clone()).repo(repo);
        Ok(Self { id, revision, cache, folder, settings })
    }

    /// The file's path. An `optional` file that the model can do without is `NotFound`.
    pub(crate) fn file(&self, name: &str, optional: bool) -> Result<PathBuf, ErrorCause> {
        check_name(name)?;
        if let Some(known) = self.cached(name) {
            return known;
        }
        if self.settings.offline {
            return Err(ErrorCause::Offline);
        }
        let snapshot = self.commit().filter(|commit| self.cache.pointer_path(commit).is_dir());
        let first = self.is_first_download(snapshot.is_none());
        match snapshot {
            // A cached model must load whatever the network, the hub or the lock's holder does.
            Some(commit) if optional && !first => {
                let checked = self.client(&commit, name).commit(Some(CHECK_TIMEOUT));
                self.record_absence(&commit, name, checked)
                    .and_then(|_| self.download(name, false))
                    .map_err(|_| ErrorCause::NotFound)
            }
            // This server gave us other files, so a refusal is its way to say that it has no more.
            Some(_) if optional => self
                .download(name, true)
                .map_err(|cause| if cause.is_refusal() { ErrorCause::NotFound } else { cause }),
            _ => self.download(name, first && snapshot.is_some()),
        }
    }

    /// The cached file, `NotFound` if the cache records that there is none, or `None` if it does
    /// not know.
    fn cached(&self, name: &str) -> Option<Result<PathBuf, ErrorCause>> {
        let commit = self.commit()?;
        let path = self.cache.pointer_path(&commit).join(name);
        if path.is_file() {
            return Some(Ok(path));
        }
        self.path(".no_exist", &commit, name).is_file().then_some(Err(ErrorCause::NotFound))
    }

    fn download(&self, name: &str, under_way: bool) -> Result<PathBuf, ErrorCause> {
        // The system frees the lock when its holder dies, so waiting needs no timeout.
        let _lock = write_path(&self.folder.join("cantus.lock"), |path| {
            File::create(path).and_then(|file| file.lock().map(|()| file))
        })?;
        if let Some(known) = self.cached(name) {
            return known;
        }
        let commit = self.commit().map_or_else(|| self.fix_commit(name), Ok)?;
        let (mut client, partial) =
            (self.client(&commit, name), self.path(".incomplete", &commit, name));
        let fetched = with_retries(under_way, || length(&partial), || client.fetch(&partial));
        self.record_absence(&commit, name, fetched)?;
        // No link to a blob: callers tell versions apart by the commit in the canonical path.
        let path = self.cache.pointer_path(&commit).join(name);
        write_path(&path, |path| fs::rename(&partial, path)).map(|()| path)
    }

    fn fix_commit(&self, name: &str) -> Result<String, ErrorCause> {
        let client = self.client(self.revision, name);
        let commit = with_retries(false, || 0, || client.commit(None))?;
        write_path(&self.reference(), |_| self.cache.create_ref(&commit)).map(|()| commit)
    }

    fn record_absence<T>(
        &self,
        commit: &str,
        name: &str,
        reply: Result<T, ErrorCause>,
    ) -> Result<T, ErrorCause> {
        if let Err(ErrorCause::NotFound) = reply {
            write_path(&self.path(".no_exist", commit, name), |path| fs::write(path, ""))?;
        }
        reply
    }

    fn is_first_download(&self, starting: bool) -> bool {
        let mut models = FIRST_DOWNLOADS.lock().unwrap_or_else(PoisonError::into_inner);
        models.extend(starting.then(|| self.reference()));
        models.contains(&self.reference())
    }

    /// hf-hub wants a ref even for a revision that is a commit, and other clients write none.
    fn commit(&self) -> Option<String> {
        let recorded = fs::read_to_string(self.reference()).unwrap_or_default();
        [self.revision, recorded.trim()].into_iter().find(|c| is_commit(c)).map(str::to_owned)
    }

    fn client(&self, revision: &str, name: &str) -> HubClient<'_> {
        HubClient::new(&self.settings, self.id, revision, name)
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
