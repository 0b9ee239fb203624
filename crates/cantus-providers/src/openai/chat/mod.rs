//! Chat Completions.

mod local_servers;
mod reply;
mod request;

use cantus_core::model::{ModelError, Reply};

use super::OpenAi;
use crate::turn::ProviderTurn;

pub(super) async fn reply(model: &OpenAi, turn: &ProviderTurn<'_>) -> Result<Reply, ModelError> {
    let (body, parser) = (request::body(model, turn), || reply::CompletionParser::new(turn));
    let mut reply = turn.send("chat/completions", body, parser).await?;
    local_servers::find_leaked_calls(&mut reply, turn, model.text_calls);
    local_servers::warn_of_truncated_prompt(&reply, turn);
    Ok(reply)
}
