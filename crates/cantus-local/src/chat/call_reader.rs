//! Picks the calls out of text that their grammar admits, and streams their arguments.

use std::sync::Arc;

use cantus_core::{
    Call, Spec,
    model::{Delta, Deltas},
};

use super::{format::CallSyntax, text::Detokenizer};

#[derive(Clone)]
pub(super) struct CallReader<'a> {
    /// The text before each skill's arguments, and its name. The longest come first.
    heads: Vec<(String, &'a str)>,
    deltas: &'a Deltas,
    /// The first call's place among the reply's calls.
    first_index: usize,
    detokenizer: Detokenizer,
    /// The text since the last arguments.
    between: String,
    /// Where the last call's arguments stand, until they end.
    nesting: Nesting,
    /// How many bytes of them have been streamed.
    sent: usize,
    pub(super) calls: Vec<Call>,
}

impl<'a> CallReader<'a> {
    pub(super) fn new(
        skills: &'a [Arc<Spec>],
        syntax: CallSyntax,
        deltas: &'a Deltas,
        first_index: usize,
    ) -> Self {
        let mut heads: Vec<_> =
            skills.iter().map(|it| ((syntax.head)(&it.name), &*it.name)).collect();
        heads.sort_by_key(|(head, _)| std::cmp::Reverse(head.len()));
        Self {
            heads,
            deltas,
            first_index,
            detokenizer: Detokenizer::default(),
            between: String::new(),
            nesting: Nesting::default(),
            sent: 0,
            calls: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        for letter in self.detokenizer.push(bytes).unwrap_or_default().chars() {
            if self.nesting.depth == 0 {
                let mut heads = self.heads.iter().filter(|_| letter == '{');
                let Some(&(_, name)) = heads.find(|(head, _)| self.between.ends_with(head)) else {
                    self.between.push(letter);
                    continue;
                };
                self.stream();
                self.calls.push(Call::new("", name, ""));
                (self.between, self.sent) = (String::new(), 0);
            }
            self.nesting.push(letter);
            self.calls.last_mut().expect("arguments follow a head").arguments.push(letter);
        }
        self.stream();
    }

    fn stream(&mut self) {
        if let Some(call) = self.calls.last().filter(|call| call.arguments.len() > self.sent) {
            let (index, piece) =
                (self.first_index + self.calls.len() - 1, &call.arguments[self.sent..]);
            self.deltas.send(Delta::arguments(index, &call.name, self.sent, piece));
            self.sent = call.arguments.len();
        }
    }
}

/// A place in a JSON object.
#[derive(Clone, Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn push(&mut self, letter: char) {
        match letter {
            _ if self.is_escaped => self.is_escaped = false,
            '\\' => self.is_escaped = true,
            '"' => self.is_in_string = !self.is_in_string,
            '{' if !self.is_in_string => self.depth += 1,
            '}' if !self.is_in_string => self.depth -= 1,
            _ => {}
        }
    }
}
