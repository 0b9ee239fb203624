//! The skills that the loop itself offers a model.

use std::{convert::Infallible, future::ready, sync::LazyLock};

use serde_json::{Value, json};

use crate::{Skill, Spec, event::Setup, selection};

pub(crate) const READ_RESULT: &str = "read_result";

/// Whether `name` is one of the skills that serve the others, in a run that has them.
pub(crate) fn is_in_use(setup: &Setup, name: &str) -> bool {
    match name {
        selection::SEARCH | selection::CALL => setup.has_more_skills,
        READ_RESULT => setup.keep_bytes > 0,
        _ => false,
    }
}

/// It only checks its arguments. The machine holds the texts, and gives the result.
pub(crate) fn read_result() -> Skill {
    static SKILL: LazyLock<Skill> = LazyLock::new(|| {
        let properties = json!({
            "id": {"type": "string", "description": "The id that the result gave."},
            "offset": {"type": "integer", "minimum": 0, "default": 0, "description": "The byte to start from."},
            "search": {"type": "string", "description": "Show only the lines that hold this text."},
        });
        let description = "Read more of a result that was cut, or search it.";
        constant(READ_RESULT, description, properties, &["id"], String::new())
    });
    SKILL.clone()
}

/// The skill that hands the conversation to the agent `to`. The machine acts on its result.
pub(crate) fn transfer(to: &str, description: &str) -> Skill {
    let name = format!("transfer_to_{}", to.replace(char::is_whitespace, "_"));
    let properties = json!({"reason": {"type": "string", "description": "Why, in a few words."}});
    let result = format!("The conversation is now with {to}.");
    constant(&name, description, properties, &[], result).sequential()
}

fn constant(
    name: &str,
    description: &str,
    properties: Value,
    required: &[&str],
    result: String,
) -> Skill {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let run = move |_, _| ready(Ok::<_, Infallible>(result.clone()));
    let skill = Skill::from_schema(Spec::new(name, description, schema), run);
    skill.expect("its schema is a constant").idempotent().read_only()
}
