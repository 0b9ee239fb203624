//! Responses, used without state: each request carries the whole history, reasoning included.

mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::client::Turn;

pub(super) async fn reply(model: &OpenAi, turn: &Turn<'_>) -> Result<Reply, ModelError> {
    let (body, reader) = (request::body(model, turn), || reply::Response::new(turn));
    model.mends.send(turn, "responses", body, reader).await
}
