use unicode_normalization::char::decompose_compatible;
use unpdf::{
    Error,
    model::{Block, Page},
};

use super::{Reading, damaged};
use crate::{SkipCause, outline::Outline};

pub(super) fn read(bytes: &[u8]) -> Result<Reading, SkipCause> {
    let document = unpdf::parse_bytes(bytes).map_err(|error| match error {
        Error::Encrypted | Error::InvalidPassword => SkipCause::Encrypted,
        other => damaged(other),
    })?;
    if document.extraction_quality.pages_incomplete || document.pages.is_empty() {
        return Err(damaged("pages are missing"));
    }
    let (mut outline, mut unread) = (Outline::default(), Vec::new());
    for page in &document.pages {
        outline.turn_to_page(page.number);
        let mut is_blank = true;
        for block in &page.elements {
            let mut text = String::new();
            block.append_plain_text(&mut text);
            let text = as_typed(&text);
            is_blank &= text.trim().is_empty();
            match block {
                Block::Paragraph(it) if let Some(level) = it.heading_level() => {
                    outline.heading(level, &text);
                }
                _ => outline.paragraph(&text),
            }
        }
        unread.extend((is_blank && shows_something(page)).then_some(page.number));
    }
    match (&outline.sections[..], &unread[..]) {
        (_, []) => Ok((outline, None)),
        ([], _) if document.extraction_quality.undecodable_content_streams > 0 => {
            Err(damaged("its pages cannot be decoded"))
        }
        ([], _) => Err(SkipCause::Scanned),
        _ => Ok((outline, Some(SkipCause::Pages(unread)))),
    }
}

/// A font may map a glyph to the radical that looks like its character, or to a ligature.
fn as_typed(text: &str) -> String {
    let mut typed = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{2f00}'..='\u{2fdf}' | '\u{fb00}'..='\u{fb06}' => {
                decompose_compatible(c, |c| typed.push(c))
            }
            _ => typed.push(c),
        }
    }
    typed
}

fn shows_something(page: &Page) -> bool {
    page.image_op_count > 0 || page.suppressed_text_runs > 0 || page.undecodable_content_streams > 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn radicals_and_ligatures_become_what_was_typed() {
        assert_eq!(super::as_typed("員\u{2f2f}\u{2f3f}冊，o\u{fb03}ce ①"), "員工手冊，office ①");
    }
}
