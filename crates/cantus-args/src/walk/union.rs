//! A union goes by its tag, else its first exact match, else its only coercible branch.

use super::{
    Mode, Path, Rules, Step, Walk,
    containers::{embedded, is_list},
};
use crate::{
    Fault, FaultKind, Json,
    json::Member,
    plan::{Node, NodeId, Object, Union},
    scalar,
    schema::Origin,
};

impl<'p> Walk<'p> {
    pub(super) fn union(&mut self, id: NodeId, union: &Union, json: &Json<'_>, path: &Path<'_>) {
        if let Some((key, tags)) = &union.tag {
            return self.with_members(id, json, path, |walk, members| {
                walk.tagged(&union.branches, key, *tags, members, path);
            });
        }
        let branches = union.branches.as_slice();
        let read = |walk: &mut Self, index: usize, mode| {
            Some((index, walk.trial(branches[index], json, path, mode)?))
        };
        let exact = (0..branches.len()).find_map(|index| read(self, index, self.exact()));
        let coerced = exact.is_none() && self.mode.rules.coerce;
        let mut readings = Vec::from_iter(exact);
        // Wrapping a lone value is the last resort, so that `"5"` goes where `5` would.
        let plan = self.plan;
        let wraps = |index: usize| matches!(plan[branches[index]], Node::List(_)) && !is_list(json);
        for wrapping in [false, true] {
            if coerced && readings.is_empty() {
                let tried = (0..branches.len()).filter(|index| wraps(*index) == wrapping);
                readings.extend(tried.filter_map(|index| read(self, index, self.mode)));
            }
        }
        let Some((index, reading)) = readings.first() else {
            return self.explain(id, branches, json, path);
        };
        if let Some((_, other)) = readings.iter().find(|(_, other)| !agree(reading, other)) {
            return self.report(|plan| {
                let [one, other] = [reading, other].map(|text| crate::cut(text));
                let found = format!("{}, which could mean {one} or {other}", json.excerpt());
                Fault::new(FaultKind::Type, path.text(), plan.describe(id), found)
            });
        }
        if self.is_shadowed(&branches[..*index], reading, path) {
            return;
        }
        if coerced && !self.mode.trial {
            // Again, to record the coercions.
            self.value(branches[*index], json, path);
        } else {
            self.out.push_str(reading);
        }
    }

