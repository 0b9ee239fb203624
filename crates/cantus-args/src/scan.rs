//! The tokens of JSON, for both the tree parser and the reader of clean text.

use std::borrow::Cow;

/// What should have come at the scanner's position.
pub(crate) type Expected = &'static str;

#[derive(Clone)]
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// Whether anything read so far was not standard JSON.
    pub(crate) repaired: bool,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, repaired: false }
    }

    /// The text that has not been read.
    #[inline]
    pub(crate) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte after any white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Takes `byte` if it is next after any white space.
    #[inline]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Takes `word` if it is next.
    #[inline(always)]
    pub(crate) fn eat_word(&mut self, word: &str) -> bool {
        let next = self.text.as_bytes()[self.at..].get(..word.len());
        let found = next.is_some_and(|next| is_same(next, word.as_bytes()));
        self.at += if found { word.len() } else { 0 };
        found
    }

    #[inline]
    fn eat_any(&mut self, bytes: &[u8]) -> bool {
        let found = self.byte().is_some_and(|byte| bytes.contains(&byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn digits(&mut self) -> Result<(), Expected> {
        let start = self.at;
        while self.byte().is_some_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err("a digit") }
    }

    /// The text of the number that is next.
    #[inline]
    pub(crate) fn number(&mut self) -> Result<&'a str, Expected> {
        let start = self.at;
        self.eat_any(b"-");
        if !self.eat_any(b"0") {
            self.digits()?;
        }
        if self.eat_any(b".") {
            self.digits()?;
        }
        if self.eat_any(b"eE") {
            self.eat_any(b"+-");
            self.digits()?;
        }
        Ok(&self.text[start..self.at])
    }

    /// The rest of a string whose opening `quote` was just taken.
    #[inline(always)]
    pub(crate) fn string(&mut self, quote: u8) -> Result<Cow<'a, str>, Expected> {
        let plain = self.plain_run(quote);
        if self.eat_any(&[quote]) {
            return Ok(Cow::Borrowed(plain));
        }
        self.escaped_string(plain.to_owned(), quote).map(Cow::Owned)
    }

    /// Takes all up to the next quote, backslash or control character.
    #[inline]
    fn plain_run(&mut self, quote: u8) -> &'a str {
        let rest = self.rest();
        let length = plain_length(rest.as_bytes(), quote);
        self.at += length;
        &rest[..length]
    }

    #[cold]
    fn escaped_string(&mut self, mut string: String, quote: u8) -> Result<String, Expected> {
        loop {
            let stop = self.byte().ok_or("a closing quote")?;
            self.at += 1;
            match stop {
                _ if stop == quote => return Ok(string),
                b'\\' => string.push(self.escape()?),
                control => {
                    self.repaired = true;
                    string.push(control.into());
                }
            }
            string.push_str(self.plain_run(quote));
        }
    }

    fn escape(&mut self) -> Result<char, Expected> {
        if self.eat_any(b"u") {
            return self.code_point().ok_or("the hexadecimal code of a whole character");
        }
        let character = match self.byte() {
            Some(byte @ (b'"' | b'\\' | b'/' | b'\'')) => byte.into(),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err("a valid escape (write a backslash as \\\\)"),
        };
        self.repaired |= character == '\'';
        self.at += 1;
        Ok(character)
    }

    fn code_point(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        char::from_u32(first.into()).or_else(|| {
            let second = self.eat_word("\\u").then(|| self.code_unit())??;
            char::decode_utf16([first, second]).next()?.ok()
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        let hex = self.rest().get(..4).filter(|hex| !hex.starts_with('+'))?;
        self.at += 4;
        u16::from_str_radix(hex, 16).ok()
    }
}

/// Compares a short word by its two ends, which overlap: calling `memcmp` would cost more.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        bytes.first_chunk().zip(bytes.last_chunk())
    }
    match b.len() {
        4..=8 => ends::<4>(a) == ends::<4>(b),
        9..=16 => ends::<8>(a) == ends::<8>(b),
        _ => a == b,
    }
}

/// How many of `bytes` come before a quote, backslash or control character, found eight at a time.
#[inline(always)]
fn plain_length(bytes: &[u8], quote: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let stops = equal(quote) | equal(b'\\') | below(word, 0x20);
        if stops != 0 {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| ![quote, b'\\'].contains(byte) && **byte >= 0x20;
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}
