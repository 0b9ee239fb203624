//! Text that is safe to print, and columns that line up in any script.

use std::{borrow::Cow, fmt};

use unicode_width::UnicodeWidthStr;

/// `text`, with each character that could control a terminal or reorder a line escaped, as in
/// `\u001b`.
///
/// Those are the C0 and C1 controls other than newline and tab, the bidirectional controls, and
/// the line and paragraph separators. The spelling is JSON's, so serialised JSON keeps its meaning.
///
/// ```
/// assert_eq!(cantus_inspect::printable("三体\x1b[2J"), r"三体\u001b[2J");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(drives_terminal) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match drives_terminal(character) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
    }
    Cow::Owned(safe)
}

fn drives_terminal(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            true
        }
        _ => character.is_control(),
    }
}

/// Printable and on one line, so that it cannot be mistaken for the inspector's own output.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// The first `most` characters, and a mark if there were more.
pub(crate) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// An ANSI style, by its code.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// Styles text, where colour is wanted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Palette {
    pub(crate) is_on: bool,
}

impl Palette {
    pub(crate) fn paint(self, style: Style, text: impl fmt::Display) -> String {
        if self.is_on { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_string() }
    }
}

/// Where a column's text stands.
#[derive(Clone, Copy, Debug)]
pub enum Align {
    /// For words.
    Left,
    /// For numbers.
    Right,
}

/// Writes each cell on one line, padded to its column's width on the screen.
pub fn write_table<const N: usize>(
    f: &mut impl fmt::Write,
    columns: [Align; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    for row in &rows {
        let cells = row.iter().zip(widths).zip(columns).map(|((cell, width), align)| {
            let padding = " ".repeat(width - cell.width());
            match align {
                Align::Left => format!("{cell}{padding}"),
                Align::Right => format!("{padding}{cell}"),
            }
        });
        writeln!(f, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
    }
    Ok(())
}
