//! The labelled texts ("facts") of each event, which the replay, the page and the diff all show.

use cantus_core::{
    Call, Coercion, Message, Part, Passage, Role, Spec,
    event::{Decision, Event, EventKind, Outcome, Setup, Source, TurnSettings},
    model::{Delta, Finish, Reply},
};
use serde::Serialize;
use serde_json::Value;

use crate::{agent_state::Input, run_state::EventContext, units::count};

/// What a fact is about. It serialises as its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Label {
    User,
    Steering,
    Agent,
    Model,
    System,
    History,
    Skill,
    Output,
    Fork,
    Guard,
    Plan,
    Recalled,
    Passage,
    Cited,
    Compacted,
    Summary,
    Text,
    Finish,
    Arguments,
    Rewritten,
    Coerced,
    Proposed,
    Received,
    Source,
    Mode,
    Approval,
    Progress,
    Deferred,
    Details,
    Decision,
    Given,
    Result,
    Error,
    Cut,
    Kept,
    Replaced,
    Untrusted,
    Stop,
    Outcome,
}

impl Label {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn text(self, text: impl Into<String>) -> Fact {
        Fact { label: self, form: Form::Text, text: text.into(), note: String::new() }
    }

    /// With sorted keys, since any crate in a build can turn on serde_json's `preserve_order`.
    pub(crate) fn json(self, value: &Value) -> Fact {
        let mut value = value.clone();
        value.sort_all_objects();
        Fact { form: Form::Json, ..self.text(value.to_string()) }
    }
}

impl Serialize for Label {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    Text,
    /// JSON that cantus wrote, which may be laid out afresh.
    Json,
    /// Arguments as they were written, which need not be JSON.
    Raw,
    /// A `data:` address.
    Image,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Fact {
    pub(crate) label: Label,
    pub(crate) form: Form,
    pub(crate) text: String,
    /// A caption, which comparisons leave out.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) note: String,
}

impl Fact {
    fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }
}

