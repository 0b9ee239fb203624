//! The messages that the model sees. They are only appended to, until a compaction.

use std::{collections::HashSet, sync::Arc};

use super::{OutOfOrder, prompts};
use crate::size;
use crate::{Message, Part, Role, event::Setup, model::Reply};

/// How far back a turn is looked for, which is the longest cycle that counts as repeating.
const RECENT_TURNS: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct History {
    pub(super) messages: Arc<Vec<Message>>,
    /// Where this run's question is.
    pub(super) question: usize,
    /// Where the steering messages after the question are.
    pub(super) steered: Vec<usize>,
    /// Whether the first message is a summary that this run made.
    pub(super) has_summary: bool,
    /// The estimated tokens of a request: the system prompt, the skills and the messages.
    pub(super) tokens: usize,
    pub(super) call_ids: HashSet<String>,
}

impl History {
    pub(super) fn new(setup: &Setup) -> Self {
        let earlier = setup.history.iter();
        let mut history = Self {
            messages: setup.history.clone(),
            question: setup.history.len(),
            steered: Vec::new(),
            has_summary: false,
            tokens: prompt_tokens(setup) + size::of_messages(&setup.history),
            call_ids: earlier.flat_map(Message::calls).map(|call| call.id.clone()).collect(),
        };
        history.push(setup.input.clone());
        history
    }

    pub(super) fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    pub(super) fn tokens(&self) -> usize {
        self.tokens
    }

    pub(super) fn push(&mut self, message: Message) {
        self.tokens += size::of_parts(&message.parts);
        self.call_ids.extend(message.calls().map(|call| call.id.clone()));
        Arc::make_mut(&mut self.messages).push(message);
    }

    /// Puts a block of recalled notes or of passages before the question's own words.
    pub(super) fn add_to_question(&mut self, block: String) {
        self.edit_question(|question| {
            let earlier = question.parts.iter().take_while(|it| matches!(it, Part::Recalled(_)));
            question.parts.insert(earlier.count(), Part::Recalled(block));
        });
    }

    /// The text of the model's last turn, which a server's pause may have split in several.
    pub(super) fn answer(&self) -> String {
        self.answer_messages().iter().map(Message::text).collect()
    }

    pub(super) fn answer_messages(&self) -> &[Message] {
        let before = self.messages.iter().rposition(|message| message.role != Role::Assistant);
        &self.messages[before.map_or(0, |at| at + 1)..]
    }

    pub(super) fn replace_answer(&mut self, text: String) {
        self.tokens -= size::of_messages(self.answer_messages());
        let start = self.messages.len() - self.answer_messages().len();
        Arc::make_mut(&mut self.messages).truncate(start);
        self.push(Message::new(Role::Assistant, [Part::Text(text)]));
    }

    pub(super) fn question(&self) -> &Message {
        &self.messages[self.question]
    }

    pub(super) fn edit_question(&mut self, edit: impl FnOnce(&mut Message)) {
        self.edit(self.question, edit);
    }

    /// Some providers refuse two users' turns in a row, so a second joins the first.
    pub(super) fn push_user(&mut self, message: Message) {
        if self.messages.last().is_none_or(|last| last.role != Role::User) {
            self.push(Message::new(Role::User, message.parts));
        } else {
            self.edit(self.messages.len() - 1, |last| join(last, message));
        }
        let at = self.messages.len() - 1;
        if at > self.question && self.steered.last() != Some(&at) {
            self.steered.push(at);
        }
    }

    fn edit(&mut self, at: usize, edit: impl FnOnce(&mut Message)) {
        let message = &mut Arc::make_mut(&mut self.messages)[at];
        self.tokens = self.tokens.saturating_sub(size::of_parts(&message.parts));
        edit(message);
        self.tokens += size::of_parts(&message.parts);
    }

    /// Takes the history from the system prompt and skills of `old` to those of `new`.
    pub(super) fn change_prompt(&mut self, old: &Setup, new: &Setup) {
        self.tokens = self.tokens - prompt_tokens(old) + prompt_tokens(new);
        self.drop_opaque();
    }

    pub(super) fn drop_opaque(&mut self) {
        if has_opaque(&self.messages) {
            let messages = Arc::make_mut(&mut self.messages);
            messages.iter_mut().for_each(|message| drop_opaque(&mut message.parts));
        }
    }

