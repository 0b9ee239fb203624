//! Markdown and HTML, cut into passages.

#[path = "../../../../crates/cantus-documents/src/chunk/mod.rs"]
pub(crate) mod chunk;
#[path = "../../../../crates/cantus-documents/src/read/html.rs"]
mod html;
#[path = "../../../../crates/cantus-documents/src/read/markdown.rs"]
mod markdown;
#[path = "../../../../crates/cantus-documents/src/outline.rs"]
pub(crate) mod outline;

#[derive(Debug)]
pub(crate) enum SkipCause {
    TooLarge(String),
    Damaged(String),
}

fn damaged(error: impl ToString) -> SkipCause {
    SkipCause::Damaged(error.to_string())
}

pub(crate) fn fuzz(text: &str) {
    let text = text.replace('\r', "\n");
    let lines = Vec::from_iter(text.split('\n'));
    for passage in chunk::chunks("a.md", &markdown::read(&text).sections).unwrap() {
        // A passage is on the lines that it names, unless it is a heading, which has lost its marks.
        let [first, last] = passage.lines.unwrap().map(|line| line as usize);
        let is_there = lines[first - 1..last].join("\n").contains(&passage.text);
        let heading = passage.headings.last();
        assert!(is_there || heading.is_some_and(|it| *it == passage.text || it.len() > 190));
    }
    if let Ok(outline) = html::read(&text) {
        chunk::chunks("a.html", &outline.sections).unwrap();
    }
}
