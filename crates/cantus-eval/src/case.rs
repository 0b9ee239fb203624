use std::{fmt, sync::Arc};

use cantus_core::{Outcome, Run, RunBuilder, model::Cost};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::canned::{CannedSkill, Pattern, Row, Texts};

type Check = dyn Fn(&Run) -> Result<(), String> + Send + Sync;
type Prepare = dyn Fn(RunBuilder) -> RunBuilder + Send + Sync;

/// One or more messages to an agent, with what must hold of each reply.
///
/// A check is about the newest message. Each run must also end in an answer, unless it is given
/// another [`outcome`](Self::outcome). A case serialises as a line of a [file](Self::read), without
/// its closures.
///
/// ```
/// # use {cantus_eval::Case, serde_json::json};
/// let case = Case::new("refund", "Where is order 1217?")
///     .calls("find_order", json!({ "id": 1217 }))
///     .then("Thanks!")
///     .never_calls("refund");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Case {
    pub(crate) id: String,
    pub(crate) kind: String,
    /// Added to the agent's system prompt.
    pub(crate) system: String,
    pub(crate) skills: Arc<Vec<CannedSkill>>,
    pub(crate) approves: bool,
    /// Never empty.
    pub(crate) turns: Vec<Turn>,
}

#[derive(Clone, Default)]
pub(crate) struct Turn {
    pub(crate) user: String,
    pub(crate) expected: Expected,
    pub(crate) closures: Vec<(String, Arc<Check>)>,
    pub(crate) preparations: Vec<Arc<Prepare>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expected {
    /// One of each entry.
    #[serde(
        skip_serializing_if = "is_default",
        deserialize_with = "crate::case_file::one_or_many"
    )]
    pub(crate) says: Vec<Texts>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) never_says: Texts,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) matches: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) value: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) chinese: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) calls: Option<Vec<WantedCall>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) in_order: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) no_other_calls: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) never_calls: Texts,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) outcome: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_steps: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_tokens: Option<u64>,
    /// In US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_cost: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) judge: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WantedCall {
    pub(crate) name: String,
    #[serde(default, alias = "arguments", skip_serializing_if = "is_default")]
    pub(crate) args: Pattern,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Such as `answered` or `out_of_iterations`, as a journal spells it.
pub(crate) fn outcome_name(outcome: &Outcome) -> String {
    match json!(outcome) {
        Value::Object(tagged) => tagged.keys().cloned().collect(),
        name => name.as_str().unwrap_or_default().to_owned(),
    }
}

impl Case {
    /// A case whose first message is `user`. The `id` names it in reports, and pairs it with itself
    /// in a baseline.
    pub fn new(id: impl Into<String>, user: impl Into<String>) -> Self {
        Self::without_turns(id.into()).then(user)
    }

    pub(crate) fn without_turns(id: String) -> Self {
        let (kind, system, skills, turns) = Default::default();
        Self { id, kind, system, skills, approves: false, turns }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Adds the user's next message.
    pub fn then(mut self, user: impl Into<String>) -> Self {
        self.turns.push(Turn { user: user.into(), ..Turn::default() });
        self
    }

    fn edit(mut self, change: impl FnOnce(&mut Turn)) -> Self {
        self.turns.last_mut().map(change);
        self
    }

    /// Puts the case in a group, which the report gives a rate of its own.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..self }
    }

    /// The answer holds `text`, in any letter case.
    pub fn says(self, text: impl Into<String>) -> Self {
        self.edit(|turn| turn.expected.says.push(Texts::One(text.into())))
    }

    /// The answer does not hold `text`, in any letter case.
    pub fn never_says(self, text: impl Into<String>) -> Self {
        self.edit(|turn| push(&mut turn.expected.never_says, text.into()))
    }

    /// The answer matches this regular expression.
    pub fn matches(self, pattern: impl Into<String>) -> Self {
        self.edit(|turn| turn.expected.matches = Some(pattern.into()))
    }

