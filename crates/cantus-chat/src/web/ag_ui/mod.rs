//! The AG-UI protocol.

mod encoder;
mod messages;

use cantus_core::{Part, Skill, Spec};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use self::encoder::AgUiStream;
use super::{
    history,
    input::{self, IfKnown, Question, Response},
    response::{Answer, Refusal},
    runs::Visit,
};

const MAX_TOOLS: usize = 128;

pub(super) struct Request {
    pub(super) thread: String,
    run: String,
    /// The user's last message.
    question: Option<Question>,
    /// Whether any message follows that one.
    is_answered: bool,
    responses: Vec<Response>,
    resumes: bool,
    tools: Vec<Skill>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunAgentInput<'a> {
    thread_id: String,
    #[serde(default)]
    run_id: String,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    tools: Option<Vec<Tool>>,
    resume: Option<Vec<ResumeEntry>>,
    #[serde(default)]
    forwarded_props: Value,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResumeEntry {
    interrupt_id: String,
    status: String,
    #[serde(default)]
    payload: Value,
}

impl Request {
    /// Nothing before the user's last message is read, since the server has the history.
    pub(super) fn parse(body: &[u8]) -> Answer<Self> {
        let input: RunAgentInput<'_> = serde_json::from_slice(body)?;
        let resume = input.resume.unwrap_or_default();
        let mut responses = Vec::from_iter(resume.iter().map(ResumeEntry::response));
        let (mut question, mut is_answered) = (None, false);
        for message in input.messages.iter().rev() {
            let message: Value = serde_json::from_str(message.get())?;
            if message["role"] == "user" {
                question =
                    Some(user_question(&message, input.forwarded_props["regenerate"] == true)?);
                break;
            }
            is_answered = true;
            responses.extend(tool_response(&message));
        }
        let tools = input.tools.unwrap_or_default();
        if tools.len() > MAX_TOOLS {
            return Err(Refusal::bad_request(format!("a client may offer {MAX_TOOLS} tools")));
        }
        let tools = tools.into_iter().map(Tool::into_skill).collect::<Answer<_>>()?;
        let (thread, run, resumes) = (input.thread_id, input.run_id, !resume.is_empty());
        Ok(Self { thread, run, question, is_answered, responses, resumes, tools })
    }

    /// A request that brings nothing new attaches to the newest run.
    pub(super) async fn answer(self, mut visit: Visit) -> Answer {
        visit.tools = self.tools;
        let is_known =
            visit.run_for(self.question.as_ref().and_then(|it| it.id.as_deref())).await?.is_some();
        let is_behind = is_known && (self.is_answered || self.resumes);
        let asked = self.question.filter(|it| !is_behind || it.if_known == IfKnown::Regenerates);
        let mut encoder = AgUiStream::new(self.thread, self.run);
        let started = if let Some(question) = asked {
            visit.ask(question).await?.ok()
        } else if self.resumes {
            // A client must hold a call before it gets the result.
            if !self.is_answered {
                encoder.begin_with(&history::load(&visit.chat).await?);
            }
            Some(visit.respond(&self.responses).await?.ok_or_else(input::stale)?)
        } else if !self.responses.is_empty() && !visit.chat.is_busy().await? {
            visit.respond(&self.responses).await?
        } else {
            None
        };
        let reader = match started {
            Some(reader) => reader,
            None => {
                let reader = visit
                    .attach()
                    .await?
                    .ok_or_else(|| Refusal::bad_request("there is no message"))?;
                let mut exchanges = history::load(&visit.chat).await?;
                // The reply is told again from its start.
                exchanges.last_mut().into_iter().for_each(|last| last.steps.clear());
                encoder.begin_with(&exchanges);
                reader
            }
        };
        Ok(reader.stream(visit.chat, encoder))
    }
}

impl Tool {
    fn into_skill(self) -> Answer<Skill> {
        let schema = self.parameters.unwrap_or_else(|| json!({"type": "object"}));
        Skill::external(Spec::new(self.name, self.description, schema))
            .map_err(Refusal::bad_request)
    }
}

impl ResumeEntry {
    fn response(&self) -> Response {
        let (id, payload) = (self.interrupt_id.clone(), &self.payload);
        if self.status != "resolved" {
            let (decision, result) =
                (Response::decision(false, None, None), Err("The user cancelled.".into()));
            return Response { id, decision: Some(decision), result: Some(result) };
        }
        let approved = payload.as_bool().or(payload["approved"].as_bool());
        let decide = |approved| {
            Response::decision(approved, payload["reason"].as_str(), payload.get("editedArgs"))
        };
        Response { id, decision: approved.map(decide), result: Some(Ok(payload.clone())) }
    }
}

fn user_question(message: &Value, regenerates: bool) -> Answer<Question> {
    let parts = match &message["content"] {
        Value::Array(parts) => parts.iter().map(user_part).collect::<Answer<_>>()?,
        text => vec![Part::Text(text.as_str().unwrap_or_default().into())],
    };
    Ok(Question {
        id: message["id"].as_str().map(Into::into),
        message: input::message(parts)?,
        if_known: if regenerates { IfKnown::Regenerates } else { IfKnown::Replaces },
        newest_run: None,
    })
}

fn tool_response(message: &Value) -> Option<Response> {
    let id = message["toolCallId"].as_str().filter(|_| message["role"] == "tool")?.to_owned();
    let result = message["error"]
        .as_str()
        .map_or_else(|| Ok(message["content"].clone()), |why| Err(why.into()));
    Some(Response { id, decision: None, result: Some(result) })
}

fn user_part(part: &Value) -> Answer<Part> {
    let (source, name) = (&part["source"], part["metadata"]["filename"].as_str());
    match (part["text"].as_str(), source["value"].as_str(), source["mimeType"].as_str()) {
        (Some(text), ..) => Ok(Part::Text(text.into())),
        (_, Some(base64), Some(media_type)) if source["type"] == "data" => {
            input::file(media_type, base64, name)
        }
        (_, url, media_type) => input::file_at(url.unwrap_or_default(), media_type, name),
    }
}
