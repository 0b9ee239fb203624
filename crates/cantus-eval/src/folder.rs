//! An evaluation on disk: a line in `results.jsonl` for each attempt as it ends, and its journals.

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io::{self, Read, Seek, Write},
    path::{Component, Path, PathBuf},
    sync::Mutex,
};

use cantus_core::{Journal, Run};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{Attempt, EvalError, Result, Verdict, attempt::Key, lock};

const RESULTS: &str = "results.jsonl";
/// The last finished results, while an evaluation that replaces them is unfinished.
const PREVIOUS: &str = "previous.jsonl";
const FORMAT: &str = "cantus-evaluation";
const VERSION: u64 = 1;
const MAX_NAME_CHARS: usize = 60;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// The fingerprint is of the agent's setup and the case.
    Attempt { fingerprint: String, result: Box<Attempt> },
    /// Every attempt has a verdict, so the next evaluation starts anew.
    Finished {},
}

pub(crate) fn fingerprint(text: &str) -> String {
    format!("{:016x}", XxHash3_64::oneshot(text.as_bytes()))
}

/// The folder of a running evaluation, which no other can write.
pub(crate) struct Folder {
    path: PathBuf,
    results: Mutex<File>,
}

/// What a file of results holds.
#[derive(Default)]
struct Results {
    attempts: Vec<(String, Attempt)>,
    is_finished: bool,
}

impl Results {
    fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}');
        let mut lines =
            (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).peekable();
        let Some((_, first)) = lines.next() else { return Ok(Self::default()) };
        match serde_json::from_str::<Header>(first) {
            Ok(Header { format, version: VERSION }) if format == FORMAT => {}
            Ok(Header { format, version }) if format == FORMAT => {
                return Err(EvalError::at(
                    path,
                    format!("its format is version {version}, and this reads {VERSION}"),
                ));
            }
            _ => return Err(EvalError::at(path, "it does not hold the results of an evaluation")),
        }
        let mut results = Self::default();
        while let Some((number, line)) = lines.next() {
            match serde_json::from_str(line) {
                Ok(Line::Finished {}) => results.is_finished = true,
                Ok(Line::Attempt { fingerprint, result }) => {
                    results.attempts.push((fingerprint, *result))
                }
                // The process died as it wrote this.
                Err(_) if lines.peek().is_none() && !text.ends_with('\n') => {}
                Err(error) => return Err(EvalError::at_line(path, number, error)),
            }
        }
        Ok(results)
    }
}

/// The attempts in a folder, or in its file of results.
pub(crate) fn read(path: &Path) -> Result<Vec<Attempt>> {
    let path = if path.is_dir() { path.join(RESULTS) } else { path.to_owned() };
    // An evaluation may be its own baseline, and may have been stopped.
    let previous = path.with_file_name(PREVIOUS);
    let path = if path.ends_with(RESULTS) && previous.exists() { previous } else { path };
    let bytes = fs::read(&path).map_err(|error| EvalError::at(&path, error))?;
    let attempts = Vec::from_iter(
        Results::parse(&path, &bytes)?.attempts.into_iter().map(|(_, attempt)| attempt),
    );
    if attempts.is_empty() {
        Err(EvalError::at(&path, "it holds no results"))
    } else {
        Ok(attempts)
    }
}

impl Folder {
    /// Gives the attempts of a stopped evaluation that still have their `fingerprints`, and clears the rest away.
    pub(crate) fn open(
        path: PathBuf,
        fingerprints: &HashMap<Key, String>,
    ) -> Result<(Self, HashMap<Key, Attempt>)> {
        let results = path.join(RESULTS);
        let failed = |error: io::Error| EvalError::at(&results, error);
        fs::create_dir_all(&path).map_err(|error| EvalError::at(&path, error))?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&results)
            .map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => EvalError::at(&path, "another evaluation is running there"),
            TryLockError::Error(error) => failed(error),
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        let Results { attempts, is_finished } = Results::parse(&results, &bytes)?;
        if is_finished {
            fs::write(path.join(PREVIOUS), &bytes).map_err(failed)?;
        }
        let (kept, stale): (Vec<_>, Vec<_>) =
            attempts.into_iter().partition(|(fingerprint, attempt)| {
                !is_finished
                    && attempt.verdict != Verdict::Outage
                    && fingerprints.get(&attempt.key()) == Some(fingerprint)
            });
        for journal in
            stale.iter().flat_map(|(_, attempt)| &attempt.journals).filter(|it| is_inside(it))
        {
            fs::remove_file(path.join(journal)).ok();
        }

        let mut text = encode(&Header { format: FORMAT.into(), version: VERSION });
        for (fingerprint, attempt) in &kept {
            text += &encode(&Line::Attempt {
                fingerprint: fingerprint.clone(),
                result: attempt.clone().into(),
            });
        }
        file.set_len(0)
            .and_then(|()| file.rewind())
            .and_then(|()| file.write_all(text.as_bytes()))
            .map_err(failed)?;
        Ok((
            Self { path, results: Mutex::new(file) },
            kept.into_iter().map(|(_, attempt)| (attempt.key(), attempt)).collect(),
        ))
    }

    pub(crate) fn add(
        &self,
        fingerprint: String,
        mut attempt: Attempt,
        runs: &[Run],
    ) -> Result<Attempt> {
        let (agent, case) = (file_name(&attempt.agent), file_name(&attempt.case));
        fs::create_dir_all(self.path.join(&agent))
            .map_err(|error| EvalError::at(&self.path, error))?;
        for (number, run) in (1..).zip(runs) {
            let turn = if number < runs.len() { format!(".turn{number}") } else { String::new() };
            let name = format!("{agent}/{case}.{}{turn}.jsonl", attempt.repeat);
            let journal = Journal::new(self.path.join(&name));
            // It is of an attempt whose process died before its line was written.
            if journal.has_run().is_ok_and(|has_run| has_run) {
                fs::remove_file(self.path.join(&name)).ok();
            }
            journal.write(run).map_err(EvalError::new)?;
            attempt.journals.push(name);
        }
        self.append(&Line::Attempt { fingerprint, result: attempt.clone().into() })
            .map(|()| attempt)
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.append(&Line::Finished {})?;
        match fs::remove_file(self.path.join(PREVIOUS)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(EvalError::at(&self.path.join(PREVIOUS), error))
            }
            _ => Ok(()),
        }
    }

    fn append(&self, line: &Line) -> Result<()> {
        let written = lock(&self.results).write_all(encode(line).as_bytes());
        written.map_err(|error| EvalError::at(&self.path.join(RESULTS), error))
    }
}

impl Drop for Folder {
    /// Closing is not enough while a child process that is being spawned shares the file.
    fn drop(&mut self) {
        lock(&self.results).unlock().ok();
    }
}

fn encode(line: &impl Serialize) -> String {
    serde_json::to_string(line).expect("results have only text for keys") + "\n"
}

/// Whether a path from a file of results stays within its folder.
pub(crate) fn is_inside(journal: &str) -> bool {
    journal.ends_with(".jsonl")
        && Path::new(journal).components().all(|part| matches!(part, Component::Normal(_)))
}

/// A name that is safe, and its own even where a file system ignores letter case.
fn file_name(name: &str) -> String {
    let safe = |letter: char| if letter.is_alphanumeric() || letter == '_' { letter } else { '-' };
    let slug = String::from_iter(name.to_lowercase().chars().map(safe).take(MAX_NAME_CHARS));
    if slug == name && !name.is_empty() {
        slug
    } else {
        format!("{slug}~{}", &fingerprint(name)[..8])
    }
}
