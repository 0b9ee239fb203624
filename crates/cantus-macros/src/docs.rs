//! Reads a skill's description and its parameters' from doc comments.

use std::ops::Range;

use proc_macro2::Span;
use syn::{AttrStyle, Attribute, Meta, parse_quote};

use crate::options;

const ARGUMENTS: [&str; 7] = ["args", "arguments", "parameters", "params", "参数", "參數", "引數"];

/// The other sections of a Google-style comment.
const SECTIONS: [&str; 27] = [
    "returns",
    "return",
    "yields",
    "raises",
    "errors",
    "panics",
    "example",
    "examples",
    "note",
    "notes",
    "warning",
    "see also",
    "safety",
    "返回",
    "返回值",
    "回傳",
    "回傳值",
    "傳回",
    "异常",
    "例外",
    "错误",
    "錯誤",
    "示例",
    "範例",
    "注意",
    "备注",
    "備註",
];

const COLONS: [char; 2] = [':', '：'];

#[derive(Default)]
pub(crate) struct Docs {
    pub(crate) description: String,
    pub(crate) entries: Vec<Entry>,
}

/// What a block or list says of one parameter.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) span: Span,
}

struct Line {
    raw: String,
    span: Span,
    /// Which of the item's attributes it is from.
    attribute: usize,
}

impl Line {
    fn text(&self) -> &str {
        self.raw.trim()
    }

    fn indent(&self) -> usize {
        let spaces = self.raw.chars().take_while(|c| c.is_whitespace());
        spaces.map(|space| if space == ' ' { 1 } else { 4 }).sum()
    }

    fn is_fence(&self) -> bool {
        self.text().starts_with("```")
    }

    fn is_heading(&self) -> bool {
        self.text().starts_with('#') && self.text().trim_start_matches('#').starts_with(' ')
    }

    fn opens_arguments(&self) -> bool {
        let title = self.text().trim_matches(|c| "#* ".contains(c) || COLONS.contains(&c));
        (self.is_heading() || self.text().contains(COLONS)) && is_among(title, &ARGUMENTS)
    }

    fn opens_section(&self) -> bool {
        self.is_heading()
            || self.is_fence()
            || self.text().split_once(COLONS).is_some_and(|(title, _)| is_among(title, &SECTIONS))
    }
}

fn is_among(title: &str, titles: &[&str]) -> bool {
    titles.iter().any(|known| title.trim().eq_ignore_ascii_case(known))
}

/// Reads the comments of an item whose parameters are `names`.
pub(crate) fn read(attributes: &mut Vec<Attribute>, names: &[&str]) -> Docs {
    let lines = lines(attributes);
    let paragraph = lines.iter().skip_while(|line| line.text().is_empty());
    let paragraph = paragraph.enumerate().take_while(|(index, line)| {
        !(line.text().is_empty() || line.opens_arguments() || *index > 0 && line.opens_section())
    });
    let mut docs = Docs { description: joined(paragraph.map(|(_, line)| line)), entries: vec![] };

    let mut in_code = false;
    let header = lines.iter().position(|line| {
        in_code ^= line.is_fence();
        !in_code && line.opens_arguments()
    });
    if let Some(header) = header {
        let end = header + 1 + read_entries(&lines[header + 1..], names, &mut docs.entries);
        if !lines[header].is_heading() {
            fence(attributes, &lines, header..end);
        }
    }
    docs
}

/// All of the doc comments in `attributes`, as one text.
pub(crate) fn whole(attributes: &[Attribute]) -> String {
    joined(&lines(attributes))
}

fn lines(attributes: &[Attribute]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (attribute, Attribute { meta, style, .. }) in attributes.iter().enumerate() {
        let (Meta::NameValue(doc), AttrStyle::Outer) = (meta, style) else { continue };
        let Some(literal) = options::text(&doc.value).filter(|_| doc.path.is_ident("doc")) else {
            continue;
        };
        let comment = literal.value();
        // A `/** … */` comment may have a star in each line's margin.
        let is_starred = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('*');
        let margin = comment.lines().skip(1).all(is_starred);
        for (index, line) in comment.split('\n').enumerate() {
            let unstarred = line.trim_start().strip_prefix('*').filter(|_| margin && index > 0);
            let raw = unstarred.unwrap_or(line).to_owned();
            lines.push(Line { raw, span: literal.span(), attribute });
        }
    }
    lines
}