    fn tagged(
        &mut self,
        branches: &[NodeId],
        key: &str,
        tags: NodeId,
        members: &[Member<'_>],
        path: &Path<'_>,
    ) {
        let plan = self.plan;
        let tag_path = path.join(Step::Key(key));
        let Some((_, tag)) = members.iter().find(|(name, _)| name == key) else {
            return self.missing(tags, &tag_path);
        };
        if let Node::Choice(values) = &plan[tags]
            && let Some(index) = self.choose(tags, values, tag, &tag_path)
            && let Node::Object(object) = &plan[branches[index]]
        {
            self.object(branches[index], object, members, path);
        }
    }

    pub(super) fn exact(&self) -> Mode {
        Mode { rules: Rules { coerce: false, ..self.mode.rules }, ..self.mode }
    }

    /// The clean JSON that `json` gives as the node `id`, if it passes. Nothing is reported.
    pub(super) fn trial(
        &mut self,
        id: NodeId,
        json: &Json<'_>,
        path: &Path<'_>,
        mode: Mode,
    ) -> Option<String> {
        let outer = (self.mode, self.failures, std::mem::take(&mut self.out));
        (self.mode, self.failures) = (Mode { trial: true, ..mode }, 0);
        self.value(id, json, path);
        let reading = (!self.is_over()).then(|| std::mem::take(&mut self.out));
        (self.mode, self.failures, self.out) = outer;
        reading
    }

    /// serde takes the earliest untagged variant that fits, and drops the keys or digits that it
    /// cannot hold. If that would happen to `reading`, this reports them instead.
    fn is_shadowed(&mut self, earlier: &[NodeId], reading: &str, path: &Path<'_>) -> bool {
        let plan = self.plan;
        let mut rivals = earlier.iter().filter(|id| match plan[**id] {
            Node::Object(_) => reading.starts_with('{'),
            Node::List(_) => reading.starts_with('['),
            Node::Number(_) => reading.ends_with(|last: char| last.is_ascii_digit()),
            _ => false,
        });
        // What is filled in for a Rust type is only shown, and serde never reads it.
        let goes_to_serde = plan.origin == Origin::Rust && !self.mode.rules.fill;
        if !goes_to_serde || self.mode.as_serde || rivals.clone().next().is_none() {
            return false;
        }
        self.burn(reading.len() / 32);
        let Ok(parsed) = Json::parse(reading) else { return false };
        let as_serde = Mode { as_serde: true, ..self.exact() };
        let rival = rivals.find(|id| {
            self.has_dropped = false;
            self.trial(**id, &parsed.json, path, as_serde).is_some() && self.has_dropped
        });
        rival.inspect(|id| self.value(**id, &parsed.json, path)).is_some()
    }

    /// Reports why nothing fits, in the terms of the branch that was most likely meant.
    fn explain(&mut self, id: NodeId, branches: &[NodeId], json: &Json<'_>, path: &Path<'_>) {
        if self.mode.trial {
            self.failures += 1;
            return;
        }
        let plan = self.plan;
        let objects = branches.iter().filter_map(|id| match &plan[*id] {
            Node::Object(object) => Some((*id, object)),
            _ => None,
        });
        let objects: Vec<_> = objects.collect();
        let failures = self.failures;
        if !objects.is_empty() && (matches!(json, Json::Object(_)) || embedded(json, '{').is_some())
        {
            self.with_members(id, json, path, |walk, members| {
                walk.explain_object(&objects, members, path);
            });
        } else if let Some(branch) = branches.iter().find(|id| has_type(&plan[**id], json)) {
            let listed = self.faults.len();
            self.value(*branch, json, path);
            // A few words are seldom all that the union takes.
            if let (Node::Choice(_), Some(fault)) = (&plan[*branch], self.faults.get_mut(listed)) {
                fault.expected = plan.describe(id);
            }
        }
        if self.failures == failures {
            self.refuse(FaultKind::Type, id, json, path);
        }
    }

    fn explain_object(
        &mut self,
        objects: &[(NodeId, &'p Object)],
        members: &[Member<'_>],
        path: &Path<'_>,
    ) {
        let plan = self.plan;
        // A key in common counts for a branch, and a constant that matches counts double.
        let likeness = |object: &Object| -> usize {
            let weight = |(key, value): &Member<'_>| {
                let node = object.position(key).map(|index| object.fields[index].node);
                match node.or_else(|| object.other(key)).map(|id| &plan[id]) {
                    Some(Node::Choice(of)) if of.iter().any(|m| scalar::is_member(value, m)) => 2,
                    node => usize::from(node.is_some()),
                }
            };
            members.iter().map(weight).sum()
        };
        let best = objects.iter().rev().max_by_key(|(_, object)| likeness(object));
        let names = || objects.iter().flat_map(|(_, object)| &object.fields).map(|f| &*f.name);
        let has_all = |object: &Object| names().all(|name| object.position(name).is_some());
        if let Some((id, object)) = best.filter(|best| likeness(best.1) > 0 || has_all(best.1)) {
            return self.object(*id, object, members, path);
        }
        let expected = || {
            let quoted = names().map(|name| format!("{name:?}"));
            format!("one of {}", crate::plan::listed(quoted))
        };
        for (key, _) in members {
            self.unknown(key, names(), &path.join(Step::Key(key)), expected);
        }
    }
}

/// Whether two readings are one value, as `5` and `5.0` are.
fn agree(a: &str, b: &str) -> bool {
    a == b || a.strip_suffix(".0") == Some(b) || b.strip_suffix(".0") == Some(a)
}

fn has_type(node: &Node, json: &Json<'_>) -> bool {
    match (node, json) {
        (Node::Choice(members), Json::Text(_)) => members.iter().any(|member| member.is_string()),
        (Node::Integer(_), Json::Number(text)) => scalar::is_plain_integer(text),
        (Node::Number(_), Json::Number(_))
        | (Node::Text(_), Json::Text(_))
        | (Node::List(_), Json::List(_))
        | (Node::Union(_), _) => true,
        _ => false,
    }
}
