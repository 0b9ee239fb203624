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

fn shows_something(page: &Page) -> bool {
    page.image_op_count > 0 || page.suppressed_text_runs > 0 || page.undecodable_content_streams > 0
}
