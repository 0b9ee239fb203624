//! A server's elicitation, as the details of a call that waits for an answer from outside.

use std::{collections::BTreeMap, convert::Infallible};

use cantus_core::{Answer, Output, Skill, Spec};
use rmcp::model::{
    ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequests,
    InputResponses,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Journals store this, so a field keeps its name.
#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    #[serde(flatten)]
    form: Form,
    /// What was wrong with the last answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    continuation: Continuation,
}

#[derive(Serialize, Deserialize)]
struct Form {
    message: String,
    schema: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Continuation {
    /// The call is still open, under this id, in the process that made it.
    WaitingCall(String),
    /// The call is made again with the answers, from any process.
    Retry {
        state: Option<String>,
        key: String,
        later: BTreeMap<String, Form>,
        responses: InputResponses,
    },
}

pub(super) enum Resumption {
    Ask(Question),
    Retry { state: Option<String>, responses: InputResponses },
    Reply { call: String, response: ElicitResult },
}

impl Form {
    fn of(request: &ElicitRequestParams) -> Self {
        let mut request = json!(request);
        let message = request["message"].as_str().unwrap_or_default().to_owned();
        Self { message, schema: request["requestedSchema"].take() }
    }

    /// `null` declines. Anything else is coerced and checked as arguments are, and gets the defaults.
    fn response(&self, answer: &Value) -> Result<ElicitResult, String> {
        if answer.is_null() {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        let spec = Spec::new("answer", "", self.schema.clone());
        let idle = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
        let form = Skill::from_schema(spec, idle).map_err(|error| error.to_string())?;
        let text = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
        let mut content = form.check(&text).map_err(|error| error.to_string())?.arguments();
        content.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
    }
}

impl Question {
    pub(super) fn of_waiting_call(id: String, request: &ElicitRequestParams) -> Self {
        Self { form: Form::of(request), error: None, continuation: Continuation::WaitingCall(id) }
    }

    /// `None` if the server asks for anything but forms.
    pub(super) fn first_of(requests: InputRequests, state: Option<String>) -> Option<Self> {
        let forms = requests.into_iter().map(|(key, request)| {
            let InputRequest::Elicitation(request) = request else { return None };
            Some((key, Form::of(&request.params))).filter(|(_, form)| form.schema.is_object())
        });
        let mut later: BTreeMap<_, _> = forms.collect::<Option<_>>()?;
        let (key, form) = later.pop_first()?;
        let continuation = Continuation::Retry { state, key, later, responses: BTreeMap::new() };
        Some(Self { form, error: None, continuation })
    }

    pub(super) fn resume(answer: &Answer) -> Result<Resumption, String> {
        let asked = Self::deserialize(&answer.question).map_err(|error| error.to_string())?;
        let response = match asked.form.response(&answer.value) {
            Ok(response) => response,
            Err(error) => return Ok(Resumption::Ask(Self { error: Some(error), ..asked })),
        };
        Ok(match asked.continuation {
            Continuation::WaitingCall(call) => Resumption::Reply { call, response },
            Continuation::Retry { state, key, mut later, mut responses } => {
                responses.insert(key, json!(response));
                let Some((key, form)) = later.pop_first() else {
                    return Ok(Resumption::Retry { state, responses });
                };
                let continuation = Continuation::Retry { state, key, later, responses };
                Resumption::Ask(Self { form, error: None, continuation })
            }
        })
    }

    pub(super) fn into_output(self) -> Output {
        Output::question(json!(self))
    }
}
