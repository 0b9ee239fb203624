//! The client against a scripted server, and the server against scripted requests. The scripts
//! are in `tests/cases`.

mod child;
mod client;
mod config;
mod conformance;
mod http;
mod lasting;
mod library;
mod official;
mod python;
mod server;

use std::collections::BTreeMap;

use serde_json::Value;

/// Checks values by JSON pointer. `null` stands for nothing there, and `{"contains": …}` for a part
/// of a text.
fn expect(case: &str, seen: &Value, expected: &BTreeMap<String, Value>) {
    assert!(!expected.is_empty());
    for (pointer, wanted) in expected {
        let found = seen.pointer(pointer).unwrap_or(&Value::Null);
        let holds = match wanted["contains"].as_str() {
            Some(part) => found.as_str().is_some_and(|text| text.contains(part)),
            None => found == wanted,
        };
        assert!(holds, "{case}: {pointer} is {found}, not {wanted}, in {seen}");
    }
}
