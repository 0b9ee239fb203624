//! Reads each format into an outline.

mod docx;
mod html;
pub(crate) mod markdown;
mod pdf;

use std::{panic::catch_unwind, path::Path};

use crate::{SkipCause, outline::Outline};

/// The most bytes of Markdown, text or HTML.
const MAX_TEXT: u64 = 32 << 20;
/// The most bytes of a PDF or a DOCX, most of which are pictures.
const MAX_BINARY: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Markdown,
    Text,
    Html,
    Pdf,
    Docx,
}

/// What a file gave, and what of it was left out.
pub(crate) type Reading = (Outline, Option<SkipCause>);

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "md" | "markdown" | "mdx" => Some(Self::Markdown),
            "txt" | "text" | "rst" | "adoc" => Some(Self::Text),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "pdf" => Some(Self::Pdf),
            "docx" => Some(Self::Docx),
            _ => None,
        }
    }

    pub(crate) fn max_bytes(self) -> u64 {
        match self {
            Self::Markdown | Self::Text | Self::Html => MAX_TEXT,
            Self::Pdf | Self::Docx => MAX_BINARY,
        }
    }

    pub(crate) fn check_size(self, bytes: u64) -> Result<(), SkipCause> {
        match self.max_bytes() {
            limit if bytes > limit => {
                Err(SkipCause::TooLarge(format!("it has over {} MiB", limit >> 20)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn read(self, bytes: &[u8]) -> Result<Reading, SkipCause> {
        self.check_size(bytes.len() as u64)?;
        let read = || match self {
            Self::Markdown => Ok((markdown::read(&text(bytes)?), None)),
            Self::Text => Ok((plain(text(bytes)?), None)),
            Self::Html => Ok((html::read(&text(bytes)?)?, None)),
            Self::Pdf => pdf::read(bytes),
            Self::Docx => Ok((docx::read(bytes)?, None)),
        };
        // The parsers are other people's, and one file must not end the sync.
        catch_unwind(read).unwrap_or_else(|_| Err(damaged("its parser panicked")))
    }
}

fn text(bytes: &[u8]) -> Result<String, SkipCause> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 with no byte order mark passes for UTF-8 that is half NULs.
    if is_malformed || text.matches('\0').count() > text.len() / 4 {
        return Err(SkipCause::NotUtf8);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn plain(text: String) -> Outline {
    let mut outline = Outline::default();
    let section = outline.section();
    (section.text, section.first_line) = (text, Some(1));
    outline
}

fn damaged(error: impl ToString) -> SkipCause {
    let error = error.to_string();
    SkipCause::Damaged(error[..error.floor_char_boundary(300)].to_owned())
}
