//! Walks a tree and a plan together, coercing values and collecting faults, and writes clean JSON.

mod containers;
mod scalars;
mod union;

use std::fmt::Write;

use super::{
    ArgsError, Coercion, Fault, FaultKind, Json, Plan, check_size, cut,
    json::unwrapped,
    plan::{Count, Node, NodeId},
    scalar,
    schema::format::Format,
};

const MAX_FAULTS: usize = 100;
const MAX_COERCIONS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Rules {
    /// Off in strict mode.
    pub coerce: bool,
    /// Whether omitted fields are written with their default or null. Rust types fill their own.
    pub fill: bool,
}

impl Rules {
    pub const COERCED: Self = Self { coerce: true, fill: false };
    pub const FILLED: Self = Self { coerce: true, fill: true };
}

/// Arguments that passed.
pub struct Clean {
    /// Standard JSON that the schema accepts as it stands.
    pub json: String,
    pub coercions: Vec<Coercion>,
    /// The strings that have a format, by their paths.
    formats: Vec<(String, &'static Format)>,
}

impl Clean {
    /// Adds the format to a type's own refusal of a string, which seldom says what it wanted.
    pub fn name_formats(&self, mut error: ArgsError) -> ArgsError {
        for Fault { path, expected, .. } in error.faults_mut() {
            if let Some((_, (name, example))) = self.formats.iter().find(|(at, _)| at == path) {
                _ = write!(expected, " in the `{name}` format, such as {example:?}");
            }
        }
        error
    }
}

impl Plan {
    /// Checks the text of a whole arguments object.
    pub fn clean(&self, raw: &str, rules: Rules) -> Result<Clean, ArgsError> {
        check_size(raw.len())?;
        let is_empty = match rules.coerce {
            true => matches!(unwrapped(raw), "" | "null" | "None"),
            false => matches!(raw.trim(), "" | "null"),
        };
        let clean = self.clean_value(self.root, if is_empty { "{}" } else { raw }, rules)?;
        // A schema such as `{}` admits more, and a skill is still promised an object.
        if !clean.json.starts_with('{') {
            return Err(Fault::new(FaultKind::Type, "", "an object", cut(&clean.json)).into());
        }
        Ok(clean)
    }

    /// Checks the JSON text of the value for one node.
    pub fn clean_value(&self, id: NodeId, text: &str, rules: Rules) -> Result<Clean, ArgsError> {
        let parsed = Json::parse(text)?;
        if parsed.repaired && !rules.coerce {
            let expected = "standard JSON with no code fence and no repeated key";
            return Err(ArgsError::syntax(expected, format!("{:?}", cut(text))));
        }
        let mut clean = self.clean_tree(id, &parsed.json, text.len(), rules)?;
        if parsed.repaired {
            let (from, to) = (cut(text), parsed.json.excerpt());
            clean.coercions.insert(0, Coercion { path: String::new(), from, to });
        }
        Ok(clean)
    }

    /// Checks a tree that was read from `bytes` of input.
    pub fn clean_tree(
        &self,
        id: NodeId,
        json: &Json<'_>,
        bytes: usize,
        rules: Rules,
    ) -> Result<Clean, ArgsError> {
        let mut walk = Walk {
            plan: self,
            mode: Mode { rules, trial: false, as_serde: false },
            out: String::with_capacity(bytes + 16),
            faults: Vec::new(),
            failures: 0,
            coercions: Vec::new(),
            formats: Vec::new(),
            wrapping: Vec::new(),
            has_dropped: false,
            fuel: 1_000_000 + 16 * bytes,
            fatal: None,
        };
        walk.value(id, json, &Path::ROOT);
        if let Some(error) = walk.fatal {
            return Err(error);
        }
        let unlisted = walk.failures - walk.faults.len();
        ArgsError::of(walk.faults, unlisted)?;
        Ok(Clean { json: walk.out, coercions: walk.coercions, formats: walk.formats })
    }
}

#[derive(Clone, Copy)]
struct Mode {
    rules: Rules,
    /// A branch of a union is being tried: the first fault ends it, and nothing is reported.
    trial: bool,
    /// Constraints, which serde does not see, and the keys and digits that it drops are passed over.
    as_serde: bool,
}

/// Where a value is. It becomes text only when something is reported.
struct Path<'a> {
    parent: Option<(&'a Path<'a>, Step<'a>)>,
    depth: usize,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// Into the list that was made for a lone value, which the model never wrote.
    Lone,
}

impl<'a> Path<'a> {
    const ROOT: Self = Self { parent: None, depth: 0 };

    fn join(&'a self, step: Step<'a>) -> Self {
        Self { parent: Some((self, step)), depth: self.depth + 1 }
    }

