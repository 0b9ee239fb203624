//! The Vercel AI SDK's UI message stream.

mod encoder;
mod parts;

use cantus_core::Part;
use http::HeaderValue;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use self::encoder::UiStream;
pub(super) use self::parts::messages;
use super::{
    feed::Reader,
    input::{self, IfKnown, Question, Response},
    response::{self, Answer, Refusal},
    runs::Visit,
};

pub(super) struct Request {
    pub(super) chat: String,
    content: Content,
}

enum Content {
    Question(Question),
    Responses(Vec<Response>),
}

/// Only the last message is read, since the server has the history.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    id: String,
    #[serde(default, borrow)]
    messages: Vec<&'a RawValue>,
    message: Option<&'a RawValue>,
    trigger: Option<String>,
    message_id: Option<String>,
    newest_run: Option<u32>,
}

#[derive(Deserialize)]
struct UiMessage {
    id: Option<String>,
    role: String,
    parts: Vec<Value>,
}

impl Request {
    pub(super) fn parse(body: &[u8]) -> Answer<Self> {
        let body: Body<'_> = serde_json::from_slice(body)?;
        let last = body.message.or(body.messages.last().copied());
        let last = last.ok_or_else(|| Refusal::bad_request("there is no message"))?;
        let UiMessage { id, role, parts } = serde_json::from_str(last.get())?;
        let content = match role.as_str() {
            "user" => {
                let is_edit = body.message_id.is_some() && body.message_id == id;
                let regenerates = is_edit || body.trigger.as_deref() == Some("regenerate-message");
                let if_known = if regenerates { IfKnown::Regenerates } else { IfKnown::Follows };
                let parts = parts.iter().filter_map(user_part).collect::<Answer<_>>()?;
                Content::Question(Question {
                    id,
                    message: input::message(parts)?,
                    if_known,
                    newest_run: body.newest_run,
                })
            }
            "assistant" => Content::Responses(parts.iter().filter_map(call_response).collect()),
            _ => {
                return Err(Refusal::bad_request(
                    "the last message must be the user's, or answer a call",
                ));
            }
        };
        Ok(Self { chat: body.id, content })
    }

    pub(super) async fn answer(self, visit: Visit) -> Answer {
        let reader = match self.content {
            Content::Question(question) => match visit.ask(question).await? {
                Ok(reader) => reader,
                Err(run) if run == visit.chat.store()?.newest(&visit.chat.key, None).await? => {
                    return attach(visit).await;
                }
                Err(_) => {
                    return Err(Refusal::conflict(
                        "the chat already has this message, and later ones",
                    ));
                }
            },
            Content::Responses(responses) => {
                visit.respond(&responses).await?.ok_or_else(input::stale)?
            }
        };
        Ok(stream(reader, visit))
    }
}

pub(super) async fn attach(visit: Visit) -> Answer {
    Ok(visit.attach().await?.map_or_else(response::no_content, |reader| stream(reader, visit)))
}

fn stream(reader: Reader, visit: Visit) -> http::Response<super::ChatBody> {
    let mut response = reader.stream(visit.chat, UiStream::new(visit.service));
    response.headers_mut().insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    response
}

fn user_part(part: &Value) -> Option<Answer<Part>> {
    let text = |name: &str| part[name].as_str();
    match text("type")? {
        "text" => Some(Ok(Part::Text(text("text")?.into()))),
        "file" => Some(input::file_at(
            text("url").unwrap_or_default(),
            text("mediaType"),
            text("filename"),
        )),
        _ => None,
    }
}

/// A part's `input` is never read: an approval binds the arguments that the server showed.
fn call_response(part: &Value) -> Option<Response> {
    let (id, approval) = (part["toolCallId"].as_str()?.to_owned(), &part["approval"]);
    let (decision, result) = match part["state"].as_str()? {
        "approval-responded" if approval["id"] == id => {
            let (approved, reason) = (approval["approved"].as_bool()?, approval["reason"].as_str());
            (Some(Response::decision(approved, reason, approval.get("editedInput"))), None)
        }
        "output-available" => (None, Some(Ok(part["output"].clone()))),
        "output-error" => {
            (None, Some(Err(part["errorText"].as_str().unwrap_or("It failed.").into())))
        }
        _ => return None,
    };
    Some(Response { id, decision, result })
}
