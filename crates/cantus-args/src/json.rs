//! A lenient parser, and a tree that keeps numbers as they were written.

use std::{borrow::Cow, collections::HashMap, fmt::Write};

use super::{
    ArgsError, MAX_DEPTH, cut,
    error::EXCERPT_CHARS,
    scan::{Expected, Scanner},
};

pub type Member<'a> = (Cow<'a, str>, Json<'a>);

#[derive(Clone, Debug)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    /// Valid JSON number text.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    /// No two keys are equal.
    Object(Vec<Member<'a>>),
}

pub struct Parsed<'a> {
    pub json: Json<'a>,
    /// Whether the text was anything but standard JSON with distinct keys.
    pub(crate) repaired: bool,
}

impl<'a> Json<'a> {
    /// Reads JSON, and the slips that have one reading: a code fence, trailing commas, single
    /// quotes, Python's literals, raw line breaks in strings, and a key repeated with one value.
    pub fn parse(text: &'a str) -> Result<Parsed<'a>, ArgsError> {
        let inner = unwrapped(text);
        let mut parser = Parser { scanner: Scanner::new(inner), saves_room: inner.len() > 4096 };
        let json = parser.value(0)?;
        if parser.scanner.peek().is_some() {
            return Err(parser.error("nothing after the one JSON value"));
        }
        let wrapped = inner.len() != text.trim_matches([' ', '\n', '\r', '\t']).len();
        Ok(Parsed { json, repaired: parser.scanner.repaired || wrapped })
    }

    /// The start of this value as JSON, for a message.
    pub fn excerpt(&self) -> String {
        let mut text = String::with_capacity(24);
        self.write(&mut text, EXCERPT_CHARS * 4 + 1);
        if text.len() <= EXCERPT_CHARS { text } else { cut(&text) }
    }

    /// Appends compact JSON, and may stop once `out` is `limit` bytes long.
    pub(crate) fn write(&self, out: &mut String, limit: usize) {
        let start = |text: &str| text.ceil_char_boundary(limit);
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(text) => out.push_str(&text[..start(text)]),
            Self::Text(text) => write_string(&text[..start(text)], out),
            Self::List(items) => {
                out.push('[');
                for item in items {
                    if out.len() >= limit {
                        return;
                    }
                    separate(out);
                    item.write(out, limit);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (key, value) in members {
                    if out.len() >= limit {
                        return;
                    }
                    write_key(&key[..start(key)], out);
                    value.write(out, limit);
                }
                out.push('}');
            }
        }
    }
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) | (Self::Text(a), Self::Text(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Object(a), Self::Object(b)) if a.len() == b.len() => {
                let b: HashMap<_, _> = b.iter().map(|(key, value)| (key, value)).collect();
                a.iter().all(|(key, value)| b.get(key) == Some(&value))
            }
            _ => false,
        }
    }
}

/// Appends the comma that goes before any element but the first.
pub(crate) fn separate(out: &mut String) {
    if !out.ends_with(['[', '{']) {
        out.push(',');
    }
}

pub(crate) fn write_key(key: &str, out: &mut String) {
    separate(out);
    write_string(key, out);
    out.push(':');
}

pub(crate) fn write_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'\n' => out.push_str("\\n"),
            byte @ (b'"' | b'\\') => out.extend(['\\', byte.into()]),
            control => _ = write!(out, "\\u{control:04x}"),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

/// `text` without a byte order mark, outer space or a Markdown code fence.
pub fn unwrapped(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let Some(fenced) = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) else {
        return text;
    };
    let fenced = fenced.trim_matches('`');
    let after_language = fenced.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    if after_language.trim().is_empty() { fenced.trim() } else { after_language.trim() }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    /// Whether to give back spare room, which is most of a tree of many small lists and objects.
    /// For a short text that only costs time.
    saves_room: bool,
}

impl<'a> Parser<'a> {
    fn error(&self, expected: Expected) -> ArgsError {
        let found = match self.scanner.rest() {
            "" => "the end of the text, which may have been cut off".to_owned(),
            rest => format!("{:?}", cut(rest)),
        };
        ArgsError::syntax(format!("valid JSON with {expected}"), found)
    }

