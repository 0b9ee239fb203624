use std::time::UNIX_EPOCH;

use http::{Method, StatusCode, request::Parts};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::{
    ChatService, ag_ui, ai_sdk, history,
    input::{self, Body},
    response::{self, Answer, Refusal},
    runs::Visit,
    trace,
};

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: [(&str, &str, &str); 6] = [
    ("", HTML, include_str!("page/index.html")),
    ("chat.css", "text/css; charset=utf-8", include_str!("page/chat.css")),
    ("chat.js", SCRIPT, include_str!("page/chat.js")),
    ("markdown.js", SCRIPT, include_str!("page/markdown.js")),
    ("protocol.js", SCRIPT, include_str!("page/protocol.js")),
    ("view.js", SCRIPT, include_str!("page/view.js")),
];
const PAGE_POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const TRACE_POLICY: &str = "default-src 'none'; img-src data:; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; frame-ancestors 'none'";

#[derive(Deserialize)]
struct Renaming {
    title: String,
}

impl ChatService {
    pub(super) async fn route(self, parts: Parts, body: Body) -> Answer {
        let decode =
            |segment| percent_decode_str(segment).decode_utf8().map_err(Refusal::bad_request);
        let path = parts.uri.path().to_owned();
        let segments = path.split('/').skip(1).map(decode).collect::<Answer<Vec<_>>>()?;
        let segments = Vec::from_iter(segments.iter().map(|segment| &**segment));
        let method = parts.method.clone();
        if let Some((_, kind, text)) = PAGE.iter().find(|(name, ..)| segments == [*name])
            && self.has_page
            && method == Method::GET
        {
            return Ok(response::file(kind, PAGE_POLICY, *text));
        }
        if !matches!(segments[..], ["api", "chat", ..] | ["ag-ui"]) {
            return Err(Refusal::not_found());
        }
        let user = (self.identify)(&parts).filter(|user| !user.is_empty());
        let user = user.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, "sign in first".into()))?;
        let chat = |id: &str| self.chats.chat(&user, id);
        let visit = |id: &str| Visit::new(self.clone(), chat(id), parts.clone());
        match (method, &segments[..]) {
            (Method::POST, ["ag-ui"]) => {
                let request = input::parse(body, ag_ui::Request::parse).await?;
                let visit = visit(&request.thread);
                return request.answer(visit).await;
            }
            (Method::POST, ["api", "chat"]) => {
                let request = input::parse(body, ai_sdk::Request::parse).await?;
                let visit = visit(&request.chat);
                return request.answer(visit).await;
            }
            (Method::GET, ["api", "chat"]) => {
                let chats = self.chats.list(&user).await?.into_iter().map(|chat| {
                    let updated = chat.updated.duration_since(UNIX_EPOCH).unwrap_or_default();
                    json!({"id": chat.id, "title": chat.title, "updatedAt": updated.as_millis() as u64})
                });
                return Ok(response::json(&json!({ "chats": Vec::from_iter(chats) })));
            }
            (Method::GET, ["api", "chat", id]) => {
                let exchanges = history::load(&chat(id)).await?;
                let messages = ai_sdk::messages(&exchanges, &self);
                return Ok(response::json(&json!({ "messages": messages })));
            }
            (Method::GET, ["api", "chat", id, "stream"]) => return ai_sdk::attach(visit(id)).await,
            (Method::GET, ["api", "chat", id, "runs", number]) if self.has_traces => {
                let run = chat(id).run(number.parse().map_err(|_| Refusal::not_found())?).await?;
                return Ok(response::file(HTML, TRACE_POLICY, trace::page(run).await?));
            }
            (Method::PATCH, ["api", "chat", id]) => {
                let Renaming { title } =
                    input::parse(body, |body| Ok(serde_json::from_slice(body)?)).await?;
                chat(id).rename(&title).await?;
            }
            (Method::DELETE, ["api", "chat"]) => self.chats.delete_all(&user).await?,
            (Method::DELETE, ["api", "chat", id]) => chat(id).delete().await?,
            (Method::DELETE, ["api", "chat", id, "stream"]) => visit(id).stop().await?,
            _ => return Err(Refusal::not_found()),
        }
        Ok(response::no_content())
    }
}
