//! What a run leaves behind.

mod conversation;
mod fork;
pub(crate) mod output;

use std::{borrow::Cow, collections::HashMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

pub use self::{conversation::Conversation, fork::Fork, output::OutputError};
use crate::{
    Call, CallResult, Passage,
    event::{CheckedCall, Event, EventKind, FormatVersion, Outcome},
    machine::Tree,
    model::{Citation, Cost, Usage},
};

/// A run that has ended or paused: its events, and what follows from them.
///
/// It serialises, with a format version, so a paused run can wait in your own database and be
/// [resumed](crate::Agent::resume) by another process.
///
/// ```no_run
/// # use cantus_core::{Agent, Decision};
/// # async fn example(agent: Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let mut run = agent.run("Refund order 1217").await?;
/// while let Some(call) = run.pending().pop() {
///     run = agent.resume(run).decide(call.id, Decision::Allow).await?;
/// }
/// println!("{}", run.into_answer()?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Run {
    events: Vec<Event>,
    tree: Box<Tree>,
}

impl Run {
    /// `tree` must be what `events` fold into.
    pub(crate) fn new(events: Vec<Event>, tree: Tree) -> Self {
        Self { events, tree: Box::new(tree) }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        self.tree.root.id()
    }

    /// The model's final text, if it gave one.
    pub fn answer(&self) -> Option<&str> {
        self.tree.root.answer()
    }

    /// The text that had been streamed when the run was cancelled or ran out of time in the middle
    /// of a reply. The [conversation](Self::conversation) holds it too, marked as cut short.
    pub fn cut_short(&self) -> Option<&str> {
        self.tree.root.cut_short()
    }

    /// The answer of a run that was told to [`answer_as`](crate::RunBuilder::answer_as) a `T`.
    ///
    /// # Errors
    /// If the run has no answer, or was not asked for this type.
    pub fn output<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, OutputError> {
        let answer = self.answer().ok_or_else(|| OutputError::NoAnswer(self.outcome().clone()))?;
        let (output, _) = output::parse(answer).map_err(OutputError::OtherType)?;
        Ok(output)
    }

    /// The passages that the answer cites, in the order that it first does. Each is one that the
    /// model was shown, from the agent's [knowledge](crate::AgentBuilder::knowledge).
    pub fn citations(&self) -> &[Passage] {
        self.cited().0
    }

    /// The numbers that the answer cites, and that no passage has.
    pub fn made_up_citations(&self) -> &[u32] {
        self.cited().1
    }

    fn cited(&self) -> (&[Passage], &[u32]) {
        let mut own = self.events.iter().rev().filter(|event| *event.run == *self.id());
        let cited = own.find_map(|event| {
            let EventKind::Cited { passages, made_up } = &event.kind else { return None };
            Some((&passages[..], &made_up[..]))
        });
        cited.unwrap_or_default()
    }

    /// Why the run ended.
    pub fn outcome(&self) -> &Outcome {
        self.tree.root.outcome().unwrap_or(&Outcome::Unfinished)
    }

    /// Every event, sub-agents' included, in the order that they happened.
    pub fn stream(&self) -> &[Event] {
        &self.events
    }

    /// The run's own calls as the model wrote them, in order, each with its result if it has one.
    pub fn calls(&self) -> Vec<(&Call, Option<&CallResult>)> {
        let (mut calls, mut open) = (Vec::new(), HashMap::new());
        for event in self.events.iter().filter(|event| *event.run == *self.id()) {
            if let EventKind::Replied(reply) = &event.kind {
                open = reply.calls().map(|call| &call.id).zip(calls.len()..).collect();
                calls.extend(reply.calls().map(|call| (call, None)));
            } else if let EventKind::CallEnded { result, .. } = &event.kind
                && let Some(at) = open.remove(&result.id)
            {
                calls[at].1 = Some(result);
            }
        }
        calls
    }

    /// The tokens spent, sub-agents' included, as far as the models told.
    pub fn usage(&self) -> Usage {
        self.tree.spent(self.id())
    }

    /// What the run's replies and summaries cost, sub-agents' included. `None` if that is not known
    /// of every one.
    pub fn cost(&self) -> Option<Cost> {
        let mut requests = self
            .events
            .iter()
            .map(|event| &event.kind)
            .filter(|kind| {
                matches!(
                    kind,
                    EventKind::Replied(_) | EventKind::Compacted { summary: Some(_), .. }
                )
            })
            .peekable();
        if requests.peek().is_none() {
            return Some(Cost::default());
        }
        self.usage().cost().filter(|_| requests.all(|kind| kind.own_usage().is_some()))
    }

    /// The sources that the provider's own tools, such as its web search, gave for the run's replies.
    pub fn provider_citations(&self) -> Vec<&Citation> {
        let own = self.events.iter().filter(|event| *event.run == *self.id());
        let of_replies = own.filter_map(|event| {
            let EventKind::Replied(reply) = &event.kind else { return None };
            Some(&reply.citations)
        });
        of_replies.flatten().collect()
    }

    /// The calls that wait for a [decision](crate::RunBuilder::decide) or a
    /// [result](crate::RunBuilder::with_result).
    pub fn pending(&self) -> Vec<CheckedCall> {
        self.tree.pending()
    }

    /// The history with this run in it, for the [next run](crate::RunBuilder::conversation).
    pub fn conversation(&self) -> Conversation {
        let root = &self.tree.root;
        Conversation::of_setup(root.setup(), root.messages(), root.untrusted().clone())
    }

    /// A copy of this run as it stood just before the model's turn `step`, counted from 1.
    /// Give it to [`Agent::resume`](crate::Agent::resume).
    pub fn fork(&self, step: u32) -> Fork {
        Fork::new(self.events.clone(), step)
    }

    pub(crate) fn into_parts(self) -> (Vec<Event>, Tree) {
        (self.events, *self.tree)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id())
            .field("outcome", self.outcome())
            .field("answer", &self.answer())
            .finish_non_exhaustive()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Run")]
struct Stored<'a> {
    version: FormatVersion,
    events: Cow<'a, [Event]>,
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { version: self.tree.version, events: Cow::Borrowed(&self.events) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let events = Stored::deserialize(deserializer)?.events.into_owned();
        Self::try_from(events).map_err(serde::de::Error::custom)
    }
}

/// The run that these events make. It fails if one is missing or out of order.
impl TryFrom<Vec<Event>> for Run {
    type Error = Box<dyn std::error::Error + Send + Sync>;

    fn try_from(events: Vec<Event>) -> Result<Self, Self::Error> {
        let tree = Tree::of(&events)?;
        Ok(Self::new(events, tree))
    }
}
