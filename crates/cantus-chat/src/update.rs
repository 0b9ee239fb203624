//! What a chat's user is shown of a run. It leaves out the system prompt, text that a guard has not
//! passed, the work of sub-agents and the words of any error.

use std::collections::{BTreeMap, HashMap, HashSet};

use cantus_core::{
    Call, CallResult, CheckedCall, Decision, Failure, Outcome, Output, Part, Passage, Run,
    event::{Event, EventKind, Origin},
    model::{Citation, Delta, Reply},
};
use serde_json::{Value, json};

/// A call's `id` here is ours. A model's own comes only with the whole reply, and may be used again
/// on another branch, where a stale approval must not fit it.
#[derive(Clone, Debug)]
pub(crate) enum Update {
    Step(u32),
    /// What this step has shown so far is void.
    Retract,
    Text(String),
    Reasoning(String),
    CallBegan {
        id: Box<str>,
        name: Box<str>,
    },
    Arguments {
        id: Box<str>,
        text: Box<str>,
    },
    Call(Box<ShownCall>),
    /// An approver changed the call's arguments.
    Edited(Box<ShownCall>),
    Progress {
        id: Box<str>,
        message: Box<str>,
    },
    Result {
        id: Box<str>,
        result: Box<ShownResult>,
    },
    Passage(Box<Passage>),
    Link(Box<Citation>),
    End(Box<Ending>),
}

#[derive(Clone, Debug)]
pub(crate) struct ShownCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) input: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum ShownResult {
    Output(Value),
    /// By an approver.
    Denied,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Answered,
    Paused(Vec<Waiting>),
    Cancelled,
    Truncated,
    Failed(String),
    /// This process has let go of the run, which goes on when a client attaches again.
    Suspended,
}

#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    pub(crate) id: String,
    pub(crate) call: CheckedCall,
    pub(crate) need: Need,
}

