//! The first line of a journal, which names its format and version.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::FormatVersion;

const FORMAT: &str = "cantus-journal";

/// No more than this is searched for the header.
const MAX_BYTES: u64 = 1 << 20;

/// The first line of a journal.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Header {
    /// Always `cantus-journal`.
    format: String,
    /// The version of the format.
    version: u32,
}

/// The header of a new journal.
pub(super) fn line(version: FormatVersion) -> String {
    format!("{{\"format\":\"{FORMAT}\",\"version\":{}}}\n", version.0)
}

/// The version that `text` gives, if it is a header.
pub(super) fn version_in(text: &[u8]) -> Option<u32> {
    let header = serde_json::from_slice::<Header>(text).ok()?;
    (header.format == FORMAT && header.version > 0).then_some(header.version)
}

/// Where the digits of the header's version are, and the version. This moves the file's cursor.
pub(super) fn find(mut file: &File) -> io::Result<(u64, u32)> {
    file.rewind()?;
    let mut start = Vec::new();
    BufReader::new(file.take(MAX_BYTES)).read_until(b'}', &mut start)?;
    let open = start.iter().position(|byte| *byte == b'{').unwrap_or(0);
    let key = start.windows(9).position(|key| key == b"\"version\"");
    let digits = key.and_then(|key| Some(key + start[key..].iter().position(u8::is_ascii_digit)?));
    let found = digits.map(|at| at as u64).zip(version_in(&start[open..]));
    found.ok_or_else(|| io::Error::other("its header has changed"))
}

/// Raises the version in place, and syncs it, so that no event is ever under too low a version.
/// One byte cannot be torn.
pub(super) fn raise(mut file: &File, version: FormatVersion) -> io::Result<()> {
    const { assert!(FormatVersion::NEWEST.0 < 10, "a longer version needs the file rewritten") };
    file.seek(SeekFrom::Start(find(file)?.0))?;
    write!(file, "{}", version.0)?;
    file.sync_data()?;
    file.seek(SeekFrom::End(0)).map(drop)
}
