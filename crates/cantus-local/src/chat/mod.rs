//! Turns a request into prompts and grammars, and the tokens that come back into a reply.

mod call_reader;
mod calls;
mod format;
mod guided;
mod native;
mod prompt;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod thinking;

use std::sync::Arc;

use cantus_core::{
    Message, Part,
    model::{Deltas, Finish, Reply, Request},
};
use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar, toktrie::TokEnv};

use self::{format::CallFormat, thinking::ThoughtMarkers};
use crate::{
    error::{Error, first_line},
    inference::{InferenceSession, Vocabulary},
    settings::Prompting,
    template::{ChatSettings, Template},
};

pub(crate) struct Chat {
    vocabulary: Arc<Vocabulary>,
    template: Template,
    grammars: ParserFactory,
    /// For a model that was trained to use tools in a conversation.
    format: Option<CallFormat>,
    thought_markers: Option<ThoughtMarkers>,
}

impl Chat {
    pub(crate) fn new(settings: &ChatSettings, vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        // llguidance's vocabulary slices are left off: they would save a fraction of a millisecond
        // for each token, and slow every start.
        let tokens: TokEnv = vocabulary.clone();
        let mut grammars =
            ParserFactory::new(&tokens, Default::default(), &[]).map_err(Error::invalid)?;
        grammars.quiet();
        Ok(Self {
            format: CallFormat::detect(settings.template_for_tools(), &vocabulary),
            thought_markers: ThoughtMarkers::detect(&settings.template, &vocabulary),
            template: Template::new(settings)?,
            vocabulary,
            grammars,
        })
    }

    pub(crate) fn reply(
        &self,
        session: &mut InferenceSession,
        request: &Request,
        deltas: &Deltas,
    ) -> Result<Reply, Error> {
        if session.settings.thinking > 0
            && !self.thought_markers.is_some_and(|it| it.are_in_template)
        {
            return Err(Error::Unsupported(
                "a thinking budget, unless it was trained to think".into(),
            ));
        }
        let mut reply = match (session.settings.prompting, &self.format) {
            (Prompting::Auto | Prompting::Native, Some(format)) => {
                native::reply(self, format, session, request, deltas)?
            }
            (Prompting::Native, None) if !request.skills.is_empty() => {
                let what = "skills under `Prompting::Native`, unless its template has a known \
                            format for calls";
                return Err(Error::Unsupported(what.into()));
            }
            (Prompting::Guided, _) | (_, None) => guided::reply(self, session, request, deltas)?,
        };
        reply.usage = Some(session.usage());
        Ok(reply)
    }

    /// A matcher for a grammar in llguidance's dialect of Lark.
    fn grammar(&self, lark: String) -> Result<Matcher, Error> {
        match self.grammars.create_parser(TopLevelGrammar::from_lark(lark)) {
            Ok(parser) => Ok(Matcher::new(Ok(parser))),
            Err(error) => {
                Err(Error::Request(format!("a schema has no grammar: {}", first_line(error))))
            }
        }
    }

    /// The grammar that `write` makes from some schemas. If one has a keyword that no grammar can
    /// express, such as a pattern with look-ahead, only their shape is enforced, and the argument
    /// check catches the rest.
    fn schema_grammar(&self, write: impl Fn(schema::Enforce) -> String) -> Result<Matcher, Error> {
        self.grammar(write(schema::Enforce::All))
            .or_else(|_| self.grammar(write(schema::Enforce::ShapeOnly)))
    }
}

/// The memories recalled for `message`, as lines to put before its text.
fn recalled(message: &Message) -> String {
    let notes = message.parts.iter().filter_map(|part| match part {
        Part::Recalled(note) => Some(format!("{}\n", note.trim_end())),
        Part::Text(_)
        | Part::Json(_)
        | Part::Image(_)
        | Part::Attachment(_)
        | Part::Call(_)
        | Part::Result(_)
        | Part::Opaque(_) => None,
        _ => None,
    });
    notes.collect()
}

fn build_reply(parts: Vec<Part>, is_complete: bool) -> Reply {
    let mut reply = Reply::new(parts);
    if !is_complete {
        reply.finish = Finish::Truncated;
    }
    reply
}
