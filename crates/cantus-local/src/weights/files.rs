//! Finds a model's files, and tells which format they are in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use cantus_hub::Source;

use super::{checkpoint::Checkpoint, gguf, safetensors::SafetensorsFiles};
use crate::{error::Error, settings::ModelLocation};

pub(super) enum ModelFiles {
    Gguf(PathBuf),
    Safetensors(Box<SafetensorsFiles>),
}

impl ModelFiles {
    pub(super) fn find(location: &ModelLocation) -> Result<Self, Error> {
        let has_extension = |path: &Path, wanted: &str| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
        };
        let source = match location {
            ModelLocation::Hub(id) => match id.match_indices('/').nth(1) {
                Some((end, _)) if has_extension(id.as_ref(), "gguf") => {
                    return Ok(Self::Gguf(Source::hub(&id[..end]).file(&id[end + 1..])?));
                }
                _ => Source::hub(id),
            },
            ModelLocation::Path(path)
                if fs::metadata(path).map_err(Error::reading(path))?.is_dir() =>
            {
                Source::dir(path)
            }
            ModelLocation::Path(path) if has_extension(path, "safetensors") => {
                return Ok(Self::Safetensors(SafetensorsFiles::containing(path)?.into()));
            }
            ModelLocation::Path(path) => return Ok(Self::Gguf(path.clone())),
        };
        Ok(Self::Safetensors(SafetensorsFiles::find(&source)?.into()))
    }

    /// The file whose path identifies the model in the cache.
    pub(super) fn main(&self) -> &Path {
        match self {
            Self::Gguf(path) => path,
            Self::Safetensors(files) => &files.shards[0],
        }
    }

    /// Changes when any of the files does.
    pub(super) fn fingerprint(&self, location: &ModelLocation) -> Result<String, Error> {
        let paths = match self {
            Self::Gguf(path) => vec![path],
            Self::Safetensors(files) => files.all().collect(),
        };
        let fingerprint = |path: &PathBuf| {
            // A download's path includes its commit. Its time is no use, as container images round
            // it.
            if let ModelLocation::Hub(_) = location {
                let path = fs::canonicalize(path).map_err(Error::reading(path))?;
                return Ok(format!("{} ", path.display()));
            }
            let file = fs::metadata(path).map_err(Error::reading(path))?;
            let changed =
                file.modified().ok().and_then(|t| t.duration_since(std::time::UNIX_EPOCH).ok());
            Ok(format!("{}@{} ", file.len(), changed.unwrap_or_default().as_nanos()))
        };
        paths.into_iter().map(fingerprint).collect()
    }

    pub(super) fn open(self) -> Result<Checkpoint, Error> {
        match self {
            Self::Gguf(path) => gguf::open(&path),
            Self::Safetensors(files) => files.open(),
        }
    }
}
