//! Generates calls, constrained by a grammar of the skills.

use std::{convert::Infallible, fmt::Write, sync::Arc};

use cantus_core::{Call, Skill, Spec};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Chat, arguments::ArgumentStream, schema};
use crate::{
    error::Error,
    inference::{DecodeStep, InferenceSession},
};

/// A grammar cannot express every rule, such as `uniqueItems`, so a call may need another attempt.
const ATTEMPTS: usize = 4;

impl Chat {
    /// Extends `tokens` with calls to `skills`, or gives `None` if there is no room for them.
    ///
    /// `layout` is a Lark expression for one call or a JSON list of them. In it `call` stands for a
    /// call to any of the skills, and `call_N` for one to the Nth. `stream` is for a layout of one call.
    pub(super) fn generate_calls(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        skills: &[Arc<Spec>],
        layout: &str,
        mut stream: Option<&mut ArgumentStream<'_>>,
    ) -> Result<Option<Vec<Call>>, Error> {
        let grammar = self.schema_grammar(|enforce| lark(skills, layout, enforce))?;
        let (start, mut last_error) = (tokens.len(), String::new());
        for _ in 0..ATTEMPTS {
            tokens.truncate(start);
            let mut grammar = grammar.clone();
            loop {
                match session.decode_step(tokens, Some(&mut grammar))? {
                    DecodeStep::Generated(count) => {
                        let Some(stream) = &mut stream else { continue };
                        for &token in &tokens[tokens.len() - count..] {
                            stream.push(self.vocabulary.bytes(token));
                        }
                    }
                    DecodeStep::Finished => break,
                    DecodeStep::OutOfTokens => return Ok(None),
                }
            }
            match parse(&self.vocabulary.decode(&tokens[start..]), skills) {
                Ok(calls) => return Ok(Some(calls)),
                Err(error) => last_error = error,
            }
            if let Some(stream) = &mut stream {
                stream.restart();
            }
            session.raise_temperature();
        }
        Err(Error::BadCall(last_error))
    }
}

/// The text of a call up to its arguments.
pub(super) fn head(skill: &Spec) -> String {
    format!(r#"{{"name": {}, "arguments": "#, Value::from(&*skill.name))
}

fn lark(skills: &[Arc<Spec>], layout: &str, enforce: schema::Enforce) -> String {
    let names: Vec<_> = (0..skills.len()).map(|index| format!("call_{index}")).collect();
    let mut lark = format!("start: {layout}\ncall: {}\n", names.join(" | "));
    for (rule, skill) in names.iter().zip(skills) {
        let head = Value::from(head(skill));
        let arguments = schema::lark(&skill.args_schema, enforce);
        let _ = writeln!(lark, "{rule}: {head} {rule}_json \"}}\"\n{rule}_json: {arguments}");
    }
    lark
}

/// The calls in `text`, if all of them pass [`check`].
fn parse(text: &str, skills: &[Arc<Spec>]) -> Result<Vec<Call>, String> {
    #[derive(Deserialize)]
    struct RawCall<'a> {
        name: String,
        #[serde(borrow)]
        arguments: &'a RawValue,
    }

    let written: Result<Vec<RawCall>, _> = match text.starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::from_str(text).map(|call| vec![call]),
    };
    let to_call = |RawCall { name, arguments }| {
        let spec = skills.iter().find(|skill| skill.name == name).ok_or("an unknown skill")?;
        check(spec, arguments.get())?;
        Ok(Call::new("", name, arguments.get()))
    };
    written.map_err(|error| error.to_string())?.into_iter().map(to_call).collect()
}

/// Checks `arguments` against the schema, as the agent will.
pub(super) fn check(spec: &Spec, arguments: &str) -> Result<(), String> {
    let noop = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
    let skill = Skill::from_schema(spec.clone(), noop).map_err(|error| error.to_string())?;
    skill.check(arguments).map(drop).map_err(|error| error.to_string())
}
