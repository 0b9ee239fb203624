//! The prompt for an answer. It has no calls' format, which the model would slip into.

use std::sync::Arc;

use cantus_core::{
    Access, Part, Spec,
    model::{Delta, Deltas, Reply, Request},
};
use serde_json::Value;

use super::{exchange::Exchange, grounding::is_han};
use crate::{
    chat::{Chat, build_reply, prompt::Prompt, text::Stop},
    error::Error,
    inference::InferenceSession,
    template::message,
};

const FROM_RESULTS: &str = "\
Answer the user briefly from the results given, in the user's language. Name every item found, and \
copy names and numbers exactly. If something failed or was not done, say so.";

const WITHOUT_RESULTS: &str = "\
Answer in a sentence or two, in the user's language. Unless told otherwise, answer general questions too. Never \
invent what only a tool could tell. Your tools:";

/// Few-shot examples: a request with its results, and then the answer.
const EXAMPLES: &[[&str; 2]] = &[
    [
        concat!(
            r#"list_trains(to="Lyon") gave [{"departs": "08:15", "name": "Azur"}, "#,
            r#"{"departs": "11:40", "name": "北極星"}]"#,
            "\nticket_price(to=\"Lyon\") gave 31.5\n\nWhich trains go to Lyon, and what do I pay?",
        ),
        "There are 2: Azur (08:15) and 北極星 (11:40). You pay 31.5.",
    ],
    ["find_pet(name=\"Rex\") failed: no match\n\nHow old is Rex?", "Sorry, I could not find Rex."],
    [
        "print_page(page=4) gave {\"job\": \"J-2\"}\nprint_page is done\n\nPrint page 4.",
        "I have printed page 4, as job J-2.",
    ],
    [
        "send_mail was not run: the address is not known\n\nSend my report.",
        "Which address should I send it to?",
    ],
];

/// Examples in two languages at once would have the model mix them.
const CHINESE_EXAMPLES: &[[&str; 2]] = &[
    [
        concat!(
            r#"list_films(genre="喜劇") gave [{"director": "Tati", "title": "Playtime"}, "#,
            r#"{"director": "周星馳", "title": "食神"}]"#,
            "\n\n找兩部喜劇片",
        ),
        "找到兩部喜劇片：Playtime（Tati）和食神（周星馳）。",
    ],
    ["find_pet(name=\"豆花\") failed: no match\n\n豆花几岁了？", "抱歉，没有查到豆花的资料。"],
    ["send_mail was not run: the address is not known\n\n把報告寄出去。", "請問要寄到哪個地址？"],
    [
        concat!(
            r#"find_seat(name="北極星") gave {"car": "B-2", "free": 4}"#,
            "\n\n北極星在哪個車廂？"
        ),
        "北極星在 B-2 車廂，還有 4 個空位。",
    ],
];

/// A shorter answer may stand in a passage by chance.
const MIN_COPIED_BYTES: usize = 20;

/// `unmade` has a line for each call that the planner did not make.
pub(super) fn write(
    chat: &Chat,
    session: &mut InferenceSession,
    request: &Request,
    skills: &[Arc<Spec>],
    exchanges: &[Exchange],
    unmade: &str,
    deltas: &Deltas,
) -> Result<Reply, Error> {
    let (current, earlier) = exchanges.split_last().expect("there is always an exchange");
    let mut turns = Vec::new();
    for exchange in earlier {
        turns.push(message("user", &exchange.question_with_results("")));
        turns.push(message("assistant", &exchange.answer));
    }
    let remarks = effects_done(skills, current) + unmade;
    let asked = current.question_with_results(&remarks);
    turns.push(message("user", &asked));
    turns.extend((!current.answer.is_empty()).then(|| message("assistant", &current.answer)));

    let (is_typed, is_chinese) = (request.output.is_some(), is_chinese(&current.question));
    let has_results = !current.calls.is_empty() || !unmade.is_empty();
    let is_plain = is_typed || (request.skills.is_empty() && !has_results);
    let preamble = &match (is_plain, has_results) {
        (true, _) => preamble(&request.system, "", &[]),
        (false, true) if is_chinese => preamble(&request.system, FROM_RESULTS, CHINESE_EXAMPLES),
        (false, true) => preamble(&request.system, FROM_RESULTS, EXAMPLES),
        (false, false) => {
            let summaries = request.skills.iter().filter_map(|it| it.description.lines().next());
            let tools: String = summaries.map(|summary| format!("\n- {summary}")).collect();
            preamble(&request.system, &format!("{WITHOUT_RESULTS}{tools}"), &[])
        }
    };
    let thinks = session.settings.thinking > 0;
    let mut tokens =
        chat.start_turn(session, Prompt { preamble, turns: &turns, tools: &[], thinks })?;
    chat.think(session, &mut tokens, is_typed, deltas)?;
    // Results in English pull the answer into English, but a model keeps to the script it starts in.
    if is_chinese && has_results && !is_typed {
        session.restrict_next(|bytes| matches!(bytes, [0xe4..=0xe9, ..]));
    }
    let (mut text, end) =
        chat.generate_answer(session, &mut tokens, request.output.as_deref(), None, deltas)?;
    if let Some(number) = copied_source(&asked, &text).filter(|_| !is_typed) {
        let mark = format!(" [{number}]");
        text += &mark;
        deltas.send(Delta::Text(mark));
    }
    Ok(build_reply(vec![Part::Text(text)], end == Stop::Finished))
}

/// The number of the passage in `asked` that has `answer` word for word. A model that copies a
/// sentence tends to stop where it ends, and cite nothing.
pub(super) fn copied_source(asked: &str, answer: &str) -> Option<u32> {
    let answer = Some(answer.trim()).filter(|it| it.len() >= MIN_COPIED_BYTES)?;
    cantus_core::passages_in(asked).find(|it| it.text.contains(answer)).map(|it| it.number)
}

/// A line for each effect that has run, or else the model would offer to run it.
fn effects_done(skills: &[Arc<Spec>], current: &Exchange) -> String {
    let is_done = |name: &str| {
        let mut results = current.calls.iter().filter(|(call, _)| call.name == name);
        results.next_back().is_some_and(|(_, result)| result.failure.is_none())
    };
    let done = skills.iter().filter(|it| it.access == Access::Effect && is_done(&it.name));
    done.map(|skill| format!("{} is done\n", skill.name)).collect()
}

/// The messages that come before the conversation.
fn preamble(system: &str, instruction: &str, examples: &[[&str; 2]]) -> Vec<Value> {
    let system = Vec::from_iter([system, instruction].into_iter().filter(|it| !it.is_empty()));
    let system = (!system.is_empty()).then(|| message("system", &system.join("\n\n")));
    let turns = |[user, answer]: &[&str; 2]| [message("user", user), message("assistant", answer)];
    system.into_iter().chain(examples.iter().flat_map(turns)).collect()
}

/// Whether `text` is mostly Chinese. English with a Chinese name in it is not, and nor is Japanese.
pub(super) fn is_chinese(text: &str) -> bool {
    let latin_words = text.split(|it: char| !it.is_ascii_alphabetic()).filter(|it| !it.is_empty());
    text.matches(is_han).count() > latin_words.count()
        && !text.contains(|it| matches!(it, '\u{3040}'..='\u{30ff}'))
}
