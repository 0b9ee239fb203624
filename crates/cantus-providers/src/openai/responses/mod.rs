//! Responses, used without state: each request carries the whole history, reasoning included.

mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::client::ProviderTurn;

pub(super) async fn reply(model: &OpenAi, turn: &ProviderTurn<'_>) -> Result<Reply, ModelError> {
    let (body, parser) = (request::body(model, turn), || reply::OutputParser::new(turn));
    model.workarounds.send(turn, "responses", body, parser).await
}