/// The facts of an event of the top-level run `root` or of a sub-agent. Those of the calls in a
/// reply come from [`arguments`].
pub(crate) fn of(event: &Event, context: &EventContext, root: &str) -> Vec<Fact> {
    let mut facts = Vec::new();
    let pending = |id: &str| match event.run.strip_prefix(root) {
        Some(path) if !context.is_within_a_skill => {
            format!("call {}", &format!("{path}/{id}")[1..])
        }
        Some(_) | None => String::new(),
    };
    let input = || match context.input {
        Some(Input::Question) => "the question".to_owned(),
        Some(Input::Steering(number)) => format!("message {number}"),
        None => "the user's message".to_owned(),
    };
    match &event.kind {
        EventKind::Started(setup) => return of_setup(setup),
        EventKind::HandedOff(setup) => {
            facts.push(Label::Agent.text(&setup.agent));
            facts.extend(of_setup(setup));
        }
        EventKind::Steered { message, .. } => {
            facts.extend(of_parts_or_nothing(Label::Steering, &message.parts));
            if let Some(text) = facts.iter_mut().find(|fact| fact.note.is_empty()) {
                text.note = input();
            }
        }
        EventKind::InputChecked { decision, .. } => {
            facts.push(decided(Label::Guard, decision).with_note(input()));
        }
        EventKind::AnswerGuarded { decision, .. } => {
            facts.push(decided(Label::Guard, decision).with_note("the answer"));
        }
        EventKind::TurnPlanned { settings, .. } => facts.extend(planned(settings)),
        EventKind::CutShort { text, .. } => facts.push(Label::Text.text(text)),
        EventKind::Delta(Delta::Progress { message, .. }) => {
            facts.push(Label::Progress.text(message))
        }
        EventKind::Replied(reply) => return of_reply(reply),
        EventKind::Resumed { model, .. } => facts.push(Label::Model.text(model)),
        EventKind::Recalled { memories, .. } if memories.is_empty() => {
            facts.push(Label::Recalled.text("").with_note("nothing"));
        }
        EventKind::Recalled { memories, .. } => facts.extend(memories.iter().map(|memory| {
            Label::Recalled
                .text(&memory.text)
                .with_note(format!("{}, score {:.2}", memory.id, memory.score))
        })),
        EventKind::Retrieved { passages, .. } => {
            facts.extend(
                passages.iter().map(|it| Label::Passage.text(&it.text).with_note(place(it))),
            );
            facts.extend(passages.is_empty().then(|| Label::Passage.text("").with_note("nothing")));
            facts.extend(passages.iter().any(|passage| passage.untrusted).then(untrusted));
        }
        EventKind::Cited { passages, made_up, .. } => {
            facts.extend(passages.iter().map(|passage| Label::Cited.text(place(passage))));
            facts.extend(made_up.iter().map(|number| {
                Label::Error
                    .text(format!("the answer cites [{number}], and no source has that number"))
            }));
            facts.extend(facts.is_empty().then(|| Label::Cited.text("").with_note("nothing")));
        }
        EventKind::Compacted { dropped, summary, .. } => {
            let dropped = count(*dropped as u64, "message");
            facts.push(Label::Compacted.text(format!("{dropped} left the history")));
            facts.extend(summary.as_ref().map(|summary| Label::Summary.text(summary)));
        }
        EventKind::Overflowed { message, .. } => facts.push(Label::Error.text(message)),
        EventKind::CallChecked {
            id,
            rewritten,
            coercions,
            arguments,
            needs_approval,
            after_untrusted,
            sources,
            sequential,
            polling,
            ..
        } => {
            facts.extend(rewritten.as_ref().map(|call| {
                Fact { label: Label::Rewritten, ..self::arguments(call) }.with_note(&call.name)
            }));
            facts.extend(coercions.iter().map(coerced));
            // An approver's arguments are checked again, and recorded only if they are coerced.
            let changed = context.calls.first().and_then(|call| call.changed_to.as_deref());
            facts.extend(
                arguments.as_ref().or(changed).map(|arguments| Label::Received.json(arguments)),
            );
            facts.extend(sources.iter().map(|Source { path, value, origin, .. }| {
                Label::Source.text(format!("{path} = {value}, from {origin}"))
            }));
            facts.extend(sequential.then(|| Label::Mode.text("sequential")));
            facts.extend(polling.then(|| Label::Mode.text("polling")));
            let needed = if *after_untrusted { "needed after untrusted text" } else { "needed" };
            facts.extend(
                needs_approval.then(|| Label::Approval.text(needed).with_note(pending(id))),
            );
        }
        EventKind::Decided { decision, .. } => facts.push(decided(Label::Decision, decision)),
        EventKind::CallDeferred { id, details, .. } => {
            facts.push(Label::Deferred.text("waits for its result").with_note(pending(id)));
            facts.extend((!details.is_null()).then(|| Label::Details.json(details)));
        }
        EventKind::CallAnswered { parts, .. } => return of_parts_or_nothing(Label::Given, parts),
        EventKind::CallEnded { result, replaced, stop, cut_from, kept, .. } => {
            let label = if result.failure.is_some() { Label::Error } else { Label::Result };
            facts.extend(of_parts_or_nothing(label, &result.parts));
            let bytes = |length: usize| count(length as u64, "byte");
            facts.extend(cut_from.map(|length| Label::Cut.text(format!("from {}", bytes(length)))));
            facts.extend(
                kept.as_ref().map(|text| Label::Kept.text(&**text).with_note(bytes(text.len()))),
            );
            facts.extend(replaced.then(|| Label::Replaced.text("by a hook or a fork")));
            facts.extend(result.untrusted.then(untrusted));
            facts.extend(stop.as_ref().map(|reason| Label::Stop.text(reason)));
        }
        EventKind::AnswerChecked { coercions, error, .. } => {
            facts.extend(coercions.iter().map(coerced));
            facts.extend(
                error.as_ref().map(|error| Label::Error.text(error).with_note("answer refused")),
            );
        }
        EventKind::Ended { outcome, .. } => facts.push(Label::Outcome.text(outcome.to_string())),
        EventKind::Asked { .. }
        | EventKind::Delta(_)
        | EventKind::CallStarted { .. }
        | EventKind::CallPaused { .. }
        | EventKind::Remembered { .. }
        | EventKind::Stopping { .. } => {}
        _ => {}
    }
    facts
}

/// For arguments that were put up for approval, which the skill may never get.
pub(crate) fn mark_proposed(facts: &mut [Fact]) {
    facts
        .iter_mut()
        .filter(|fact| fact.label == Label::Received)
        .for_each(|fact| fact.label = Label::Proposed);
}

fn place(passage: &Passage) -> String {
    format!("[{}] {passage}", passage.number)
}

fn untrusted() -> Fact {
    Label::Untrusted.text("others can write this text")
}

pub(crate) fn arguments(call: &Call) -> Fact {
    Fact { form: Form::Raw, ..Label::Arguments.text(&call.arguments) }
}

/// Whether the run ended without an answer. A pause or a missing end is not a failure.
pub(crate) fn is_failure(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Answered | Outcome::Paused | Outcome::Unfinished => false,
        Outcome::OutOfIterations
        | Outcome::OutOfTokens
        | Outcome::OutOfBudget
        | Outcome::OutOfTime
        | Outcome::Repeating
        | Outcome::Cancelled
        | Outcome::Stopped(_)
        | Outcome::Truncated
        | Outcome::Refused(_)
        | Outcome::Empty
        | Outcome::InvalidOutput(_)
        | Outcome::Failed(_) => true,
        _ => true,
    }
}

