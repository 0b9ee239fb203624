//! Finds where the simple form admits more than the schema that it came from, so that the user can
//! be told.

use serde_json::Value;

use super::{Keywords, flat::type_of};

/// Keywords that are not checked, and so are not shown either.
const DROPPED: [&str; 9] = [
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "not",
    "unevaluatedItems",
];

/// Past so many forms, comparing each pair would take too long, and they are taken to overlap.
const MAX_COMPARED: usize = 1_000;

pub(super) fn dropped(schema: &Keywords) -> impl Iterator<Item = &'static str> {
    DROPPED.into_iter().filter(|keyword| schema.contains_key(*keyword))
}

/// The keywords of `one` that say less once it is merged with `other`, since they hold for whatever
/// their own schema does not name.
pub(super) fn loosened(one: &Keywords, other: &Keywords) -> impl Iterator<Item = &'static str> {
    let limits = |keyword| one.get(keyword).is_some_and(|value| *value != true);
    let adds = |keyword| {
        let theirs = other.get(keyword).and_then(Value::as_object).into_iter().flatten();
        let ours = one.get(keyword).unwrap_or(&Value::Null);
        theirs.into_iter().any(|(name, _)| ours.get(name).is_none())
    };
    let adds_keys = adds("properties") || adds("patternProperties");
    let adds_items = other.contains_key("prefixItems") && !one.contains_key("prefixItems");
    let candidates = [("additionalProperties", adds_keys), ("items", adds_items)];
    candidates
        .map(|(keyword, adds)| (adds && limits(keyword)).then_some(keyword))
        .into_iter()
        .flatten()
}

/// Whether a value may fit two of `forms`, which `oneOf` forbids.
pub(super) fn may_overlap(forms: &[Keywords]) -> bool {
    forms.len() > MAX_COMPARED
        || (1..forms.len()).any(|at| forms[..at].iter().any(|form| !are_apart(form, &forms[at])))
}

fn are_apart(one: &Keywords, other: &Keywords) -> bool {
    let kind = |form| type_of(form).map(|name| if name == "integer" { "number" } else { name });
    let by_type = kind(one).zip(kind(other)).is_some_and(|(one, other)| one != other);
    let by_tag = |name: &Value| {
        let tag =
            |form: &'_ Keywords| form.get("properties")?.get(name.as_str()?)?.as_object().cloned();
        required(other).contains(name)
            && tag(one).zip(tag(other)).is_some_and(|(one, other)| share_no_value(&one, &other))
    };
    let is_object = kind(one).or(kind(other)) == Some("object");
    by_type || share_no_value(one, other) || is_object && required(one).iter().any(by_tag)
}

fn required(form: &Keywords) -> &[Value] {
    form.get("required").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn share_no_value(one: &Keywords, other: &Keywords) -> bool {
    fn values(form: &Keywords) -> Option<&[Value]> {
        let only = form.get("const").map(std::slice::from_ref);
        only.or_else(|| form.get("enum")?.as_array().map(Vec::as_slice))
    }
    let both = values(one).zip(values(other));
    both.is_some_and(|(one, other)| !one.iter().any(|value| other.contains(value)))
}
