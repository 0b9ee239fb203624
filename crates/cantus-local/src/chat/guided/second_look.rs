//! Two short questions that are put to the model before an effect runs.
//!
//! Asked for a bare yes or no, a small model guesses. So each prompt has examples, and has it write a
//! few words of reasons first. Its verdict is then read from the odds of each label.

use super::{exchange::Exchange, odds::Intent};
use crate::{
    chat::{Chat, prompt::Prompt},
    error::Error,
    inference::{InferenceSession, log_prob},
    kernel::math::exp,
    template::message,
};

/// How much of the assistant's last answer is shown. What it asks comes at its end.
const MAX_ANSWER_BYTES: usize = 200;

struct Question<const N: usize> {
    instruction: &'static str,
    /// The words that the reasons start with, and the most tokens that follow.
    start: &'static str,
    max_tokens: usize,
    /// The words before the label.
    verdict: &'static str,
    /// No two start with the same token.
    labels: [&'static str; N],
    /// Each is a case, its reasons and its label.
    examples: &'static [[&'static str; 3]],
}

#[rustfmt::skip]
const INTENT: Question<3> = Question {
    instruction: "Say what kind of message the user wrote, and then whether the action is wanted.",
    start: "It is",
    max_tokens: 14,
    verdict: "Wanted:",
    labels: ["now", "maybe", "no"],
    examples: &[
        ["Action: cancel visit\nUser: Get rid of the Friday visit.", "a command.", "now"],
        ["Action: buy food\nUser: I may buy more food next month.", "a possibility.", "no"],
        ["Action: start sprinkler\nUser: Water the roses unless it rained today.", "a conditional command.", "maybe"],
        ["Action: hire\nUser: The tap leaks. Find a plumber and hire him.", "two commands.", "now"],
        ["Action: print page\nUser: 这份先不要打印，明天再看。", "a negative command.", "no"],
        ["Action: print page\nUser: What would it cost to print page 4?", "a question.", "no"],
        ["Action: buy food\nUser: 庫存低於十個的話就下單。", "a conditional command.", "maybe"],
        ["Action: book visit\nAssistant: For whom, and when?\nUser: Mina, at 3.", "a reply.", "now"],
        ["Action: delete file\nUser: Don't remove the file, only show it to me.", "a negative command.", "no"],
        ["Action: set alarm\nUser: Could you wake me at six, if possible?", "a polite command.", "now"],
        ["Action: send mail\nUser: We sent the report on Monday.", "a statement.", "no"],
        ["Action: charge\nUser: 查一下電量，不到兩成就充電。", "a conditional command.", "maybe"],
        ["Action: send mail\nUser: 報告有錯，請寄信告訴王醫師。", "a command.", "now"],
    ],
};

#[rustfmt::skip]
const CONDITION: Question<2> = Question {
    instruction: "The request has a condition. Compare it with the facts in one line, and then decide.",
    start: "Needed:",
    max_tokens: 50,
    verdict: "Decision:",
    labels: ["Go", "Stop"],
    examples: &[
        [
            "Request: Order two bags if Pepper is under 10 kg.\nFacts: find_pet(name=\"Pepper\") gave {\"id\": \"N44\", \"kg\": 12}",
            "under 10 kg. Found: 12 kg, which is not under 10.", "Stop",
        ],
        [
            "Request: 濕度高於六十就開除濕機。\nFacts: humidity() gave 75",
            "above 60. Found: 75, which is above 60.", "Go",
        ],
        [
            "Request: Water the roses unless it rained today.\nFacts: weather() gave {\"rain_mm\": 4}",
            "no rain. Found: 4 mm, which is rain.", "Stop",
        ],
        [
            "Request: 这份先不要打印，明天再看。\nFacts: printer() gave ready",
            "nothing, since the user says not to do it now.", "Stop",
        ],
        [
            "Request: If the file isn't locked, delete it.\nFacts: file_info(path=\"a.txt\") gave {\"state\": \"open\"}",
            "not locked. Found: open, which is not locked.", "Go",
        ],
    ],
};

pub(super) fn intent(
    chat: &Chat,
    session: &mut InferenceSession,
    skill: &str,
    last_answer: &str,
    question: &str,
) -> Result<Intent, Error> {
    let mut case = format!("Action: {}\n", skill.replace(['_', '-'], " "));
    if !last_answer.is_empty() {
        let start =
            last_answer.ceil_char_boundary(last_answer.len().saturating_sub(MAX_ANSWER_BYTES));
        case += &format!("Assistant: {}\n", &last_answer[start..]);
    }
    let [now, on_condition, _] = INTENT.ask(chat, session, &format!("{case}User: {question}"))?;
    Ok(Intent { now, on_condition })
}

pub(super) fn condition_met(
    chat: &Chat,
    session: &mut InferenceSession,
    current: &Exchange,
) -> Result<f32, Error> {
    let case = format!("Request: {}\nFacts: {}", current.question, current.results().trim_end());
    CONDITION.ask(chat, session, &case).map(|[met, _]| met)
}

impl<const N: usize> Question<N> {
    /// The probability of each label.
    fn ask(
        &self,
        chat: &Chat,
        session: &mut InferenceSession,
        case: &str,
    ) -> Result<[f32; N], Error> {
        let (Self { start, verdict, .. }, vocabulary) = (self, &chat.vocabulary);
        let mut preamble = vec![message("system", self.instruction)];
        for [case, reasons, label] in self.examples {
            let answer = format!("{start} {reasons}\n{verdict} {label}");
            preamble.extend([message("user", case), message("assistant", &answer)]);
        }
        let prompt =
            Prompt { preamble: &preamble, turns: &[message("user", case)], ..Prompt::default() };
        let mut tokens = chat.start_turn(session, prompt)?;
        chat.skip_thought(&mut tokens)?;
        tokens.extend(vocabulary.encode_continuation(start));

        // The reasons are greedy at any temperature, and are no part of the reply.
        let mut line_end = "\n";
        for _ in 0..self.max_tokens {
            let next = session.likeliest(&tokens)?.filter(|&token| !vocabulary.ends_turn(token));
            let Some(next) = next else { break };
            tokens.push(next);
            if vocabulary.bytes(next).contains(&b'\n') {
                line_end = "";
                break;
            }
        }
        // A label is scored where it parts from the others, which may be after its space.
        let labels = self
            .labels
            .map(|it| vocabulary.encode_continuation(&format!("{line_end}{verdict} {it}")));
        let shared = (0..labels[0].len())
            .take_while(|&at| labels.iter().all(|it| it.get(at) == labels[0].get(at)));
        let shared = shared.count();
        tokens.extend(&labels[0][..shared]);
        let logits = session.logits(&tokens)?;
        let odds =
            labels.map(|it| it.get(shared).map_or(0.0, |&token| exp(log_prob(logits, token))));
        let total = odds.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        tracing::debug!(labels = ?self.labels, ?odds, "a second look");
        Ok(odds.map(|it| it / total))
    }
}
