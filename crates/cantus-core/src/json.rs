//! What several parts ask of a JSON value.

use std::io;

use serde::Serialize;
use serde_json::Value;

/// The deepest value that an event may hold. serde_json reads 128 levels, and the event and what
/// carries it take some.
pub(crate) const MAX_STORED_DEPTH: usize = 100;

/// Compact JSON with sorted keys. Any crate in a build can turn on serde_json's `preserve_order`,
/// and prompts must not change with it.
pub(crate) fn json_text(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

/// The bytes that `value` takes as compact JSON, or `usize::MAX` if it has no such form.
pub fn json_size(value: &impl Serialize) -> usize {
    struct Count(usize);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(usize::MAX, |()| count.0)
}

pub(crate) fn nests_within(value: &Value, levels: usize) -> bool {
    let fits = |inner| levels > 0 && nests_within(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        _ => true,
    }
}