fn joined<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    let mut text = String::new();
    lines.into_iter().for_each(|line| append(&mut text, line.text()));
    text
}

/// Continues `text` past a line break, which is no space between Chinese or Japanese characters.
fn append(text: &mut String, more: &str) {
    let unspaced = |c: char| matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
    if let (Some(last), Some(next)) = (text.chars().next_back(), more.chars().next())
        && !(unspaced(last) && unspaced(next))
    {
        text.push(' ');
    }
    text.push_str(more);
}

/// Reads the entries that follow a header, and gives how many lines they take.
fn read_entries(lines: &[Line], names: &[&str], entries: &mut Vec<Entry>) -> usize {
    let (mut margin, mut taken) = (None, 0);
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.text().is_empty()) {
        let margin = *margin.get_or_insert(line.indent());
        let after_blank = index > taken;
        let entry = entry(line.text());
        let is_known = entry.is_some_and(|(name, _)| names.contains(&name));
        match (entry, entries.last_mut()) {
            _ if line.is_fence() || line.indent() < margin && !is_known => break,
            (_, Some(last)) if line.indent() > margin => append(&mut last.text, line.text()),
            _ if line.opens_section() && !is_known => break,
            (Some((name, text)), _) => {
                entries.push(Entry { name: name.into(), text: text.into(), span: line.span });
            }
            (None, Some(_)) if after_blank => break,
            (None, Some(last)) => append(&mut last.text, line.text()),
            (None, None) => {}
        }
        taken = index + 1;
    }
    taken
}

/// The name and text of `name: text`, `name (type): text` or ``* `name` - text``.
fn entry(line: &str) -> Option<(&str, &str)> {
    let bullet = ["* ", "- ", "+ "].iter().find_map(|bullet| line.strip_prefix(bullet));
    let start = bullet.unwrap_or(line).trim_start();
    let unquoted = start.trim_start_matches(['`', '*']);
    let is_quoted = unquoted.len() < start.len();
    let unquoted = unquoted.strip_prefix("r#").unwrap_or(unquoted);
    let in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-' && is_quoted;
    let (name, rest) = unquoted.split_at(unquoted.find(|c| !in_name(c))?);
    let rest = after_type(rest.trim_start_matches(['`', '*']).trim_start());
    let text = match rest.strip_prefix(COLONS) {
        Some(text) if text.starts_with("//") || text.starts_with(':') => return None,
        Some(text) => text,
        None if bullet.is_none() => rest.strip_prefix("- ").filter(|_| is_quoted)?,
        None => rest.strip_prefix(['-', '–', '—']).or(is_quoted.then_some(rest))?,
    };
    (!name.is_empty()).then_some((name, text.trim()))
}

/// `text` without a leading `(type)`.
fn after_type(text: &str) -> &str {
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '(' | '（' => depth += 1,
            _ if depth == 0 => break,
            ')' | '）' if depth == 1 => return text[at + character.len_utf8()..].trim_start(),
            ')' | '）' => depth -= 1,
            _ => {}
        }
    }
    text
}

/// Marks an `Args:` block as plain text. rustdoc would take its indented lines for a doctest, and
/// `list[int]` or `Vec<u32>` for a broken link or tag.
fn fence(attributes: &mut Vec<Attribute>, lines: &[Line], block: Range<usize>) {
    let touched = lines[block.start].attribute..=lines[block.end - 1].attribute;
    let mut texts = Vec::new();
    for (index, line) in lines.iter().enumerate().filter(|(_, l)| touched.contains(&l.attribute)) {
        texts.extend((index == block.start).then_some(" ```text"));
        texts.push(&line.raw);
        texts.extend((index + 1 == block.end).then_some(" ```"));
    }
    let between = touched.clone().filter(|index| lines.iter().all(|line| line.attribute != *index));
    let between: Vec<_> = between.map(|index| attributes[index].clone()).collect();
    let docs = texts.into_iter().map(|text| parse_quote!(#[doc = #text]));
    attributes.splice(touched, docs.chain(between));
}
