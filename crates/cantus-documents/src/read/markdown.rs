use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::{chunk::newlines, outline::Outline};

/// A section's text is the file's own, so that its lines can be counted. Lines end in `\n` alone.
pub(crate) fn read(text: &str) -> Outline {
    let (mut outline, mut line, mut soft_breaks) = (Outline::default(), 1, Vec::new());
    let mut end_section =
        |outline: &mut Outline, body: Range<usize>, next: usize, breaks: Vec<usize>| {
            let Some(section) = outline.sections.last_mut() else { return };
            let start = section.text.len();
            section.soft_breaks = breaks.into_iter().map(|at| start + at - body.start).collect();
            section.text.push_str(&text[body.clone()]);
            section.first_line = Some(line);
            line += newlines(&text[body.start..next]);
        };
    outline.section();
    let (mut start, mut title) = (0, None::<String>);
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        match (event, &mut title) {
            (Event::Start(Tag::Heading { .. }), _) => title = Some(String::new()),
            (Event::Text(part) | Event::Code(part), Some(title)) => title.push_str(&part),
            (Event::SoftBreak | Event::HardBreak, Some(title)) => title.push(' '),
            (Event::SoftBreak, None) => {
                soft_breaks.extend(text[range.clone()].find('\n').map(|at| range.start + at));
            }
            (Event::End(TagEnd::Heading(level)), _) => {
                // The next section starts on the heading's last line.
                let next = range.start + text[range.clone()].trim_end().len();
                end_section(
                    &mut outline,
                    start..range.start,
                    next,
                    std::mem::take(&mut soft_breaks),
                );
                outline.heading(level as u8, &title.take().unwrap_or_default());
                start = next;
            }
            _ => {}
        }
    }
    end_section(&mut outline, start..text.len(), text.len(), soft_breaks);
    outline
}
