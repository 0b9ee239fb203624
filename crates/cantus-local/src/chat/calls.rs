//! Generates calls, constrained by a grammar of the skills.

use std::{convert::Infallible, fmt::Write, sync::Arc};

use cantus_core::{Call, Skill, Spec, model::Deltas};
use serde_json::Value;

use super::{Chat, call_reader::CallReader, format::CallSyntax, schema};
use crate::{
    error::Error,
    inference::{DecodeStep, InferenceSession},
};

/// A grammar cannot express every rule, such as `uniqueItems`, so a call may need another attempt.
const ATTEMPTS: usize = 4;

/// The calls that may be written.
pub(super) struct CallGrammar<'a> {
    pub(super) skills: &'a [Arc<Spec>],
    pub(super) syntax: CallSyntax,
    /// A Lark expression, in which `call` stands for a call to any of the skills.
    pub(super) layout: &'a str,
}

impl Chat {
    /// Extends `tokens` with calls, or gives `None` if there is no room for them. Their arguments
    /// are streamed as those of the reply's calls from `first_index` on.
    pub(super) fn generate_calls(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        calls: &CallGrammar,
        deltas: &Deltas,
        first_index: usize,
    ) -> Result<Option<Vec<Call>>, Error> {
        let grammar = self.schema_grammar(|enforce| self.lark(calls, enforce))?;
        let reader = CallReader::new(calls.skills, calls.syntax, deltas, first_index);
        let divider = calls.syntax.divider.and_then(|text| self.vocabulary.token(text));
        let (start, mut last_error) = (tokens.len(), String::new());
        for _ in 0..ATTEMPTS {
            tokens.truncate(start);
            let (mut grammar, mut reader) = (grammar.clone(), reader.clone());
            loop {
                match session.decode_step(tokens, Some(&mut grammar))? {
                    DecodeStep::Generated(count) => {
                        let new = &tokens[tokens.len() - count..];
                        for &token in new.iter().filter(|&&token| Some(token) != divider) {
                            reader.push(self.vocabulary.bytes(token));
                        }
                    }
                    DecodeStep::Finished => break,
                    DecodeStep::OutOfTokens => return Ok(None),
                }
            }
            match check_all(&reader.calls, calls.skills) {
                Ok(()) => return Ok(Some(reader.calls)),
                Err(error) => last_error = error,
            }
            session.raise_temperature();
        }
        Err(Error::BadCall(last_error))
    }

    fn lark(&self, calls: &CallGrammar, enforce: schema::Enforce) -> String {
        let CallSyntax { head, divider, tail } = calls.syntax;
        let divider = divider.and_then(|text| self.vocabulary.token(text));
        let divider = divider.map(|token| format!("<[{token}]>")).unwrap_or_default();
        let tail = if tail.is_empty() { String::new() } else { Value::from(tail).to_string() };
        let names: Vec<_> = (0..calls.skills.len()).map(|index| format!("call_{index}")).collect();
        let mut lark = format!("start: {}\ncall: {}\n", calls.layout, names.join(" | "));
        for (rule, skill) in names.iter().zip(calls.skills) {
            let mut arguments = skill.args_schema.as_object().cloned().unwrap_or_default();
            arguments.insert("type".into(), "object".into());
            let (head, arguments) =
                (Value::from(head(&skill.name)), schema::lark(&arguments.into(), enforce));
            let _ = writeln!(
                lark,
                "{rule}: {head} {divider} {rule}_json {tail}\n{rule}_json: {arguments}"
            );
        }
        lark
    }
}

fn check_all(calls: &[Call], skills: &[Arc<Spec>]) -> Result<(), String> {
    if calls.is_empty() {
        return Err("it names no skill".into());
    }
    calls.iter().try_for_each(|call| {
        let spec = skills.iter().find(|skill| skill.name == call.name).ok_or("an unknown skill")?;
        check(spec, &call.arguments)
    })
}

/// Checks `arguments` against the schema, as the agent will.
pub(super) fn check(spec: &Spec, arguments: &str) -> Result<(), String> {
    let noop = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
    let skill = Skill::from_schema(spec.clone(), noop).map_err(|error| error.to_string())?;
    skill.check(arguments).map(drop).map_err(|error| error.to_string())
}
