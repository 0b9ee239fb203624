//! Lists and objects.

use std::collections::HashSet;

use serde_json::Value;

use super::{Path, Step, Walk};
use crate::{
    Fault, FaultKind, Json, MAX_DEPTH, cut,
    json::{Member, separate, too_deep, unwrapped, write_key},
    nearest,
    plan::{Field, List, Node, NodeId, Object, Others},
};

/// The text of `json`, if it is a string that starts like a JSON list or object.
pub(super) fn embedded<'a>(json: &'a Json<'_>, bracket: char) -> Option<&'a str> {
    let Json::Text(text) = json else { return None };
    Some(unwrapped(text)).filter(|text| text.starts_with(bracket))
}

/// Whether `json` is a list, or a string that starts like one.
pub(super) fn is_list(json: &Json<'_>) -> bool {
    matches!(json, Json::List(_)) || embedded(json, '[').is_some()
}

impl Walk<'_> {
    pub(super) fn list(&mut self, id: NodeId, list: &List, json: &Json<'_>, path: &Path<'_>) {
        if let Json::List(items) = json {
            return self.items(id, list, items, false, path);
        }
        if !self.mode.rules.coerce || matches!(json, Json::Null) {
            return self.refuse(FaultKind::Type, id, json, path);
        }
        if let Some(text) = embedded(json, '[') {
            if let Ok(parsed) = Json::parse(text) {
                self.note(json, path, |_| parsed.json.excerpt());
                return self.value(id, &parsed.json, path);
            }
            // `[draft] notes` is a lone value, but `["a", "b` is a list that was cut off.
            if text[1..].trim_start().starts_with(['"', '\'', '{', '[']) {
                return self.refuse(FaultKind::Type, id, json, path);
            }
        }
        // A recursive type could wrap the same value for ever.
        let wrap = (id, std::ptr::from_ref(json).addr());
        if !list.prefix.is_empty() || self.wrapping.contains(&wrap) {
            return self.refuse(FaultKind::Type, id, json, path);
        }
        let start = self.out.len();
        self.wrapping.push(wrap);
        self.items(id, list, std::slice::from_ref(json), true, path);
        self.wrapping.pop();
        self.note_written(start, json, path);
    }

    fn items(&mut self, id: NodeId, list: &List, items: &[Json<'_>], lone: bool, path: &Path<'_>) {
        if path.depth >= MAX_DEPTH {
            // A level that the model did not write only rules out that reading.
            return match items {
                [item] if lone => self.refuse(FaultKind::Type, id, item, path),
                _ => self.fatal = Some(too_deep()),
            };
        }
        let refuse = |walk: &mut Self, kind, found: String| {
            walk.report(|plan| Fault::new(kind, path.text(), plan.describe(id), found));
        };
        if self.minds(list.count) && !list.count.admits(items.len()) {
            refuse(self, FaultKind::Value, format!("a list of {}", items.len()));
        }
        // `[1, 2]` could be one row or two.
        let has_rows = list.prefix.is_empty() && matches!(self.plan[list.item], Node::List(_));
        if has_rows && items.len() > 1 && !items.iter().any(is_list) {
            return refuse(self, FaultKind::Type, "a flat list".to_owned());
        }

        let mut seen = HashSet::new();
        self.out.push('[');
        for (index, item) in items.iter().enumerate().take(list.count.max) {
            if self.is_over() {
                return;
            }
            separate(&mut self.out);
            let (start, failures) = (self.out.len(), self.failures);
            let unwritten = lone && !matches!(item, Json::Object(_));
            let path = path.join(if unwritten { Step::Lone } else { Step::Index(index) });
            self.value(list.element(index), item, &path);
            if list.unique && self.failures == failures && !seen.insert(self.identity(start)) {
                self.report(|_| {
                    Fault::new(FaultKind::Value, path.text(), "no repeated item", item.excerpt())
                });
            }
        }
        self.out.push(']');
    }

    /// What has been written since `start`, in a form that is the same for equal values.
    fn identity(&self, start: usize) -> String {
        let written = &self.out[start..];
        match written.starts_with(['[', '{']).then(|| serde_json::from_str::<Value>(written)) {
            Some(Ok(value)) => crate::value::json_text(&value),
            _ => written.to_owned(),
        }
    }

    /// Calls `then` with the members of an object, which may have come as JSON in a string.
    pub(super) fn with_members(
        &mut self,
        id: NodeId,
        json: &Json<'_>,
        path: &Path<'_>,
        then: impl FnOnce(&mut Self, &[Member<'_>]),
    ) {
        if let Json::Object(members) = json {
            return then(self, members);
        }
        match embedded(json, '{').filter(|_| self.mode.rules.coerce).map(Json::parse) {
            Some(Ok(parsed)) => {
                self.note(json, path, |_| parsed.json.excerpt());
                self.with_members(id, &parsed.json, path, then);
            }
            Some(Err(error)) if path.depth == 0 && !self.mode.trial => self.fatal = Some(error),
            _ => self.refuse(FaultKind::Type, id, json, path),
        }
    }

    pub(super) fn object(
        &mut self,
        id: NodeId,
        object: &Object,
        members: &[Member<'_>],
        path: &Path<'_>,
    ) {
        if path.depth >= MAX_DEPTH {
            self.fatal = Some(too_deep());
            return;
        }
        let given = |field: &Field| members.iter().find(|(key, _)| *key == field.name);
        let is_missing = |field: &&Field| field.required && given(field).is_none();
        // Trying the wrong branch should fail before it descends.
        if self.mode.trial
            && (object.fields.iter().any(|field| is_missing(&field))
                || members.iter().any(|(key, _)| self.is_unknown(object, key)))
        {
            self.failures += 1;
            return;
        }

        let mut count = 0;
        self.out.push('{');
        for (key, value) in members {
            if self.is_over() {
                return;
            }
            count += usize::from(self.member(object, key, value, &path.join(Step::Key(key))));
        }
        for field in object.fields.iter().filter(is_missing) {
            self.missing(field.node, &path.join(Step::Key(&field.name)));
        }
        if !self.mode.as_serde && !object.count.admits(count) {
            self.report(|plan| {
                let found = format!("an object of {count}");
                Fault::new(FaultKind::Value, path.text(), plan.describe(id), found)
            });
        }
        if self.mode.rules.fill {
            for field in &object.fields {
                let absent = given(field).is_none_or(|(_, value)| self.omits(field, value));
                if let Some(filler) =
                    self.filler(field).filter(|_| absent && count < object.count.max)
                {
                    write_key(&field.name, &mut self.out);
                    self.out.push_str(filler);
                    count += 1;
                }
            }
        }
        self.out.push('}');
    }

    /// Gives whether the member counts as present.
    fn member(&mut self, object: &Object, key: &str, value: &Json<'_>, path: &Path<'_>) -> bool {
        let field = object.position(key).map(|index| &object.fields[index]);
        if let Some(field) = field.filter(|field| self.omits(field, value)) {
            self.note(value, path, |_| cut(field.default.as_deref().unwrap_or("the default")));
            return false;
        }
        let Some(node) = field.map(|field| field.node).or_else(|| object.other(key)) else {
            if self.is_unknown(object, key) {
                let names = object.fields.iter().map(|field| field.name.as_str());
                self.unknown(key, names, path, || object.describe_keys());
            } else {
                self.has_dropped = true;
            }
            return false;
        };
        if let Some(keys) = object.keys
            && !self.admits_key(keys, key, path)
        {
            let plan = self.plan;
            self.unknown(key, [], path, || format!("a key that is {}", plan.describe(keys)));
        }
        write_key(key, &mut self.out);
        self.value(node, value, path);
        true
    }

    /// A key is always a string, so one that spells a number or a boolean also stands for that.
    fn admits_key(&mut self, keys: NodeId, key: &str, path: &Path<'_>) -> bool {
        let spelled = Json::parse(key).ok().filter(|parsed| !parsed.repaired);
        let scalar =
            spelled.map(|it| it.json).filter(|it| matches!(it, Json::Number(_) | Json::Bool(_)));
        let mut readings = [Json::Text(key.into())].into_iter().chain(scalar);
        readings.any(|json| self.trial(keys, &json, path, self.exact()).is_some())
    }

    /// Whether `value` is a way to leave out an optional field that cannot be null.
    fn omits(&self, field: &Field, value: &Json<'_>) -> bool {
        // To a list of text, "none" is a lone item.
        let taker = match &self.plan[field.node] {
            Node::List(list) => list.item,
            _ => field.node,
        };
        self.mode.rules.coerce
            && !field.required
            && (matches!(value, Json::Null) || self.means_nothing(taker, value))
            && !self.plan.is_nullable(field.node)
    }

    fn filler<'f>(&self, field: &'f Field) -> Option<&'f str> {
        let null = matches!(self.plan[field.node], Node::Optional(_)).then_some("null");
        field.default.as_deref().or(null)
    }

    fn is_unknown(&self, object: &Object, key: &str) -> bool {
        !(self.mode.as_serde && object.others == Others::WouldBeLost)
            && object.position(key).or_else(|| object.other(key)).is_none()
    }

    pub(super) fn missing(&mut self, id: NodeId, path: &Path<'_>) {
        self.report(|plan| Fault::new(FaultKind::Missing, path.text(), plan.describe(id), ""));
    }

    pub(super) fn unknown<'n>(
        &mut self,
        key: &str,
        names: impl IntoIterator<Item = &'n str>,
        path: &Path<'_>,
        expected: impl FnOnce() -> String,
    ) {
        self.report(|_| Fault {
            suggestion: nearest(key, names).map(str::to_owned),
            ..Fault::new(FaultKind::Unknown, path.text(), expected(), format!("{:?}", cut(key)))
        });
    }
}