fn of_setup(setup: &Setup) -> Vec<Fact> {
    let mut facts = of_parts(Label::User, &setup.input.parts);
    facts.push(Label::Model.text(&setup.model));
    facts.extend(setup.forked_from.as_ref().map(|run| Label::Fork.text(format!("of run {run}"))));
    facts.extend((!setup.system.is_empty()).then(|| Label::System.text(&*setup.system)));
    facts.extend(setup.history.iter().flat_map(of_earlier_message));
    facts.extend(setup.skills.iter().map(|spec| of_spec(Label::Skill, spec)));
    facts.extend(setup.output.iter().map(|spec| of_spec(Label::Output, spec)));
    facts
}

fn of_spec(label: Label, spec: &Spec) -> Fact {
    label.json(&serde_json::json!(spec)).with_note(&spec.name)
}

fn of_earlier_message(message: &Message) -> Vec<Fact> {
    let speaker = match message.role {
        Role::User => "user",
        Role::Assistant | Role::Skill => "model",
        _ => "model",
    };
    let said =
        of_parts(Label::History, &message.parts).into_iter().map(|fact| fact.with_note(speaker));
    let calls = message.calls().map(|call| {
        Fact { label: Label::History, ..arguments(call) }
            .with_note(format!("call to {}", call.name))
    });
    let results = message.results().flat_map(|result| {
        let note = format!("result of {}", result.name);
        of_parts(Label::History, &result.parts).into_iter().map(move |fact| fact.with_note(&note))
    });
    said.chain(calls).chain(results).collect()
}

fn of_reply(reply: &Reply) -> Vec<Fact> {
    let mut facts = of_parts(Label::Text, &reply.parts);
    facts.extend(reply.citations.iter().map(|source| {
        Label::Cited
            .text(format!("{} {}", source.title, source.url).trim())
            .with_note("by the provider")
    }));
    facts.extend(match &reply.finish {
        Finish::Truncated => Some(Label::Finish.text("cut off by the output limit")),
        Finish::Refused(reason) => Some(Label::Finish.text(format!("refused: {reason}"))),
        Finish::Paused => Some(Label::Finish.text("paused by the server")),
        Finish::Other(reason) => Some(Label::Finish.text(reason)),
        Finish::Complete => None,
        _ => None,
    });
    facts
}

/// At least one fact, so that an empty message or result shows too.
fn of_parts_or_nothing(label: Label, parts: &[Part]) -> Vec<Fact> {
    let facts = of_parts(label, parts);
    if facts.is_empty() { vec![label.text("")] } else { facts }
}

fn of_parts(label: Label, parts: &[Part]) -> Vec<Fact> {
    let mut facts: Vec<Fact> = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) => match facts.last_mut() {
                Some(last) if last.form == Form::Text && last.note.is_empty() => {
                    last.text.push_str(text)
                }
                _ => facts.push(label.text(text)),
            },
            Part::Json(value) => facts.push(label.json(value)),
            Part::Image(image) => {
                let address = format!("data:{};base64,{}", image.media_type, image.base64);
                let bytes = image.base64.trim_end_matches('=').len() as u64 * 3 / 4;
                let note = format!("{}, {}", image.media_type, count(bytes, "byte"));
                facts.push(Fact { form: Form::Image, ..label.text(address) }.with_note(note));
            }
            Part::Attachment(file) => facts.push(label.text(file.to_string()).with_note("a file")),
            // Callers show these themselves, since each has its own label.
            Part::Call(_) | Part::Result(_) => {}
            Part::Opaque(_) | Part::Recalled(_) => {}
            _ => {}
        }
    }
    facts
}

fn coerced(Coercion { path, from, to, .. }: &Coercion) -> Fact {
    let colon = if path.is_empty() { "" } else { ": " };
    Label::Coerced.text(format!("{path}{colon}{from} → {to}"))
}

/// `None` if the hooks changed nothing.
fn planned(settings: &TurnSettings) -> Option<Fact> {
    let skills = settings.skills.as_deref().map(|names| match names {
        [] => "no skills".to_owned(),
        names => format!("skills: {}", names.join(", ")),
    });
    let changes = [
        skills,
        settings.model.as_ref().map(|model| format!("model: {model}")),
        settings.sampling.temperature.map(|temperature| format!("temperature: {temperature}")),
        settings
            .sampling
            .max_tokens
            .map(|tokens| format!("at most {}", count(tokens as u64, "token"))),
        settings.note.as_ref().map(|note| format!("note: {note}")),
    ];
    let text = changes.into_iter().flatten().reduce(|text, change| format!("{text} · {change}"))?;
    Some(Label::Plan.text(text).with_note("next step"))
}

fn decided(label: Label, decision: &Decision) -> Fact {
    label.text(match decision {
        Decision::Allow => "allowed".to_owned(),
        Decision::Change(arguments) => {
            format!("changed to {}", label.json(arguments).text)
        }
        Decision::Deny(reason) => format!("denied: {reason}"),
        Decision::Stop(reason) => format!("stopped: {reason}"),
        other => format!("{other:?}"),
    })
}