    /// Replaces each id that is empty, taken, or would be ambiguous in a sub-agent's run id.
    pub(super) fn give_unique_ids(&mut self, run: &str, reply: &mut Reply) {
        for part in &mut reply.parts {
            let Part::Call(call) = part else { continue };
            let mut serial = self.call_ids.len();
            while call.id.is_empty() || call.id.contains('/') || self.call_ids.contains(&call.id) {
                call.id = mint_id(run, serial);
                serial += 1;
            }
            self.call_ids.insert(call.id.clone());
        }
    }

    /// Whether the last turn made the same calls, with the same results, as a recent one.
    pub(super) fn repeats_recent_turn(&self) -> bool {
        let mut turns = self.messages[self.question..].rchunks_exact(2);
        let Some(last) = turns.next() else { return false };
        turns.take(RECENT_TURNS).any(|turn| substance(turn).eq(substance(last)))
    }

    pub(super) fn can_shorten(&self) -> bool {
        self.cut_points().next().is_some()
    }

    /// How many messages must go to get down to `target` tokens, or as near as can be.
    pub(super) fn cut_point(&self, target: usize) -> Option<usize> {
        let question = size::of_parts(&self.messages[self.question].parts);
        let (mut cut, mut freed) = (None, 0);
        for point in self.cut_points() {
            freed += size::of_messages(&self.messages[cut.unwrap_or(0)..point]);
            cut = Some(point);
            let kept = if point > self.question { question } else { 0 };
            if self.tokens - freed + kept <= target {
                break;
            }
        }
        cut
    }

    /// A history may start on an earlier question, or on this run's and then one of the model's
    /// later turns. Neither parts a call from its result.
    fn cut_points(&self) -> impl Iterator<Item = usize> {
        let first = 1 + usize::from(self.has_summary);
        (first..self.messages.len()).filter(|&at| match self.messages[at].role {
            Role::User => at <= self.question,
            Role::Assistant => at > self.question + 1,
            Role::Skill => false,
        })
    }

    pub(super) fn dropped_by(&self, cut: usize) -> &[Message] {
        &self.messages[..cut]
    }

    pub(super) fn compact(&mut self, cut: usize, summary: Option<&str>) -> Result<(), OutOfOrder> {
        if !self.cut_points().any(|point| point == cut) {
            return Err(OutOfOrder("the history cannot be cut there"));
        }
        let mut kept = Vec::from_iter(summary.map(prompts::summary));
        self.has_summary = summary.is_some();
        let question = kept.len() + self.question.saturating_sub(cut);
        if cut > self.question {
            // Steering amends the question, so it stays as long as that does.
            let mut question = self.question().clone();
            for at in self.steered.extract_if(.., |at| *at < cut) {
                join(&mut question, self.messages[at].clone());
            }
            kept.push(question);
        }
        self.steered.iter_mut().for_each(|at| *at = *at - cut + kept.len());
        kept.extend_from_slice(&self.messages[cut..]);
        kept.iter_mut().for_each(|message| drop_opaque(&mut message.parts));
        self.tokens = self.tokens - size::of_messages(&self.messages) + size::of_messages(&kept);
        (self.messages, self.question) = (Arc::new(kept), question);
        Ok(())
    }
}

fn join(message: &mut Message, later: Message) {
    message.parts.extend([Part::Text("\n\n".into())].into_iter().chain(later.parts));
}

fn prompt_tokens(setup: &Setup) -> usize {
    size::of_text(&setup.system)
        + setup.skills.iter().map(|spec| size::of_spec(spec)).sum::<usize>()
}

pub(crate) fn has_opaque(messages: &[Message]) -> bool {
    messages.iter().flat_map(|message| &message.parts).any(|part| matches!(part, Part::Opaque(_)))
}

/// Providers sign reasoning over all that came before it, and refuse it once that has changed.
pub(crate) fn drop_opaque(parts: &mut Vec<Part>) {
    parts.retain(|part| !matches!(part, Part::Opaque(_)));
}

/// A turn's calls and results, without their ids.
fn substance(turn: &[Message]) -> impl Iterator<Item = (&str, &str, &[Part])> {
    let pairs = turn[0].calls().zip(turn[1].results());
    pairs.map(|(call, result)| (&*call.name, &*call.arguments, &*result.parts))
}

/// Nine letters and digits, the one form that every provider accepts.
fn mint_id(run: &str, serial: usize) -> String {
    const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let hash = fingerprint((serial as u64).to_le_bytes().into_iter().chain(run.bytes()));
    (0..9).map(|place| char::from(ALPHABET[(hash / 62u64.pow(place) % 62) as usize])).collect()
}

/// FNV-1a. Stored runs depend on it, and the standard hasher may change with the compiler.
pub(crate) fn fingerprint(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, mix)
}
