//! Values as Python writes them, which is how models saw them in training.

use minijinja::value::{Kwargs, ValueKind};
use serde::Serialize;
use serde_json::Value;

use super::failure;

/// JSON with a space after each `,` and `:`.
pub(crate) fn python_json(value: &impl Serialize) -> String {
    Style::JSON.text(&serde_json::to_value(value).unwrap_or_default())
}

/// transformers' `tojson`, which takes the options of `json.dumps`.
pub(super) fn tojson(
    value: &minijinja::Value,
    options: Kwargs,
) -> Result<String, minijinja::Error> {
    let mut value = serde_json::to_value(value).map_err(failure)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let indent = options.get::<Option<u8>>("indent")?.map(usize::from);
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let separators = match separators.as_deref() {
        Some([item, key]) => [&**item, key],
        _ if indent.is_some() => [",", ": "],
        _ => Style::JSON.separators,
    };
    let text = Style { indent, separators, ..Style::JSON }.text(&value);
    if options.get::<Option<bool>>("ensure_ascii")? != Some(true) {
        return Ok(text);
    }
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    Ok(text.encode_utf16().map(escape).collect())
}

/// Python's `str`.
pub(super) fn str(value: &minijinja::Value) -> String {
    match serde_json::to_value(value) {
        Ok(json) if ![ValueKind::String, ValueKind::Undefined].contains(&value.kind()) => {
            Style::REPR.text(&json)
        }
        _ => value.to_string(),
    }
}

struct Style<'a> {
    /// How null, false and true are spelled.
    constants: [&'a str; 3],
    quote: fn(&str) -> String,
    indent: Option<usize>,
    /// What follows an item, and what follows a key.
    separators: [&'a str; 2],
}

impl Style<'_> {
    const JSON: Self = Self {
        constants: ["null", "false", "true"],
        quote: |text| Value::from(text).to_string(),
        indent: None,
        separators: [", ", ": "],
    };
    const REPR: Self = Self { constants: ["None", "False", "True"], quote: repr, ..Self::JSON };

    fn text(&self, value: &Value) -> String {
        let mut text = String::new();
        self.write(value, 0, &mut text);
        text
    }

    fn write(&self, value: &Value, depth: usize, out: &mut String) {
        let (items, [open, close]): (Vec<_>, _) = match value {
            Value::Null => return out.push_str(self.constants[0]),
            Value::Bool(flag) => return out.push_str(self.constants[1 + usize::from(*flag)]),
            Value::Number(number) => return out.push_str(&numeral(number)),
            Value::String(text) => return out.push_str(&(self.quote)(text)),
            Value::Array(items) => (items.iter().map(|item| (None, item)).collect(), ['[', ']']),
            Value::Object(map) => {
                (map.iter().map(|(key, it)| (Some(key), it)).collect(), ['{', '}'])
            }
        };
        let line = |depth: usize| self.indent.map(|it| format!("\n{}", " ".repeat(it * depth)));
        out.push(open);
        for (index, (key, item)) in items.iter().enumerate() {
            out.extend((index > 0).then_some(self.separators[0]));
            out.extend(line(depth + 1));
            out.extend(key.map(|key| (self.quote)(key) + self.separators[1]));
            self.write(item, depth + 1, out);
        }
        out.extend(line(depth).filter(|_| !items.is_empty()));
        out.push(close);
    }
}

fn numeral(number: &serde_json::Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    // Rust turns to an exponent at the same sizes, but writes it shorter.
    let text = format!("{float:?}");
    match text.split_once('e').and_then(|(digits, it)| Some((digits, it.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |letter: char| match letter {
        '\n' | '\r' | '\t' | '\\' => letter.escape_default().to_string(),
        _ if letter == quote => format!("\\{quote}"),
        _ if letter.is_control() => format!("\\x{:02x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}
