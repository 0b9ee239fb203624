//! How run-time schemas agree with JSON-Schema-Test-Suite, in strict mode.

use std::{collections::BTreeMap, convert::Infallible, fs};

use anyhow::{Context, Result};
use cantus::{Skill, SkillError, Spec};
use cantus_bench::{Options, Target, json_files};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Group {
    description: String,
    schema: Value,
    tests: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    description: String,
    data: Value,
    valid: bool,
}

const AGREES: &str = "agrees";
const SILENT: &str = "invalid, and let by with no notice";

fn main() -> Result<()> {
    let options = Options::from_args();
    let data =
        options.data.as_deref().context("pass a draft's folder of tests as --data FOLDER")?;
    let mut verdicts = BTreeMap::from([(SILENT, 0)]);
    for path in json_files(data)? {
        let groups: Vec<Group> = serde_json::from_str(&fs::read_to_string(&path)?)
            .with_context(|| format!("cannot read {}", path.display()))?;
        for group in groups {
            let skill = skill_taking(group.schema);
            for instance in group.tests {
                let verdict = verdict(&skill, &instance);
                *verdicts.entry(verdict).or_default() += 1;
                if verdict != AGREES {
                    let file = path.file_stem().unwrap_or_default().display();
                    eprintln!(
                        "  {verdict}: {file}: {}: {}",
                        group.description, instance.description
                    );
                }
            }
        }
    }
    let unit = format!("of {}", verdicts.values().sum::<u32>());
    for (verdict, count) in verdicts {
        match verdict {
            SILENT => options.report_against(verdict, count.into(), &unit, Target::AtMost(0.0)),
            _ => options.report(verdict, count.into(), &unit),
        }
    }
    Ok(())
}

fn verdict(skill: &Result<Skill, SkillError>, instance: &Instance) -> &'static str {
    let Ok(skill) = skill else { return "the schema is refused" };
    match (instance.valid, skill.check(&json!({ "x": instance.data }).to_string()).is_ok()) {
        (true, false) => "valid, and refused",
        (false, true) if skill.unchecked_keywords().next().is_none() => SILENT,
        (false, true) => "invalid, and let by with a notice",
        _ => AGREES,
    }
}

/// Arguments are an object, so the schema becomes that of the parameter `x`.
fn skill_taking(mut schema: Value) -> Result<Skill, SkillError> {
    move_references(&mut schema);
    let parameters = json!({ "type": "object", "properties": { "x": schema }, "required": ["x"] });
    let idle = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
    Ok(Skill::from_schema(Spec::new("test", "", parameters), idle)?.strict())
}

fn move_references(schema: &mut Value) {
    if let Some(Value::String(reference)) = schema.get_mut("$ref")
        && (reference == "#" || reference.starts_with("#/"))
    {
        reference.insert_str(1, "/properties/x");
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(move_references),
        Value::Object(keywords) => {
            let inner =
                keywords.iter_mut().filter(|(key, _)| !["const", "enum"].contains(&key.as_str()));
            inner.for_each(|(_, inner)| move_references(inner));
        }
        _ => {}
    }
}
