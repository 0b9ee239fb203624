//! Cases as JSON.

use std::{fs, path::Path, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    Case, EvalError, Result,
    canned::{CannedSkill, Texts},
    case::{Expected, Turn, is_default},
};

const NOT_JSON: &str = "it is not plain JSON (no comments, no trailing commas)";

/// Cases that share a prompt and skills.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct World<'a> {
    #[serde(default)]
    system: String,
    #[serde(default)]
    skills: Arc<Vec<CannedSkill>>,
    #[serde(borrow, alias = "cases")]
    tasks: Vec<&'a RawValue>,
}

impl Case {
    /// The cases in a file: one JSON object a line, a list of them, or an object of `tasks` with
    /// the `system` prompt and `skills` that they share. This blocks.
    ///
    /// # Errors
    /// If the file cannot be read or holds no case. A malformed case is named by its line.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|error| EvalError::at(path, error))?;
        let cases = parse(text.trim_start_matches('\u{feff}'))
            .map_err(|(line, why)| EvalError::at_line(path, line, why))?;
        if cases.is_empty() { Err(EvalError::at(path, "it holds no case")) } else { Ok(cases) }
    }
}

/// An error comes with its line.
fn parse(text: &str) -> Result<Vec<Case>, (usize, String)> {
    let line_of = |part: &RawValue| {
        text[..part.get().as_ptr().addr() - text.as_ptr().addr()].matches('\n').count() + 1
    };
    let mut cases = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value
            .map_err(|error| (error.line(), format!("{NOT_JSON}: {}", without_place(&error))))?;
        let inside = |error: serde_json::Error| {
            (line_of(value) + error.line().max(1) - 1, without_place(&error))
        };
        let keys =
            serde_json::from_str::<std::collections::HashMap<String, &RawValue>>(value.get());
        let world = match keys {
            Ok(keys) if keys.contains_key("tasks") || keys.contains_key("cases") => {
                serde_json::from_str(value.get()).map_err(inside)?
            }
            _ => {
                let tasks = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
                World { system: String::new(), skills: Arc::default(), tasks }
            }
        };
        for task in &world.tasks {
            let case = world.case(task, cases.len() + 1).map_err(|why| (line_of(task), why))?;
            cases.push(case);
        }
    }
    Ok(cases)
}

fn without_place(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(words, _)| words).to_owned()
}

impl World<'_> {
    fn case(&self, task: &RawValue, number: usize) -> Result<Case, String> {
        let mut fields: Map<String, Value> =
            serde_json::from_str(task.get()).map_err(|error| without_place(&error))?;
        let id = match fields.remove("id") {
            Some(Value::String(id)) => id,
            id => id.unwrap_or(number.into()).to_string(),
        };
        let mut case = Case::without_turns(id);
        (case.kind, case.approves) = (take(&mut fields, "kind")?, take(&mut fields, "approve")?);
        case.system =
            take::<Option<_>>(&mut fields, "system")?.unwrap_or_else(|| self.system.clone());
        case.skills = match take::<Vec<_>>(&mut fields, "skills")? {
            own if own.is_empty() => self.skills.clone(),
            own => Arc::new([&own[..], &self.skills].concat()),
        };
        let mut turns = match fields.remove("turns") {
            Some(Value::Array(turns)) => turns,
            one => Vec::from_iter(one),
        };
        let missing = format!(
            "a case needs `turns`, a list of the user's messages, and this has {:?}",
            Vec::from_iter(fields.keys())
        );
        // The case's own checks are about its last turn.
        let mut last = turn_fields(turns.pop().ok_or(missing)?);
        if let Some(twice) = fields.keys().find(|key| last.contains_key(*key)) {
            return Err(format!("`{twice}` is given for the case and for its last turn"));
        }
        last.extend(fields);
        case.turns =
            turns.into_iter().map(turn_fields).chain([last]).map(turn).collect::<Result<_, _>>()?;
        if case.kind == "none" {
            case = case.no_other_calls();
        }
        case.validate().map(|()| case)
    }
}

fn take<T: DeserializeOwned + Default>(
    fields: &mut Map<String, Value>,
    name: &str,
) -> Result<T, String> {
    let value = fields.remove(name).map(serde_json::from_value).transpose();
    Ok(value.map_err(|error| format!("in `{name}`: {error}"))?.unwrap_or_default())
}

fn turn_fields(turn: Value) -> Map<String, Value> {
    match turn {
        Value::Object(fields) => fields,
        user => Map::from_iter([("user".to_owned(), user)]),
    }
}

fn turn(mut fields: Map<String, Value>) -> Result<Turn, String> {
    let user =
        take::<Option<String>>(&mut fields, "user")?.ok_or("a turn needs the `user`'s message")?;
    // One at a time, so that an error names its field.
    for (name, value) in &fields {
        Expected::deserialize(json!({ name: value }))
            .map_err(|error| format!("in `{name}`: {error}"))?;
    }
    let expected = serde_json::from_value(fields.into()).map_err(|error| error.to_string())?;
    Ok(Turn { user, expected, ..Turn::default() })
}

pub(crate) fn one_or_many<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Texts>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(vec![Texts::One(text)]),
        list => serde_json::from_value(list).map_err(serde::de::Error::custom),
    }
}

#[derive(Serialize)]
struct Written<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    kind: &'a str,
    turns: Vec<WrittenTurn<'a>>,
    #[serde(flatten)]
    last: Option<&'a Expected>,
    #[serde(skip_serializing_if = "is_default")]
    approve: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    system: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    skills: &'a [CannedSkill],
}

#[derive(Serialize)]
#[serde(untagged)]
enum WrittenTurn<'a> {
    Message(&'a str),
    Checked {
        user: &'a str,
        #[serde(flatten)]
        expected: &'a Expected,
    },
}

impl Serialize for Case {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let turns =
            (1..).zip(&self.turns).map(|(number, Turn { user, expected, .. })| {
                match number == self.turns.len() || is_default(expected) {
                    true => WrittenTurn::Message(user),
                    false => WrittenTurn::Checked { user, expected },
                }
            });
        let Self { id, kind, system, skills, .. } = self;
        let last = self.turns.last().map(|turn| &turn.expected);
        Written { id, kind, turns: turns.collect(), last, approve: self.approves, system, skills }
            .serialize(serializer)
    }
}
