//! Follows `$ref`s within one document, and finds the recursive ones.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use percent_encoding::percent_decode_str;
use serde_json::Value;

pub(super) struct Refs<'a> {
    document: &'a Value,
    /// The parts that have an `$id` or an anchor.
    names: OnceCell<Vec<(String, &'a Value)>>,
    recursive: HashMap<String, bool>,
    /// The references that stay: each one's URI, its name under `$defs`, and its target.
    kept: Vec<(String, String, &'a Value)>,
}

impl<'a> Refs<'a> {
    pub(super) fn new(document: &'a Value) -> Self {
        Self { document, names: OnceCell::new(), recursive: HashMap::new(), kept: Vec::new() }
    }

    pub(super) fn resolve(&self, uri: &str) -> Result<&'a Value, String> {
        let (resource, fragment) = uri.split_once('#').unwrap_or((uri, ""));
        let remote = || format!("its schema has the remote `$ref` {uri:?}, which is not fetched");
        let resource = match resource {
            "" => self.document,
            id => self.identified(id).ok_or_else(remote)?,
        };
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let target =
            resource.pointer(&fragment).or_else(|| self.identified(&format!("#{fragment}")));
        target.ok_or_else(|| format!("its schema has the `$ref` {uri:?}, which points at nothing"))
    }

    /// Whether a part has an `$id` of its own. References are all read against the root's.
    pub(super) fn has_inner_ids(&self) -> bool {
        let is_inner = |schema: &Value| !std::ptr::eq(schema, self.document);
        self.names().iter().any(|(name, schema)| !name.starts_with('#') && is_inner(schema))
    }

    /// The one schema with this `$id`, in full or by its end, or with this `#anchor`.
    fn identified(&self, id: &str) -> Option<&'a Value> {
        let ends_in =
            |long: &str, short| long.strip_suffix(short).is_some_and(|it| it.ends_with('/'));
        let mut named = self.names().iter().filter(|(name, _)| name == id || ends_in(name, id));
        named.next().filter(|_| named.next().is_none()).map(|(_, schema)| *schema)
    }

    fn names(&self) -> &[(String, &'a Value)] {
        self.names.get_or_init(|| {
            let (mut names, mut pending) = (Vec::new(), vec![self.document]);
            while let Some(value) = pending.pop() {
                for (keyword, mark) in [("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")] {
                    let name = value[keyword].as_str().map(|name| name.trim_end_matches('#'));
                    names.extend(name.map(|name| (format!("{mark}{name}"), value)));
                }
                pending.extend(value.as_array().into_iter().flatten());
                let members = value.as_object().into_iter().flatten();
                let is_data = |key: &str| ["const", "default", "enum", "examples"].contains(&key);
                pending.extend(members.filter(|(key, _)| !is_data(key)).map(|(_, inner)| inner));
            }
            names
        })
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
