//! Follows `$ref`s within one document, and finds the recursive ones.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::Value;

pub(super) struct Refs<'a> {
    document: &'a Value,
    recursive: HashMap<String, bool>,
    /// The references that stay: each one's URI, its name under `$defs`, and its target.
    kept: Vec<(String, String, &'a Value)>,
}

impl<'a> Refs<'a> {
    pub(super) fn new(document: &'a Value) -> Self {
        Self { document, recursive: HashMap::new(), kept: Vec::new() }
    }

    pub(super) fn resolve(&self, uri: &str) -> Result<&'a Value, String> {
        let Some(pointer) = uri.strip_prefix('#') else {
            return Err(format!("its schema has the remote `$ref` {uri:?}, which is not fetched"));
        };
        let target = self.document.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        target.ok_or_else(|| format!("its schema has the `$ref` {uri:?}, which points at nothing"))
    }

    /// Whether following `uri` can lead back to it.
    pub(super) fn is_recursive(&mut self, uri: &str) -> bool {
        if let Some(known) = self.recursive.get(uri) {
            return *known;
        }
        let mut reached = HashSet::new();
        let mut pending: Vec<_> = self.resolve(uri).into_iter().collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(keywords) => {
                    pending.extend(keywords.values());
                    let next = keywords.get("$ref").and_then(Value::as_str);
                    let next = next.filter(|next| reached.insert(*next));
                    pending.extend(next.and_then(|next| self.resolve(next).ok()));
                }
                _ => {}
            }
        }
        *self.recursive.entry(uri.to_owned()).or_insert(reached.contains(uri))
    }

    /// Keeps `target` as a definition, and gives the URI that refers to it there.
    pub(super) fn keep(&mut self, uri: &str, target: &'a Value) -> String {
        let known = self.kept.iter().position(|(kept, ..)| kept == uri);
        let index = known.unwrap_or_else(|| {
            let mut name = uri.rsplit('/').next().unwrap_or_default().to_owned();
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                name = if uri == "#" { "Root" } else { "Type" }.to_owned();
            }
            while self.kept.iter().any(|(_, taken, _)| *taken == name) {
                name.push('_');
            }
            self.kept.push((uri.to_owned(), name, target));
            self.kept.len() - 1
        });
        format!("#/$defs/{}", self.kept[index].1)
    }

    /// The name and target of the definition that was kept `index`th.
    pub(super) fn definition(&self, index: usize) -> Option<(String, &'a Value)> {
        self.kept.get(index).map(|(_, name, target)| (name.clone(), *target))
    }
}