    fn text(&self) -> String {
        let Some((parent, step)) = self.parent else { return String::new() };
        let mut text = parent.text();
        match step {
            Step::Key(key) if text.is_empty() => text = cut(key),
            Step::Key(key) => text.extend([".", &cut(key)]),
            Step::Index(index) => _ = write!(text, "[{index}]"),
            Step::Lone => {}
        }
        text
    }
}

struct Walk<'p> {
    plan: &'p Plan,
    mode: Mode,
    out: String,
    faults: Vec<Fault>,
    /// All faults, listed or not.
    failures: usize,
    coercions: Vec<Coercion>,
    formats: Vec<(String, &'static Format)>,
    /// The lists that are being made of a lone value, each with that value's address.
    wrapping: Vec<(NodeId, usize)>,
    /// Whether reading as serde has passed over a key or a digit.
    has_dropped: bool,
    /// Nested unions can take exponential time, so the work is capped in proportion to the input.
    fuel: usize,
    /// An error that ends the walk and comes alone.
    fatal: Option<ArgsError>,
}

impl Walk<'_> {
    fn value(&mut self, id: NodeId, json: &Json<'_>, path: &Path<'_>) {
        self.burn(match json {
            Json::Text(text) | Json::Number(text) => 1 + text.len() / 8,
            Json::Object(members) => 1 + members.len(),
            _ => 1,
        });
        if self.is_over() {
            return;
        }
        match &self.plan[id] {
            Node::Any => self.any(id, json, path),
            Node::Never => self.refuse(FaultKind::Value, id, json, path),
            Node::Null | Node::Optional(_) if matches!(json, Json::Null) => {
                self.out.push_str("null");
            }
            Node::Null | Node::Optional(_) if self.means_nothing(id, json) => {
                self.out.push_str("null");
                self.note(json, path, |_| "null".to_owned());
            }
            Node::Null => self.refuse(FaultKind::Type, id, json, path),
            Node::Optional(inner) => self.value(*inner, json, path),
            Node::Bool => self.boolean(id, json, path),
            Node::Integer(limits) => self.integer(id, limits, json, path),
            Node::Number(limits) => self.number(id, limits, json, path),
            Node::Text(limits) => self.text(id, limits, json, path),
            Node::Choice(members) => self.choice(id, members, json, path),
            Node::List(list) => self.list(id, list, json, path),
            Node::Object(object) => self.with_members(id, json, path, |walk, members| {
                walk.object(id, object, members, path);
            }),
            Node::Union(union) => self.union(id, union, json, path),
        }
    }

    fn burn(&mut self, fuel: usize) {
        self.fuel = self.fuel.saturating_sub(fuel);
        if self.fuel == 0 && self.fatal.is_none() {
            let found = "a value with too many possible readings to try";
            self.fatal = Some(ArgsError::syntax("less nesting", found));
        }
    }

    /// Whether a value of another `size` is refused.
    fn minds(&self, size: Count) -> bool {
        !self.mode.as_serde || size.is_fixed()
    }

    fn is_over(&self) -> bool {
        self.fatal.is_some() || (self.mode.trial && self.failures > 0)
    }

    /// Whether `json` is a null word where no text could be meant.
    fn means_nothing(&self, id: NodeId, json: &Json<'_>) -> bool {
        let could_be_text = |node: &Node| match node {
            Node::Any | Node::Text(_) => true,
            Node::Choice(members) => members.iter().any(|m| scalar::reads_as_member(json, m)),
            _ => false,
        };
        self.mode.rules.coerce
            && matches!(json, Json::Text(text) if scalar::is_null_word(text))
            && !self.plan.any_branch(id, &could_be_text)
    }

    fn report(&mut self, fault: impl FnOnce(&Plan) -> Fault) {
        self.failures += 1;
        if !self.mode.trial && self.faults.len() < MAX_FAULTS {
            self.faults.push(fault(self.plan));
        }
    }

    fn refuse(&mut self, kind: FaultKind, id: NodeId, json: &Json<'_>, path: &Path<'_>) {
        self.report(|plan| Fault::new(kind, path.text(), plan.describe(id), json.excerpt()));
    }

    /// Records that `json` was read as what `to` gives from the output so far.
    fn note(&mut self, json: &Json<'_>, path: &Path<'_>, to: impl FnOnce(&str) -> String) {
        if !self.mode.trial && self.coercions.len() < MAX_COERCIONS {
            let (path, from, to) = (path.text(), json.excerpt(), to(&self.out));
            self.coercions.push(Coercion { path, from, to });
        }
    }

    /// Records that `json` was read as what has been written since `start`.
    fn note_written(&mut self, start: usize, json: &Json<'_>, path: &Path<'_>) {
        self.note(json, path, |out| cut(&out[start..]));
    }
}