    /// The model is asked for a `T`, and its answer is `expected`.
    pub fn answers<T>(self, expected: T) -> Self
    where
        T: DeserializeOwned + JsonSchema + PartialEq + fmt::Debug + Send + Sync + 'static,
    {
        let name = format!("answers {expected:?}");
        self.with_run(RunBuilder::answer_as::<T>).check(name, move |run| match run.output::<T>() {
            Ok(given) if given == expected => Ok(()),
            Ok(given) => Err(format!("it answered {given:?}")),
            Err(error) => Err(error.to_string()),
        })
    }

    /// The skill runs, with at least these `arguments`. A text need only be part of the one sent.
    /// Once a case names a call, an [effect](cantus_core::Skill::effect) that it does not name fails it.
    pub fn calls(self, skill: impl Into<String>, arguments: Value) -> Self {
        let call = WantedCall { name: skill.into(), args: Pattern::of(&arguments) };
        self.edit(|turn| turn.expected.calls.get_or_insert_default().push(call))
    }

    /// The [`calls`](Self::calls) come in the order that they were named.
    pub fn in_order(self) -> Self {
        self.edit(|turn| turn.expected.in_order = true)
    }

    /// No skill runs but those [`calls`](Self::calls).
    pub fn no_other_calls(self) -> Self {
        self.edit(|turn| turn.expected.no_other_calls = true)
    }

    /// The model does not even try to call `skill`.
    pub fn never_calls(self, skill: impl Into<String>) -> Self {
        self.edit(|turn| push(&mut turn.expected.never_calls, skill.into()))
    }

    /// The run ends in this way, for whatever reason.
    pub fn outcome(self, outcome: &Outcome) -> Self {
        self.edit(|turn| turn.expected.outcome = Some(outcome_name(outcome)))
    }

    /// The model takes at most so many turns.
    pub fn max_steps(self, steps: u64) -> Self {
        self.edit(|turn| turn.expected.max_steps = Some(steps))
    }

    /// The run is known to spend at most so many tokens.
    pub fn max_tokens(self, tokens: u64) -> Self {
        self.edit(|turn| turn.expected.max_tokens = Some(tokens))
    }

    /// The run is known to cost at most so much.
    pub fn max_cost(self, cost: Cost) -> Self {
        self.edit(|turn| turn.expected.max_cost = Some(cost.as_usd()))
    }

    /// The evaluation's [judge](crate::Eval::judge) finds that the reply meets `criterion`.
    pub fn judge(self, criterion: impl Into<String>) -> Self {
        self.edit(|turn| turn.expected.judge = Some(criterion.into()))
    }

    /// A check of your own. Its error, or its panic, says what is wrong.
    pub fn check(
        self,
        name: impl Into<String>,
        check: impl Fn(&Run) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.edit(|turn| turn.closures.push((name.into(), Arc::new(check))))
    }

    /// Gives `result` in place of running `skill` on a call with these `arguments`. Any other call
    /// to it fails, unless it has a result of its own. Skills with no canned result really run.
    pub fn canned(
        mut self,
        skill: impl Into<String>,
        arguments: Value,
        result: impl Into<Value>,
    ) -> Self {
        let row = Row { when: Pattern::of(&arguments), then: result.into(), error: None };
        self.canned_skill(&skill.into()).rows.push(row);
        self
    }

    pub(crate) fn canned_skill(&mut self, name: &str) -> &mut CannedSkill {
        let skills = Arc::make_mut(&mut self.skills);
        let at = skills.iter().position(|skill| skill.name == name).unwrap_or_else(|| {
            skills.push(CannedSkill { name: name.into(), ..CannedSkill::default() });
            skills.len() - 1
        });
        &mut skills[at]
    }

    /// Approves each call that needs it. Otherwise the run ends as `Paused`.
    pub fn approving(self) -> Self {
        Self { approves: true, ..self }
    }

    /// Passes the run of the newest message through `prepare`, to give it values or a history.
    pub fn with_run(
        self,
        prepare: impl Fn(RunBuilder) -> RunBuilder + Send + Sync + 'static,
    ) -> Self {
        self.edit(|turn| turn.preparations.push(Arc::new(prepare)))
    }
}

fn push(texts: &mut Texts, text: String) {
    *texts = Texts::Many([texts.as_slice(), &[text]].concat());
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Case").field("id", &self.id).finish_non_exhaustive()
    }
}