impl Waiting {
    /// What an approver should know, or what a skill asks. A job's details are the application's.
    pub(crate) fn details(&self) -> Value {
        let CheckedCall { details, sources, untrusted, .. } = &self.call;
        let doubts =
            sources.iter().filter(|it| matches!(it.origin, Origin::Untrusted(_) | Origin::Model));
        let doubts = doubts.map(|it| json!({"path": it.path, "origin": it.origin.to_string()}));
        let read = untrusted.iter().filter(|result| result.failure.is_none());
        let read = read.map(|result| json!({"skill": result.name, "text": result.text()}));
        match self.need {
            Need::Approval => {
                json!({"doubts": Vec::from_iter(doubts), "untrusted": Vec::from_iter(read)})
            }
            Need::Result if !details.is_null() => json!({ "question": details }),
            Need::Result | Need::Job => json!({}),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Approval,
    /// From a tool on the user's side, or from the user.
    Result,
    /// From a job that a skill started. Only the application can give it.
    Job,
}

/// Turns one run's events into updates. Given stored events alone, it tells each reply whole.
#[derive(Default)]
pub(crate) struct Teller {
    run: String,
    step: u32,
    /// Whether a guard must pass an answer.
    is_guarded: bool,
    unguarded_text: String,
    shown: Shown,
    /// The calls that have no result yet, by their path among the run's pending calls.
    open: HashMap<String, ShownCall>,
    /// The names of sub-agents' calls, which are shown only if they wait for the user.
    inner_names: HashMap<String, String>,
    started: HashSet<String>,
    denied: HashSet<String>,
    jobs: HashSet<String>,
}

/// What the current step has shown.
#[derive(Default)]
struct Shown {
    text: bool,
    anything: bool,
    /// Whether the guarded answer has been told, which the run then streams as well.
    answer: bool,
    /// The calls whose arguments are being streamed.
    calls: Vec<usize>,
}

impl Teller {
    pub(crate) fn tell(&mut self, event: &Event, out: &mut Vec<Update>) {
        if event.parent.is_some() {
            return self.tell_of_call(event, out);
        }
        if self.run.is_empty() {
            self.run = event.run.to_string();
        }
        self.is_guarded = event.guards_answer().unwrap_or(self.is_guarded);
        match &event.kind {
            EventKind::Asked { step, .. } if *step == self.step => self.retract(out),
            EventKind::Asked { step, .. } => {
                (self.step, self.shown) = (*step, Shown::default());
                out.push(Update::Step(*step));
            }
            EventKind::Delta(Delta::Progress { .. }) => self.tell_of_call(event, out),
            EventKind::Delta(delta) => self.tell_delta(delta, out),
            EventKind::Replied(reply) => self.tell_reply(reply, out),
            EventKind::CutShort { text, .. } if !self.shown.text => {
                self.tell_text(text.clone(), out)
            }
            EventKind::AnswerGuarded { decision, .. } => self.tell_guarded(decision, out),
            EventKind::Cited { passages, .. } => {
                out.extend(passages.iter().map(|passage| Update::Passage(passage.clone().into())));
            }
            _ => self.tell_of_call(event, out),
        }
    }

    pub(crate) fn tell_all(&mut self, events: &[Event]) -> Vec<Update> {
        let mut updates = Vec::new();
        events.iter().for_each(|event| self.tell(event, &mut updates));
        updates
    }

    /// The run's id, once it has begun.
    pub(crate) fn run(&self) -> &str {
        &self.run
    }

    /// The calls that `run`, whose events have been told, waits on.
    pub(crate) fn waiting(&self, run: &Run) -> Vec<Waiting> {
        let waiting = run.pending().into_iter().filter_map(|call| {
            let need = match call.needs_result {
                false => Need::Approval,
                true if self.jobs.contains(&call.id) => Need::Job,
                true => Need::Result,
            };
            Some(Waiting { id: self.open.get(&call.id)?.id.clone(), call, need })
        });
        waiting.collect()
    }

    pub(crate) fn ending_of(&self, run: &Run) -> Ending {
        match run.outcome() {
            Outcome::Paused => Ending::Paused(self.waiting(run)),
            outcome => Ending::of(outcome),
        }
    }

    /// Unless the run will go on, no call is left looking as if it were running.
    pub(crate) fn end(&mut self, ending: Ending, out: &mut Vec<Update>) {
        if !matches!(ending, Ending::Paused(_) | Ending::Suspended) {
            let unwritten = self.shown.calls.iter().map(|index| (self.call_id(*index), false));
            let open =
                self.open.iter().map(|(path, call)| (call.id.clone(), self.started.contains(path)));
            for (id, has_started) in BTreeMap::from_iter(unwritten.chain(open)) {
                let failure = if has_started { Failure::Interrupted } else { Failure::NotRun };
                out.push(Update::Result {
                    id: id.into(),
                    result: ShownResult::Failed(failure).into(),
                });
            }
        }
        out.push(Update::End(ending.into()));
    }

    fn call_id(&self, index: usize) -> String {
        format!("{}-{}-{index}", self.run, self.step)
    }

    fn retract(&mut self, out: &mut Vec<Update>) {
        if std::mem::take(&mut self.shown).anything {
            out.push(Update::Retract);
        }
    }

    fn tell_text(&mut self, text: String, out: &mut Vec<Update>) {
        if !text.is_empty() && !self.shown.answer {
            (self.shown.text, self.shown.anything) = (true, true);
            out.push(Update::Text(text));
        }
    }

    fn tell_delta(&mut self, delta: &Delta, out: &mut Vec<Update>) {
        match delta {
            Delta::Text(text) => self.tell_text(text.clone(), out),
            Delta::Reasoning(text) if !text.is_empty() => {
                self.shown.anything = true;
                out.push(Update::Reasoning(text.clone()));
            }
            Delta::Arguments { index, name, offset, text, .. } => {
                if *offset == 0 && !text.is_empty() && self.shown.calls.contains(index) {
                    self.retract(out);
                }
                let id: Box<str> = self.call_id(*index).into();
                if !text.is_empty() && !self.shown.calls.contains(index) {
                    self.shown.calls.push(*index);
                    self.shown.anything = true;
                    out.push(Update::CallBegan { id: id.clone(), name: name.as_str().into() });
                }
                out.extend(
                    (!text.is_empty())
                        .then(|| Update::Arguments { id, text: text.as_str().into() }),
                );
            }
            _ => {}
        }
    }

    fn tell_reply(&mut self, reply: &Reply, out: &mut Vec<Update>) {
        // A request that was sent again may have given fewer calls.
        if self.shown.calls.iter().any(|index| *index >= reply.calls().count()) {
            self.retract(out);
        }
        self.shown.calls.clear();
        let text = Part::text_of(&reply.parts);
        if self.is_guarded && reply.calls().next().is_none() {
            self.unguarded_text += &text;
        } else if !self.is_guarded && !self.shown.text {
            self.tell_text(text, out);
        }
        out.extend(reply.citations.iter().map(|citation| Update::Link(citation.clone().into())));
        for (index, Call { id, name, arguments, .. }) in reply.calls().enumerate() {
            let input = match arguments.trim() {
                "" => Value::Object(Default::default()),
                text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            };
            let call = ShownCall { id: self.call_id(index), name: name.clone(), input };
            self.open.insert(id.clone(), call.clone());
            out.push(Update::Call(call.into()));
        }
    }

    /// An agent may stream its answer unchecked, and a guard then takes it back.
    fn tell_guarded(&mut self, decision: &Decision, out: &mut Vec<Update>) {
        let written = std::mem::take(&mut self.unguarded_text);
        let answer = match decision {
            Decision::Allow if self.shown.text => return,
            Decision::Allow => written,
            Decision::Change(Value::String(text)) => text.clone(),
            Decision::Change(other) => other.to_string(),
            _ => String::new(),
        };
        self.retract(out);
        self.tell_text(answer, out);
        self.shown.answer = true;
    }

    /// Tells what happens to a call, of the run or of a sub-agent.
    fn tell_of_call(&mut self, event: &Event, out: &mut Vec<Update>) {
        let outer = event.run.get(self.run.len() + 1..);
        let path = |id: &str| outer.map_or_else(|| id.to_owned(), |outer| format!("{outer}/{id}"));
        match &event.kind {
            EventKind::Replied(reply) => {
                self.inner_names
                    .extend(reply.calls().map(|call| (path(&call.id), call.name.clone())));
            }
            EventKind::CallChecked { id, arguments, needs_approval: true, .. } => {
                self.show_inner(path(id), arguments.as_ref().unwrap_or(&Value::Null), out);
            }
            EventKind::CallDeferred { id, arguments, details, is_question, .. } => {
                if !is_question && !details.is_null() {
                    self.jobs.insert(path(id));
                } else {
                    self.started.remove(&path(id));
                }
                self.show_inner(path(id), arguments, out);
            }
            EventKind::Decided { id, decision: Decision::Change(input), .. } => {
                if let Some(call) = self.open.get(&path(id)) {
                    out.push(Update::Edited(
                        ShownCall { input: input.clone(), ..call.clone() }.into(),
                    ));
                }
            }
            EventKind::CallStarted { id, .. } => {
                self.started.insert(path(id));
            }
            EventKind::Decided { id, decision: Decision::Deny(_), .. } => {
                self.denied.insert(path(id));
            }
            EventKind::Delta(Delta::Progress { id, message, .. }) => {
                // A sub-agent's progress counts as that of the call which runs it.
                let path = path(id);
                if let Some(call) = path.split('/').next().and_then(|own| self.open.get(own)) {
                    out.push(Update::Progress {
                        id: call.id.as_str().into(),
                        message: message.as_str().into(),
                    });
                }
            }
            EventKind::CallEnded { result, .. } => {
                let path = path(&result.id);
                self.inner_names.remove(&path);
                self.jobs.remove(&path);
                self.started.remove(&path);
                let result = ShownResult::of(result, self.denied.remove(&path)).into();
                out.extend(
                    self.open
                        .remove(&path)
                        .map(|call| Update::Result { id: call.id.into(), result }),
                );
            }
            _ => {}
        }
    }

    fn show_inner(&mut self, path: String, input: &Value, out: &mut Vec<Update>) {
        if let Some(name) = self.inner_names.remove(&path) {
            let call = ShownCall { id: format!("{}-{path}", self.run), name, input: input.clone() };
            self.open.insert(path, call.clone());
            out.push(Update::Call(call.into()));
        }
    }
}

impl ShownResult {
    fn of(result: &CallResult, was_denied: bool) -> Self {
        match result.failure {
            None => Self::Output(Output::from(result.parts.clone()).into_value()),
            Some(_) if was_denied => Self::Denied,
            Some(failure) => Self::Failed(failure),
        }
    }
}

pub(crate) fn describe(failure: Failure) -> String {
    match failure {
        Failure::NotRun => "The call did not run.".into(),
        Failure::Denied => "The call was not allowed.".into(),
        Failure::Interrupted => "The call was interrupted, and may have had its effect.".into(),
        Failure::Timeout => "The call timed out.".into(),
        Failure::Arguments => "The call's arguments were refused.".into(),
        _ => "The call failed.".into(),
    }
}

impl Ending {
    /// A run that paused or broke off counts as cancelled, as it does once a later one has begun.
    pub(crate) fn of(outcome: &Outcome) -> Self {
        Self::Failed(match outcome {
            Outcome::Answered => return Self::Answered,
            Outcome::Cancelled | Outcome::Paused | Outcome::Unfinished => return Self::Cancelled,
            Outcome::Truncated => return Self::Truncated,
            Outcome::Refused(reason) => format!("The message was refused: {reason}"),
            Outcome::Stopped(_) => "The run was stopped.".into(),
            Outcome::Empty => "The model sent nothing.".into(),
            Outcome::OutOfIterations
            | Outcome::OutOfTokens
            | Outcome::OutOfBudget
            | Outcome::OutOfTime
            | Outcome::Repeating => format!("The run ended with no answer: {outcome}."),
            _ => "The run failed.".into(),
        })
    }
}
