use undoc::{
    Error,
    model::{Block, Paragraph},
};

use super::damaged;
use crate::{SkipCause, outline::Outline};

pub(super) fn read(bytes: &[u8]) -> Result<Outline, SkipCause> {
    let document = undoc::parse_bytes(bytes).map_err(|error| match error {
        Error::Encrypted => SkipCause::Encrypted,
        other => damaged(other),
    })?;
    let mut outline = Outline::default();
    for block in document.sections.iter().flat_map(|section| &section.content) {
        match block {
            Block::Paragraph(paragraph) => match paragraph.heading.level() {
                0 => outline.paragraph(&paragraph.plain_text()),
                level => outline.heading(level, &paragraph.plain_text()),
            },
            Block::Table(table) => outline.paragraph(&table.plain_text()),
            Block::Note { content, .. } => {
                content.iter().map(Paragraph::plain_text).for_each(|text| outline.paragraph(&text));
            }
            Block::PageBreak | Block::SectionBreak | Block::Image { .. } => {}
        }
    }
    Ok(outline)
}
