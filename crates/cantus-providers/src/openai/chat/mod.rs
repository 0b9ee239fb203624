//! Chat Completions.

mod local;
mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::client::Turn;

pub(super) async fn reply(model: &OpenAi, turn: &Turn<'_>) -> Result<Reply, ModelError> {
    let body = request::body(model, turn);
    let mut reply = turn.send("chat/completions", body, || reply::Completion::new(turn)).await?;
    local::find_leaked_calls(&mut reply, turn, model.text_calls);
    local::warn_of_cut_prompt(&reply, turn);
    Ok(reply)
}
