//! Cases, from any of the sets that `docs/performance.md` lists, and the calls that they accept.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result};
use cantus::{Call, Message, Part, Role, Spec};
use cantus_bench::{json_files, read_cases};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) system: String,
    pub(crate) messages: Vec<Message>,
    pub(crate) skills: Vec<Spec>,
    right: Right,
}

enum Right {
    /// These calls in any order, and no others.
    Calls(Vec<Accept>),
    /// Calls to this skill, with any arguments.
    Skill(String),
    AnyCall,
}

#[derive(Deserialize)]
struct Accept {
    name: String,
    args: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Own {
        id: String,
        category: String,
        query: String,
        skills: Vec<Spec>,
        accept: Option<Accept>,
    },
    Bfcl {
        id: String,
        question: [Vec<Turn>; 1],
        function: Vec<Function>,
    },
    When2Call {
        uuid: String,
        question: String,
        correct_answer: String,
        tools: Vec<String>,
        target_tool: Option<String>,
    },
}

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: String,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Deserialize)]
struct BfclAnswer {
    id: String,
    ground_truth: Vec<HashMap<String, Map<String, Value>>>,
}

/// The cases of each category, in a file or in a folder's files.
pub(crate) fn read(data: &Path) -> Result<BTreeMap<String, Vec<Case>>> {
    let mut categories = BTreeMap::<_, Vec<_>>::new();
    for path in json_files(data)? {
        let answers =
            path.with_file_name("possible_answer").join(path.file_name().unwrap_or_default());
        let answers: Vec<BfclAnswer> =
            if answers.exists() { read_cases(&answers)? } else { Vec::new() };
        let mut answers = answers.into_iter().map(|it| (it.id.clone(), it.accepted())).collect();
        for line in read_cases::<Line>(&path)? {
            let (category, case) = line.into_case(&mut answers)?;
            categories.entry(category).or_default().push(case);
        }
    }
    Ok(categories)
}

impl Line {
    fn into_case(self, answers: &mut HashMap<String, Vec<Accept>>) -> Result<(String, Case)> {
        let asking = |id, query: String, skills, right| Case {
            id,
            system: String::new(),
            messages: vec![Message::user(query)],
            skills,
            right,
        };
        Ok(match self {
            Self::Own { id, category, query, skills, accept } => {
                (category, asking(id, query, skills, Right::Calls(Vec::from_iter(accept))))
            }
            Self::Bfcl { id, question: [turns], function } => {
                let category = id.rsplit_once('_').map_or(&*id, |it| it.0).to_owned();
                let right = match category.rsplit('_').next() {
                    Some("irrelevance") => Right::Calls(Vec::new()),
                    Some("relevance") => Right::AnyCall,
                    _ => Right::Calls(answers.remove(&id).with_context(|| {
                        format!("the folder `possible_answer`, beside the cases, lacks {id}")
                    })?),
                };
                let (system, turns): (Vec<_>, _) =
                    turns.into_iter().partition(|it| it.role == "system");
                let system = system.into_iter().map(|it| it.content).collect();
                let messages = turns.into_iter().map(Turn::into_message).collect();
                let skills = function.into_iter().map(Function::into_spec).collect();
                (category, Case { id, system, messages, skills, right })
            }
            Self::When2Call { uuid, question, correct_answer, tools, target_tool } => {
                let spec = |text: &str| serde_json::from_str(text).map(Function::into_spec);
                let right = match target_tool.filter(|_| correct_answer == "tool_call") {
                    Some(target) => Right::Skill(spec(&target)?.name),
                    None => Right::Calls(Vec::new()),
                };
                let skills = tools.iter().map(|it| spec(it)).collect::<Result<_, _>>()?;
                (correct_answer, asking(uuid, question, skills, right))
            }
        })
    }
}

impl Turn {
    fn into_message(self) -> Message {
        let role = if self.role == "assistant" { Role::Assistant } else { Role::User };
        Message::new(role, [Part::Text(self.content)])
    }
}

impl Function {
    fn into_spec(mut self) -> Spec {
        to_json_schema(&mut self.parameters);
        Spec::new(skill_name(&self.name), self.description, self.parameters)
    }
}

impl BfclAnswer {
    fn accepted(self) -> Vec<Accept> {
        let calls = self.ground_truth.into_iter().flatten();
        calls.map(|(name, args)| Accept { name: skill_name(&name), args }).collect()
    }
}

/// Providers take no dot in a name, so BFCL itself replaces them.
fn skill_name(function: &str) -> String {
    function.replace('.', "_")
}

/// Both sets name types as Python does.
fn to_json_schema(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    match schema.get("type").and_then(Value::as_str) {
        Some("dict") => schema.insert("type".into(), "object".into()),
        Some("float") => schema.insert("type".into(), "number".into()),
        Some("tuple") => schema.insert("type".into(), "array".into()),
        Some("any") => schema.shift_remove("type"),
        _ => None,
    };
    schema.get_mut("items").into_iter().for_each(to_json_schema);
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(Map::values_mut).for_each(to_json_schema);
}

impl Case {
    pub(crate) fn accepts(&self, calls: &[Call]) -> bool {
        match &self.right {
            Right::Calls(accepted) => pair_off(calls, accepted.iter().collect()),
            Right::Skill(name) => !calls.is_empty() && calls.iter().all(|it| it.name == *name),
            Right::AnyCall => !calls.is_empty(),
        }
    }
}

/// Whether each of `calls` fits a different one of `accepted`, with none left over.
fn pair_off(calls: &[Call], accepted: Vec<&Accept>) -> bool {
    let [call, rest @ ..] = calls else { return accepted.is_empty() };
    let Ok(sent) = serde_json::from_str(&call.arguments) else { return false };
    accepted.iter().enumerate().any(|(at, accept)| {
        accept.name == call.name
            && fields_fit(&sent, &accept.args)
            && pair_off(rest, [&accepted[..at], &accepted[at + 1..]].concat())
    })
}

/// `listed` has each field's right values, among which `""` lets it be left out.
fn fields_fit(sent: &Map<String, Value>, listed: &Map<String, Value>) -> bool {
    sent.keys().all(|key| listed.contains_key(key))
        && listed.iter().all(|(key, values)| {
            let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
            values.iter().any(|right| sent.get(key).map_or(right == "", |sent| fits(sent, right)))
        })
}

fn fits(sent: &Value, right: &Value) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    match (sent, right) {
        (Value::String(sent), Value::String(right)) => plain(sent) == plain(right),
        (Value::Number(sent), Value::Number(right)) => sent.as_f64() == right.as_f64(),
        (Value::Array(sent), Value::Array(right)) => {
            sent.len() == right.len() && sent.iter().zip(right).all(|(a, b)| fits(a, b))
        }
        (Value::Object(sent), Value::Object(listed)) => fields_fit(sent, listed),
        _ => sent == right,
    }
}
