//! A document as sections of text under their headings, whatever its format.

/// A longer heading is cut to so many bytes in the paths of its sections.
const MAX_HEADING: usize = 200;

/// The text between two headings, on one page.
#[derive(Default)]
pub(crate) struct Section {
    /// Outermost first.
    pub(crate) headings: Vec<String>,
    pub(crate) text: String,
    /// Where in `text` a line ends only because it was wrapped.
    pub(crate) soft_breaks: Vec<usize>,
    /// The line of the file on which `text` starts, if the file has lines.
    pub(crate) first_line: Option<u32>,
    pub(crate) page: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) sections: Vec<Section>,
    /// The level and the title of each heading that the text is now under.
    open: Vec<(u8, String)>,
    page: Option<u32>,
}

impl Outline {
    /// Starts a section under the heading `title`.
    pub(crate) fn heading(&mut self, level: u8, title: &str) {
        let title = Vec::from_iter(title.split_whitespace()).join(" ");
        self.open.retain(|&(outer, _)| outer < level);
        if !title.is_empty() {
            self.open.push((level, title[..title.floor_char_boundary(MAX_HEADING)].to_owned()));
        }
        let section = self.section();
        if title.len() > MAX_HEADING {
            section.text = title;
        }
    }

    pub(crate) fn turn_to_page(&mut self, page: u32) {
        self.page = Some(page);
    }

    pub(crate) fn paragraph(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let section = match self.sections.last_mut() {
            Some(last) if last.page == self.page => last,
            _ => self.section(),
        };
        section.text.extend(["\n\n", text.trim_end()]);
    }

    /// Starts a section under the same headings.
    pub(crate) fn section(&mut self) -> &mut Section {
        let headings = self.open.iter().map(|(_, title)| title.clone()).collect();
        self.sections.push_mut(Section { headings, page: self.page, ..Section::default() })
    }
}
