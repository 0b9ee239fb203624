//! Responses, used without state: each request carries the whole history, reasoning included.

mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::{
    files::{
        Delivery::{Either, Url},
        FileKind, PDF,
    },
    turn::ProviderTurn,
};

pub(super) const FILE_KINDS: &[FileKind] = &[("image/", Either), (PDF, Either), ("text/", Url)];

pub(super) async fn reply(model: &OpenAi, turn: &ProviderTurn<'_>) -> Result<Reply, ModelError> {
    let (body, parser) = (request::body(model, turn), || reply::OutputParser::new(turn));
    turn.send("responses", body, parser).await
}
