//! For models such as SmolLM2, whose template has no tools.
//!
//! Such a model is good at turning one request into calls, and at writing an answer from results.
//! But with both skills and results in its prompt it repeats its call. So each job gets its own
//! prompt, and the planner chooses between them from the model's token probabilities.

mod call_prompt;
mod clauses;
mod evidence;
mod exchange;
mod planner;
mod safe_guess;
#[cfg(test)]
mod tests;

use cantus_core::{
    Part,
    model::{Delta, Deltas, Reply, Request},
};
use serde_json::Value;

use self::exchange::Exchange;
use super::{Chat, build_reply, prompt::Prompt, text::Stop};
use crate::{error::Error, inference::InferenceSession, template::message};

const INSTRUCTION: &str = "Answer the user briefly from the results given, in the user's language. \
                           Name every item found, and copy names and numbers exactly.";

/// Few-shot examples: a request with its results, and then the answer.
const EXAMPLES: &[[&str; 2]] = &[[
    concat!(
        r#"list_trains(to="Lyon") gave [{"departs": "08:15", "name": "Azur"}, "#,
        r#"{"departs": "11:40", "name": "北極星"}]"#,
        "\nticket_price(to=\"Lyon\") gave 31.5\n\nWhich trains go to Lyon, and what do I pay?",
    ),
    "There are 2: Azur (08:15) and 北極星 (11:40). You pay 31.5.",
]];

/// With only English examples, a Chinese request gets its answer in English.
const CHINESE_EXAMPLES: &[[&str; 2]] = &[
    [
        concat!(
            r#"find_seat(name="北極星") gave {"car": "B-2", "free": 4, "name": "北極星"}"#,
            "\n\n北極星在哪個車廂？",
        ),
        "結果：北極星在 B-2。",
    ],
    [
        concat!(
            r#"list_films(genre="喜劇") gave [{"director": "Tati", "title": "Playtime", "#,
            r#""year": 1967}, {"director": "周星馳", "title": "食神", "year": 1996}]"#,
            "\n\n找兩部喜劇片",
        ),
        "結果：Playtime (Tati, 1967)、食神 (周星馳, 1996)。",
    ],
];
/// Prefilled at the start of a Chinese answer. Without it the model rambles and makes up fields.
const CHINESE_PREFILL: &str = "結果：";

pub(super) fn reply(
    chat: &Chat,
    session: &mut InferenceSession,
    request: &Request,
    deltas: &Deltas,
) -> Result<Reply, Error> {
    let exchanges = Exchange::split(&request.messages);
    let Some(calls) = planner::next_calls(chat, session, request, &exchanges)? else {
        return Ok(build_reply(Vec::new(), false));
    };
    if !calls.is_empty() {
        // The planner drops and changes calls once they are written, so none is streamed before.
        for (index, call) in calls.iter().enumerate() {
            deltas.send(Delta::arguments(index, &call.name, 0, &call.arguments));
        }
        return Ok(Reply::new(calls.into_iter().map(Part::Call)));
    }

    let mut turns = Vec::new();
    for exchange in &exchanges {
        turns.push(message("user", &exchange.question_with_results()));
        turns.extend((!exchange.answer.is_empty()).then(|| message("assistant", &exchange.answer)));
    }
    let current = &exchanges[exchanges.len() - 1];
    let (examples, prefill) = match current.calls.is_empty() || request.output.is_some() {
        true => (&[][..], ""),
        false if evidence::is_chinese(&current.question) => (CHINESE_EXAMPLES, CHINESE_PREFILL),
        false => (EXAMPLES, ""),
    };
    let (preamble, thinks) = (&preamble(&request.system, examples), session.settings.thinking > 0);
    let mut tokens =
        chat.start_turn(session, Prompt { preamble, turns: &turns, tools: &[], thinks })?;
    chat.think(session, &mut tokens, request.output.is_some(), deltas)?;
    tokens.extend(chat.vocabulary.encode_continuation(prefill));
    let (text, end) =
        chat.generate_answer(session, &mut tokens, request.output.as_deref(), None, deltas)?;
    Ok(build_reply(vec![Part::Text(text)], end == Stop::Finished))
}

/// The messages that come before the conversation when the model is to answer.
fn preamble(system: &str, examples: &[[&str; 2]]) -> Vec<Value> {
    if examples.is_empty() {
        return Vec::from_iter((!system.is_empty()).then(|| message("system", system)));
    }
    let system = message("system", format!("{system}\n\n{INSTRUCTION}").trim_start());
    let turns = |[user, answer]: &[&str; 2]| [message("user", user), message("assistant", answer)];
    [system].into_iter().chain(examples.iter().flat_map(turns)).collect()
}