    fn value(&mut self, depth: usize) -> Result<Json<'a>, ArgsError> {
        match self.scanner.peek() {
            Some(b'[' | b'{') if depth == MAX_DEPTH => Err(too_deep()),
            Some(b'[') => {
                let mut items = Vec::new();
                self.elements(*b"[]", "`,` or `]`", |parser| {
                    items.push(parser.value(depth + 1)?);
                    Ok(())
                })?;
                if self.saves_room {
                    items.shrink_to_fit();
                }
                Ok(Json::List(items))
            }
            Some(b'{') => self.object(depth),
            Some(b'"' | b'\'') => self.string().map(Json::Text),
            Some(b'-' | b'0'..=b'9') => match self.scanner.number() {
                Ok(text) => Ok(Json::Number(text.into())),
                Err(expected) => Err(self.error(expected)),
            },
            _ => self.literal(),
        }
    }

    fn literal(&mut self) -> Result<Json<'a>, ArgsError> {
        let literals = [
            ("true", "True", Json::Bool(true)),
            ("false", "False", Json::Bool(false)),
            ("null", "None", Json::Null),
        ];
        for (standard, python, value) in literals {
            if self.scanner.eat_word(standard) {
                return Ok(value);
            }
            if self.scanner.eat_word(python) {
                self.scanner.repaired = true;
                return Ok(value);
            }
        }
        Err(self.error("a value"))
    }

    fn string(&mut self) -> Result<Cow<'a, str>, ArgsError> {
        let quote = [b'"', b'\''].into_iter().find(|quote| self.scanner.eat(*quote));
        let quote = quote.ok_or_else(|| self.error("a key in quotes"))?;
        self.scanner.repaired |= quote == b'\'';
        self.scanner.string(quote).map_err(|expected| self.error(expected))
    }

    fn elements(
        &mut self,
        [open, close]: [u8; 2],
        expected: Expected,
        mut element: impl FnMut(&mut Self) -> Result<(), ArgsError>,
    ) -> Result<(), ArgsError> {
        self.scanner.eat(open);
        while !self.scanner.eat(close) {
            element(self)?;
            let comma = self.scanner.eat(b',');
            let closing = self.scanner.peek() == Some(close);
            if !comma && !closing {
                return Err(self.error(expected));
            }
            self.scanner.repaired |= comma && closing;
        }
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<Json<'a>, ArgsError> {
        /// Up to this many keys, searching them beats hashing them.
        const FEW: usize = 16;
        let mut members: Vec<Member<'a>> = Vec::new();
        let mut later_keys = HashMap::new();
        self.elements(*b"{}", "`,` or `}`", |parser| {
            let key = parser.string()?;
            if !parser.scanner.eat(b':') {
                return Err(parser.error("`:` after a key"));
            }
            let value = parser.value(depth + 1)?;
            let earlier = members.iter().take(FEW).position(|(earlier, _)| *earlier == key);
            match earlier.or_else(|| later_keys.get(&key).copied()) {
                Some(index) if members[index].1 == value => parser.scanner.repaired = true,
                Some(index) => return Err(repeated(&key, &members[index].1, &value)),
                None => {
                    if members.len() >= FEW {
                        later_keys.insert(key.clone(), members.len());
                    }
                    members.push((key, value));
                }
            }
            Ok(())
        })?;
        if self.saves_room {
            members.shrink_to_fit();
        }
        Ok(Json::Object(members))
    }
}

pub fn repeated(key: &str, first: &Json<'_>, second: &Json<'_>) -> ArgsError {
    let found = format!("both {} and {}", first.excerpt(), second.excerpt());
    ArgsError::syntax(format!("one value for the key {:?}", cut(key)), found)
}

pub fn too_deep() -> ArgsError {
    ArgsError::syntax(format!("at most {MAX_DEPTH} levels of nesting"), "more")
}
