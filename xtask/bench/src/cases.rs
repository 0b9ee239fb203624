//! Reading the files that `--data` names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

/// `data` if it is a file, and otherwise the JSON files in that folder, in order.
pub fn json_files(data: &Path) -> Result<Vec<PathBuf>> {
    if data.is_file() {
        return Ok(vec![data.into()]);
    }
    let entries = fs::read_dir(data).with_context(|| format!("cannot read {}", data.display()))?;
    let mut paths: Vec<_> = entries.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    let is_json = |path: &PathBuf| {
        path.extension()
            .is_some_and(|it| ["json", "jsonl"].iter().any(|end| it.eq_ignore_ascii_case(end)))
    };
    paths.retain(is_json);
    paths.sort();
    ensure!(!paths.is_empty(), "{} has no JSON file", data.display());
    Ok(paths)
}

/// The cases in a file with one JSON object a line.
pub fn read_cases<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let read = || -> Result<_> {
        let text = fs::read_to_string(path)?;
        let cases = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        Ok(cases.into_iter().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// At most `limit` of `cases`, evenly spaced.
pub fn spread<T>(cases: Vec<T>, limit: usize) -> Vec<T> {
    let (count, limit) = (cases.len(), limit.min(cases.len()));
    let cases = cases.into_iter().enumerate().filter(|(index, _)| index * limit % count < limit);
    cases.map(|(_, case)| case).collect()
}
