use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    CallResult, Message, Part, Role, Spec,
    event::{FormatVersion, Setup},
    json::json_text,
    knowledge::{self, block},
    machine::{drop_opaque, fingerprint, has_opaque, prompts},
};

/// The history that one run hands to the next. It serialises, with a format version, so it can
/// live in your own database. Cloning copies no messages.
///
/// ```
/// # use cantus_core::{Agent, testing::ScriptedModel};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let agent = Agent::new(ScriptedModel::new().say("你好，小美。").say("小美。"));
/// let first = agent.run("我叫小美").await?;
/// let second = agent.run("我叫什麼？").conversation(first.conversation()).await?;
/// assert_eq!(second.conversation().messages().len(), 4);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    version: FormatVersion,
    messages: Arc<Vec<Message>>,
    /// Where there are too many skills to show, the ones chosen in the first run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skills: Option<Vec<String>>,
    /// The system prompt and skills that the messages' opaque parts were made under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signed_under: Option<String>,
    /// The handoffs that led to the agent which has the conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    route: Vec<String>,
    /// The skills whose untrusted text has reached it. That outlasts the messages that held the text.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    untrusted: BTreeSet<String>,
}

impl Conversation {
    /// A conversation with no messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// `messages`, as they were made under `setup`.
    pub(crate) fn of_setup(
        setup: &Setup,
        messages: Arc<Vec<Message>>,
        untrusted: BTreeSet<String>,
    ) -> Self {
        let names = || setup.skills.iter().map(|spec| spec.name.clone()).collect();
        let route = setup.handoffs.route.clone();
        Self {
            version: FormatVersion::of_messages(&messages)
                .max(FormatVersion::second_if(!route.is_empty() || !untrusted.is_empty())),
            route,
            untrusted,
            skills: setup.has_more_skills.then(names),
            signed_under: has_opaque(&messages).then(|| signature(&setup.system, &setup.skills)),
            messages,
        }
    }

    pub(crate) fn version(&self) -> FormatVersion {
        self.version
    }

    pub(crate) fn route(&self) -> &[String] {
        &self.route
    }

    pub(crate) fn untrusted(&self) -> &BTreeSet<String> {
        &self.untrusted
    }

    /// Marks the results that were stored before their skills were declared untrusted.
    pub(crate) fn distrusting(mut self, is_untrusted: impl Fn(&str) -> bool) -> Self {
        let is_unmarked =
            |it: &CallResult| !it.untrusted && it.is_from_skill() && is_untrusted(&it.name);
        if self.messages.iter().flat_map(Message::results).any(is_unmarked) {
            for part in Arc::make_mut(&mut self.messages).iter_mut().flat_map(|it| &mut it.parts) {
                if let Part::Result(result) = part
                    && is_unmarked(result)
                {
                    result.untrusted = true;
                    self.untrusted.insert(result.name.clone());
                }
            }
        }
        self
    }

    pub(crate) fn chosen_skills(&self) -> Option<&[String]> {
        self.skills.as_deref()
    }

    /// The messages as a provider accepts them under this system prompt and these skills.
    pub(crate) fn into_history(self, system: &str, skills: &[Arc<Spec>]) -> Arc<Vec<Message>> {
        let mut messages = self.messages;
        if has_opaque(&messages) && self.signed_under != Some(signature(system, skills)) {
            Arc::make_mut(&mut messages)
                .iter_mut()
                .for_each(|message| drop_opaque(&mut message.parts));
        }
        if is_paired(&messages) { messages } else { Arc::new(paired(&messages)) }
    }
}

/// A conversation of messages from elsewhere. A call that has no result gets one that says so,
/// a result that has no call becomes a user's text, and a greeting of the model's gets a user's
/// turn before it, as providers demand.
impl FromIterator<Message> for Conversation {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        let messages = Vec::from_iter(messages);
        let results = messages.iter().flat_map(Message::results);
        let mut untrusted =
            BTreeSet::from_iter(results.filter(|it| it.untrusted).map(|it| it.name.clone()));
        if block::shown_in(&messages).any(|passage| passage.untrusted) {
            untrusted.insert(knowledge::SEARCH.to_owned());
        }
        let mut messages = paired(&messages);
        if messages.first().is_some_and(|first| first.role != Role::User) {
            messages.insert(0, prompts::opening());
        }
        let version = FormatVersion::of_messages(&messages)
            .max(FormatVersion::second_if(!untrusted.is_empty()));
        Self { version, messages: Arc::new(messages), untrusted, ..Self::default() }
    }
}

fn signature(system: &str, skills: &[Arc<Spec>]) -> String {
    let skills = Vec::from_iter(skills.iter().map(|spec| spec.to_json()));
    let prompt = json_text(&serde_json::json!([system, skills]));
    format!("{:016x}", fingerprint(prompt.bytes()))
}

fn is_paired(messages: &[Message]) -> bool {
    (0..=messages.len()).all(|at| {
        let calls = messages[..at].last().into_iter().flat_map(Message::calls);
        let results = messages.get(at).into_iter().flat_map(Message::results);
        calls.map(|call| &call.id).eq(results.map(|result| &result.id))
    })
}

/// Puts each call's result directly after its turn, in call order.
fn paired(messages: &[Message]) -> Vec<Message> {
    let mut repaired = Vec::new();
    for turn in messages.chunk_by(|_, next| next.role == Role::Skill) {
        let mut results: Vec<_> = turn.iter().flat_map(Message::results).collect();
        let answers: Vec<_> = (turn[0].calls())
            .map(|call| match results.iter().position(|result| result.id == call.id) {
                Some(at) => Part::Result(results.remove(at).clone()),
                None => Part::Result(prompts::interrupted(call)),
            })
            .collect();
        repaired.extend((turn[0].role != Role::Skill).then(|| turn[0].clone()));
        repaired.extend((!answers.is_empty()).then(|| Message::new(Role::Skill, answers)));
        repaired.extend(results.into_iter().map(prompts::stray_result));
    }
    repaired
}
