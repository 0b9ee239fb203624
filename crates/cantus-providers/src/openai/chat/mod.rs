//! Chat Completions.

mod local;
mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::client::Turn;

pub(super) async fn reply(model: &OpenAi, turn: &Turn<'_>) -> Result<Reply, ModelError> {
    let (body, reader) = (request::body(model, turn), || reply::Completion::new(turn));
    let mut reply = model.mends.send(turn, "chat/completions", body, reader).await?;
    local::find_leaked_calls(&mut reply, turn, model.text_calls);
    local::warn_of_cut_prompt(&reply, turn);
    Ok(reply)
}
