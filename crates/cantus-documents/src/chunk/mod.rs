//! Cuts sections into chunks, between paragraphs or else between sentences.

use std::ops::Range;

use cantus_core::Passage;
use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};

use crate::{SkipCause, outline::Section};

/// About five chunks fit in the default budget of a prompt.
const MAX_TOKENS: usize = 250;
/// A document's record lists its chunks, and must fit in an entry's metadata.
const MAX_CHUNKS: usize = 50_000;

/// A token for four ASCII letters, and a little over one for a Chinese character.
struct Tokens;

impl ChunkSizer for Tokens {
    fn size(&self, text: &str) -> usize {
        match text.len() {
            // It is too long whatever its script, and counting again and again would be slow.
            length if length > 4 * MAX_TOKENS => length,
            length => (2 * length - text.chars().count()).div_ceil(4),
        }
    }
}

/// The chunks of the document `name`, in order.
pub(crate) fn chunks(name: &str, sections: &[Section]) -> Result<Vec<Passage>, SkipCause> {
    let mut chunks = Vec::new();
    for (index, section) in sections.iter().enumerate() {
        let mut push = |text: &str, lines| {
            let mut chunk = Passage::new(name, text);
            (chunk.headings, chunk.lines, chunk.page) =
                (section.headings.clone(), lines, section.page);
            chunks.push(chunk);
            match chunks.len() {
                ..=MAX_CHUNKS => Ok(()),
                _ => Err(SkipCause::TooLarge(format!("it has over {MAX_CHUNKS} chunks"))),
            }
        };
        let (mut line, mut counted) = (section.first_line, 0);
        for Range { start, end } in split(&unwrapped(section)) {
            let text = &section.text[start..end];
            line = line.map(|line| line + newlines(&section.text[counted..start]));
            counted = start;
            push(text, line.map(|first| [first, first + newlines(text)]))?;
        }
        // A heading with nothing under it would be in no chunk.
        let next = sections.get(index + 1);
        if let Some(heading) = section.headings.last()
            && section.text.trim().is_empty()
            && !next.is_some_and(|next| next.headings.starts_with(&section.headings))
        {
            push(heading, section.first_line.map(|line| [line, line]))?;
        }
    }
    Ok(chunks)
}

/// The splitter looks ahead to a sentence's end for each chunk, which takes quadratic time in a text
/// that has none. So it is shown a window at a time.
fn split(text: &str) -> Vec<Range<usize>> {
    const WINDOW: usize = 6_000;
    let splitter = TextSplitter::new(ChunkConfig::new(MAX_TOKENS).with_sizer(Tokens));
    let (mut chunks, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let end = text.floor_char_boundary(start + WINDOW);
        let found = splitter.chunk_indices(&text[start..end]);
        chunks.extend(found.map(|(at, chunk)| start + at..start + at + chunk.len()));
        let unfinished = chunks.pop_if(|last| end < text.len() && last.start > start);
        start = unfinished.map_or(end, |last| last.start);
    }
    chunks
}

/// The text with spaces for its soft breaks, which the splitter would prefer to a sentence's end.
fn unwrapped(section: &Section) -> String {
    let mut text = section.text.clone();
    section.soft_breaks.iter().for_each(|&at| text.replace_range(at..=at, " "));
    text
}

pub(crate) fn newlines(text: &str) -> u32 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u32
}

#[cfg(test)]
mod tests;
