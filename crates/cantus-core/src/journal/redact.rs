//! Finds every text in an event that came from a user, a model or a skill. Ids, names, the
//! scope and schemas are left alone, since a resume needs them whole.

use std::{
    io, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::Value;

use super::Redact;
use crate::{
    Coercion, Part, Passage,
    attachment::{Attachment, FileSource},
    builtin,
    event::{Decision, EventKind, Outcome, Source},
    json::json_text,
    machine::{drop_opaque, prompts},
    model::{Citation, Finish},
};

/// What the redaction of a journal's earlier events has found.
#[derive(Default)]
pub(super) struct Findings {
    has_kept_secret: bool,
}

pub(super) fn event(
    kind: &mut EventKind,
    redact: &Redact,
    findings: &mut Findings,
) -> io::Result<()> {
    let unredacted = kept(kind).cloned();
    catch_unwind(AssertUnwindSafe(|| Redactor(redact).event(kind)))
        .map_err(|_| io::Error::other("the redaction hook panicked"))?;
    findings.has_kept_secret |= unredacted.as_ref() != kept(kind);
    // A page or a line can hold a piece of a secret, which the hook would not know.
    if let EventKind::CallEnded { result, .. } = kind
        && findings.has_kept_secret
        && result.name == builtin::READ_RESULT
    {
        result.parts = vec![Part::Text(prompts::PAGE_NOT_STORED.into())];
    }
    Ok(())
}

fn kept(kind: &EventKind) -> Option<&Arc<str>> {
    let EventKind::CallEnded { kept, .. } = kind else { return None };
    kept.as_ref()
}

struct Redactor<'a>(&'a Redact);

impl Redactor<'_> {
    fn event(&self, kind: &mut EventKind) {
        match kind {
            EventKind::Started(setup) | EventKind::HandedOff(setup) => {
                let setup = Arc::make_mut(setup);
                setup.system = self.0(&setup.system).into();
                self.texts(&mut setup.choices.instructions);
                for message in
                    Arc::make_mut(&mut setup.history).iter_mut().chain([&mut setup.input])
                {
                    self.parts(&mut message.parts);
                }
            }
            EventKind::Steered { message, .. } => self.parts(&mut message.parts),
            EventKind::TurnPlanned { settings } => self.texts(&mut settings.note),
            EventKind::CutShort { text } => self.text_or_json(text),
            EventKind::CallDeferred { arguments, details, .. } => {
                self.json(arguments);
                self.json(details);
            }
            EventKind::CallAnswered { parts, .. } => self.parts(parts),
            EventKind::Recalled { memories } => {
                self.texts(memories.iter_mut().map(|memory| &mut memory.text));
            }
            EventKind::Retrieved { passages } | EventKind::Cited { passages, .. } => {
                for Passage { document, headings, text, .. } in passages {
                    self.texts([document, text].into_iter().chain(headings));
                }
            }
            EventKind::Compacted { summary, .. } => self.texts(summary),
            EventKind::Overflowed { message } => self.texts([message]),
            EventKind::Replied(reply) => {
                self.parts(&mut reply.parts);
                for Citation { url, title, quote } in &mut reply.citations {
                    self.texts([url, title, quote]);
                }
                if let Finish::Refused(reason) | Finish::Other(reason) = &mut reply.finish {
                    self.texts([reason]);
                }
            }
            EventKind::CallChecked { rewritten, coercions, arguments, sources, .. } => {
                for Source { path, value, .. } in sources {
                    self.texts([path]);
                    self.json(value);
                }
                rewritten.iter_mut().for_each(|call| self.text_or_json(&mut call.arguments));
                self.coercions(coercions);
                arguments.iter_mut().for_each(|arguments| self.json(arguments));
            }
            EventKind::Decided { decision, .. }
            | EventKind::InputChecked { decision, is_steering: _ }
            | EventKind::AnswerGuarded { decision } => match decision {
                Decision::Allow => {}
                Decision::Change(arguments) => self.json(arguments),
                Decision::Deny(reason) | Decision::Stop(reason) => self.texts([reason]),
            },
            EventKind::CallEnded { result, stop, kept, .. } => {
                if let Some(kept) = kept {
                    let mut whole = kept.to_string();
                    self.text_or_json(&mut whole);
                    *kept = whole.into();
                }
                self.parts(&mut result.parts);
                self.texts(stop);
            }
            EventKind::AnswerChecked { coercions, error } => {
                self.coercions(coercions);
                self.texts(error);
            }
            EventKind::Stopping { outcome } | EventKind::Ended { outcome } => {
                use Outcome::{Failed, InvalidOutput, Refused, Stopped};
                if let Stopped(text) | Refused(text) | InvalidOutput(text) | Failed(text) = outcome
                {
                    self.texts([text]);
                }
            }
            EventKind::Resumed { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::Remembered {} => {}
        }
    }

    fn coercions(&self, coercions: &mut [Coercion]) {
        for Coercion { path, from, to, .. } in coercions {
            self.texts([path, from, to]);
        }
    }

    fn parts(&self, parts: &mut Vec<Part>) {
        // Signed reasoning can hide a secret, and is refused once the history before it has changed.
        let had_parts = !parts.is_empty();
        drop_opaque(parts);
        if had_parts && parts.is_empty() {
            parts.push(Part::Text(String::new()));
        }
        for part in parts {
            match part {
                Part::Text(text) => self.text_or_json(text),
                Part::Recalled(block) => self.recalled(block),
                Part::Json(value) => self.json(value),
                Part::Call(call) => self.text_or_json(&mut call.arguments),
                Part::Result(result) => self.parts(&mut result.parts),
                Part::Attachment(file) => self.file(file),
                Part::Opaque(_) | Part::Image(_) => {}
            }
        }
    }

    /// Each note is a line of JSON, whose escapes would hide a secret from the hook.
    fn recalled(&self, block: &mut String) {
        let lines = block.split('\n').map(|line| {
            if line.contains('\\')
                && let Ok(note) = serde_json::from_str::<String>(line)
                && let redacted = self.0(&note)
                && redacted != note
            {
                return prompts::quoted(&redacted);
            }
            line.to_owned()
        });
        *block = self.0(&Vec::from_iter(lines).join("\n"));
    }

    fn file(&self, file: &mut Attachment) {
        self.texts(&mut file.name);
        if let Some(text) = file.text() {
            file.source = Attachment::new("", self.0(&text)).source;
        } else if let FileSource::Url(url) = &mut file.source {
            self.texts([url]);
        }
    }

    /// JSON can spell a secret in escapes, which the hook would not know it by.
    fn text_or_json(&self, text: &mut String) {
        if text.contains('\\')
            && let Ok(plain) = serde_json::from_str::<Value>(text)
        {
            let mut redacted = plain.clone();
            self.json(&mut redacted);
            if redacted != plain {
                *text = json_text(&redacted);
            }
        }
        self.texts([text]);
    }

    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.texts([text]),
            Value::Number(number) => {
                let digits = number.to_string();
                let redacted = self.0(&digits);
                if redacted != digits {
                    *value = redacted.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(map) => {
                for (key, mut value) in mem::take(map) {
                    self.json(&mut value);
                    map.insert(self.0(&key), value);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn texts<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) {
        texts.into_iter().for_each(|text| *text = self.0(text));
    }
}
