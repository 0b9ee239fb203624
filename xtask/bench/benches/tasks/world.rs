//! A small world of canned skills and tasks. `docs/performance.md` gives the format.

use std::{collections::HashMap, fs, future::ready, path::Path};

use anyhow::{Context, Result};
use cantus::{Registry, Skill, Spec};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(crate) struct World {
    pub(crate) system: String,
    skills: Vec<CannedSkill>,
    pub(crate) tasks: Vec<Task>,
}

#[derive(Clone, Deserialize)]
struct CannedSkill {
    name: String,
    description: String,
    parameters: Value,
    #[serde(default)]
    effect: bool,
    free: Option<String>,
    rows: Vec<Row>,
    otherwise: Option<Value>,
}

#[derive(Clone, Deserialize)]
struct Row {
    when: Pattern,
    then: Value,
}

#[derive(Deserialize)]
pub(crate) struct Task {
    pub(crate) id: String,
    pub(crate) kind: String,
    pub(crate) turns: Vec<String>,
    pub(crate) calls: Vec<WantedCall>,
    pub(crate) says: Vec<Vec<String>>,
    #[serde(default)]
    pub(crate) chinese: bool,
}

#[derive(Deserialize)]
pub(crate) struct WantedCall {
    pub(crate) name: String,
    pub(crate) args: Pattern,
}

/// For some arguments, the values that are right.
#[derive(Clone, Deserialize)]
pub(crate) struct Pattern(HashMap<String, Vec<Value>>);

impl Pattern {
    pub(crate) fn fits(&self, arguments: &Value) -> bool {
        let fits = |right: &Value, sent: &Value| match (right, sent) {
            (Value::String(part), Value::String(text)) => {
                text.to_lowercase().contains(&part.to_lowercase())
            }
            (Value::Number(right), Value::Number(sent)) => right.as_f64() == sent.as_f64(),
            _ => right == sent,
        };
        self.0.iter().all(|(name, right)| right.iter().any(|right| fits(right, &arguments[name])))
    }
}

impl World {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<_> {
            Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn is_effect(&self, name: &str) -> bool {
        self.skills.iter().any(|skill| skill.name == name && skill.effect)
    }

    pub(crate) fn registry(&self) -> Result<Registry> {
        let registry = Registry::new();
        for canned in self.skills.iter().cloned() {
            let CannedSkill { name, description, parameters, effect, free, rows, otherwise } =
                canned;
            let skill =
                Skill::from_schema(Spec::new(name, description, parameters), move |sent, _| {
                    let row = rows.iter().find(|row| row.when.fits(&sent));
                    ready(
                        row.map(|row| &row.then).or(otherwise.as_ref()).cloned().ok_or("not found"),
                    )
                })?;
            let skill = if effect { skill.effect() } else { skill.read_only() };
            registry.register(free.into_iter().fold(skill, Skill::free))?;
        }
        Ok(registry)
    }
}
