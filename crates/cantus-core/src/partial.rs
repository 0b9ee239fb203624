//! Reads JSON while it is still being written.

use std::mem::take;

use serde_json::{Map, Value};

/// Keeps the value shallow enough to drop, clone and print without overflowing the stack.
const MAX_DEPTH: usize = 100;

/// JSON that can be read as it grows, such as a typed answer or a call's
/// [arguments](crate::model::Delta::Arguments). No text is read twice.
///
/// White space and a Markdown fence before the value are passed over, and so is all that follows
/// it. At text that is no JSON, or at a 101st level of nesting, the value stays as it was.
///
/// ```
/// # use cantus_core::PartialJson;
/// # use serde_json::json;
/// let mut book = PartialJson::new();
/// book.push(r#"{"title": "Du"#);
/// assert_eq!(*book.value(), json!({ "title": "Du" }));
/// book.push(r#"ne", "year": 19"#);
/// assert_eq!(*book.value(), json!({ "title": "Dune" }));
/// book.push("65}");
/// assert_eq!(*book.value(), json!({ "title": "Dune", "year": 1965 }));
/// ```
#[derive(Clone, Debug, Default)]
pub struct PartialJson {
    root: Value,
    /// The lists and objects that are not closed yet, outermost first.
    open: Vec<Container>,
    state: State,
    /// The key, number or literal being read, or the part of a string that is not in `root` yet.
    token: String,
    /// An escape that is not finished, from its backslash.
    escape: String,
}

#[derive(Clone, Debug)]
enum Container {
    List,
    /// With the key that was read last.
    Object(String),
}

/// What is being read, or must come next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Start,
    Fence,
    FirstItem,
    FirstKey,
    Value,
    NextKey,
    Colon,
    Key,
    Text,
    Number,
    Literal,
    Separator,
    /// The value is complete, or the text is no JSON.
    Stopped,
}

impl PartialJson {
    /// A reader that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the next piece of the text, which may begin and end anywhere.
    pub fn push(&mut self, piece: &str) {
        for next in piece.chars() {
            if self.state == State::Stopped {
                break;
            }
            self.state = self.read(next).unwrap_or_else(|| {
                self.show_text();
                State::Stopped
            });
        }
        self.show_text();
    }

    /// What is known so far, which is `null` at first.
    ///
    /// An open string has its text so far, and a key shows once its value does. A number shows only
    /// when something follows it, so push a newline after a text that may be a bare number.
    pub fn value(&self) -> &Value {
        &self.root
    }

    /// The state after `next`, or `None` if it cannot come here.
    fn read(&mut self, next: char) -> Option<State> {
        Some(match (self.state, next) {
            (State::Key | State::Text, _) => self.read_string(next)?,
            (State::Number, '0'..='9' | '+' | '-' | '.' | 'e' | 'E') => {
                self.token.push(next);
                State::Number
            }
            (State::Number, ',' | ']' | '}' | ' ' | '\t' | '\r' | '\n' | '`') => {
                self.state = self.end_token()?;
                self.read(next)?
            }
            (State::Number, _) => return None,
            (State::Literal, _) => {
                self.token.push(next);
                let word =
                    ["true", "false", "null"].into_iter().find(|it| it.starts_with(&self.token));
                if word? == self.token { self.end_token()? } else { State::Literal }
            }
            (State::Start, '`') => State::Fence,
            (State::Fence, '\n') => State::Value,
            (State::Fence, '`' | 'a'..='z' | 'A'..='Z') | (_, ' ' | '\t' | '\r' | '\n') => {
                self.state
            }
            (State::FirstItem | State::Separator, ']') => {
                self.open.pop_if(|it| matches!(it, Container::List))?;
                self.after_value()
            }
            (State::FirstKey | State::Separator, '}') => {
                self.open.pop_if(|it| matches!(it, Container::Object(_)))?;
                self.after_value()
            }
            (State::Separator, ',') => match self.open.last()? {
                Container::List => State::Value,
                Container::Object(_) => State::NextKey,
            },
            (State::FirstKey | State::NextKey, '"') => State::Key,
            (State::Colon, ':') => State::Value,
            (State::Start | State::Fence | State::FirstItem | State::Value, _) => {
                self.start_value(next)?
            }
            _ => return None,
        })
    }

    fn start_value(&mut self, first: char) -> Option<State> {
        Some(match first {
            '[' | '{' if self.open.len() == MAX_DEPTH => return None,
            '[' => {
                self.add(Value::Array(Vec::new()))?;
                self.open.push(Container::List);
                State::FirstItem
            }
            '{' => {
                self.add(Value::Object(Map::new()))?;
                self.open.push(Container::Object(String::new()));
                State::FirstKey
            }
            '"' => {
                self.add(Value::String(String::new()))?;
                State::Text
            }
            '-' | '0'..='9' | 't' | 'f' | 'n' => {
                self.token.push(first);
                if first.is_ascii_alphabetic() { State::Literal } else { State::Number }
            }
            _ => return None,
        })
    }

    fn read_string(&mut self, next: char) -> Option<State> {
        match next {
            _ if next == '\\' || !self.escape.is_empty() => self.read_escape(next)?,
            '"' if self.state == State::Key => {
                *self.open.last_mut()? = Container::Object(take(&mut self.token));
                return Some(State::Colon);
            }
            '"' => {
                self.show_text();
                return Some(self.after_value());
            }
            '\0'..='\x1f' => return None,
            _ => self.token.push(next),
        }
        Some(self.state)
    }

    fn read_escape(&mut self, next: char) -> Option<()> {
        self.escape.push(next);
        let length = match self.escape.as_bytes() {
            // The first half of a surrogate pair means nothing without the second.
            [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [_, b'u', ..] => 6,
            _ => 2,
        };
        if self.escape.len() >= length {
            let quoted = format!("\"{}\"", take(&mut self.escape));
            self.token.push(serde_json::from_str(&quoted).ok()?);
        }
        Some(())
    }

    /// Adds the number or literal that has been read.
    fn end_token(&mut self) -> Option<State> {
        let value = serde_json::from_str(&take(&mut self.token)).ok()?;
        self.add(value)?;
        Some(self.after_value())
    }

    fn after_value(&self) -> State {
        if self.open.is_empty() { State::Stopped } else { State::Separator }
    }

    /// Moves what has been read of an open string into the value.
    fn show_text(&mut self) {
        if self.state == State::Text
            && !self.token.is_empty()
            && let Some(Value::String(text)) = newest(&mut self.root, &self.open)
        {
            text.push_str(&self.token);
            self.token.clear();
        }
    }

    fn add(&mut self, value: Value) -> Option<()> {
        let Some((innermost, outer)) = self.open.split_last() else {
            self.root = value;
            return Some(());
        };
        let parent = newest(&mut self.root, outer)?;
        match innermost {
            Container::List => parent.as_array_mut()?.push(value),
            Container::Object(key) => drop(parent.as_object_mut()?.insert(key.clone(), value)),
        }
        Some(())
    }
}

/// The value that was added last to the innermost of `open`, or `root` if none is open.
fn newest<'a>(root: &'a mut Value, open: &[Container]) -> Option<&'a mut Value> {
    open.iter().try_fold(root, |parent, container| match container {
        Container::List => parent.as_array_mut()?.last_mut(),
        Container::Object(key) => parent.get_mut(key),
    })
}
