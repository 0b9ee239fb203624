//! Writes defaults into a call's arguments, so that they no longer depend on the skill's own.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Json,
    json::{separate, write_key},
};
use crate::value::json_text;

/// The JSON text `sent`, with each key that only `filled` has. Numbers keep their digits, which a
/// `Value` may not. A null is not added, since to some skills it means "clear this".
pub fn with_defaults(sent: &str, filled: &Value) -> Option<String> {
    let mut out = String::new();
    write(&Json::parse(sent).ok()?.json, filled, &mut out);
    Some(out)
}

fn write(sent: &Json<'_>, filled: &Value, out: &mut String) {
    match (sent, filled) {
        (Json::List(items), Value::Array(_)) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                separate(out);
                write(item, &filled[index], out);
            }
            out.push(']');
        }
        (Json::Object(members), Value::Object(all)) => {
            out.push('{');
            for (key, value) in members {
                write_key(key, out);
                write(value, &filled[&**key], out);
            }
            let given: HashSet<&str> = members.iter().map(|(key, _)| &**key).collect();
            for (key, default) in all {
                if !default.is_null() && !given.contains(&**key) {
                    write_key(key, out);
                    out.push_str(&json_text(default));
                }
            }
            out.push('}');
        }
        _ => sent.write(out, usize::MAX),
    }
}
