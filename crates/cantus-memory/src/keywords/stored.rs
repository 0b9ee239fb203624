//! A segment as the bytes that a disk keeps: a line of JSON, each slot's length, and the files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Languages, segment::Segment};

/// Raise this with any change to the terms or to these bytes. Other versions are built again.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    languages: u32,
    slots: usize,
    /// Each file's name and size.
    files: Vec<(PathBuf, usize)>,
}

pub(super) fn write(segment: &Segment, lengths: &[f32], languages: Languages) -> Option<Vec<u8>> {
    let files = segment.files().ok()?;
    let header = Header {
        version: VERSION,
        languages: languages.0,
        slots: lengths.len(),
        files: files.iter().map(|(path, bytes)| (path.clone(), bytes.len())).collect(),
    };
    let mut bytes = serde_json::to_vec(&header).ok()?;
    bytes.push(b'\n');
    bytes.extend(lengths.iter().flat_map(|length| length.to_le_bytes()));
    files.iter().for_each(|(_, file)| bytes.extend_from_slice(file));
    Some(bytes)
}

pub(super) fn read(mut bytes: &[u8]) -> Option<(Segment, Vec<f32>, Languages)> {
    let line = bytes.iter().position(|&byte| byte == b'\n')?;
    let header: Header = serde_json::from_slice(bytes.split_off(..=line)?).ok()?;
    let Header { version: VERSION, languages, slots, files } = header else { return None };
    let lengths = bytes.split_off(..slots.checked_mul(4)?)?.as_chunks().0;
    let lengths = lengths.iter().map(|&length| f32::from_le_bytes(length)).collect();
    let files = files.into_iter().map(|(path, size)| Some((path, bytes.split_off(..size)?)));
    let segment = Segment::from_files(files.collect::<Option<Vec<_>>>()?).ok()?;
    (segment.slots == slots).then_some((segment, lengths, Languages(languages)))
}
