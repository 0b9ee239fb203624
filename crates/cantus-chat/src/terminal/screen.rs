//! Writes updates to stdout. No text of a model, a skill or a user can control the terminal.

use std::io::{self, Write};

use cantus_inspect::printable;
use serde_json::Value;

use crate::update::{Ending, Need, ShownResult, Update, Waiting, describe};

const MAX_RESULT_CHARS: usize = 200;

/// ANSI styles. They are left out where stdout is no terminal, or `NO_COLOR` is set.
const PLAIN: u8 = 0;
const BOLD: u8 = 1;
const DIM: u8 = 2;
const RED: u8 = 31;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

pub(super) struct Screen {
    /// The style of the line that is being streamed, if one is.
    streaming: Option<u8>,
}

impl Screen {
    pub(super) fn new() -> Self {
        Self { streaming: None }
    }

    pub(super) fn show(&mut self, update: &Update) -> io::Result<()> {
        match update {
            Update::Text(text) => self.stream(PLAIN, text),
            Update::Reasoning(text) => self.stream(DIM, text),
            Update::Retract => self.note("(That was taken back.)"),
            Update::Call(call) => {
                self.line(CYAN, &format!("● {} {}", call.name, brief(&call.input)))
            }
            Update::Progress { message, .. } => {
                self.line(DIM, &format!("  … {}", brief(&(**message).into())))
            }
            Update::Result { result, .. } => match &**result {
                ShownResult::Output(output) => self.line(DIM, &format!("  → {}", brief(output))),
                ShownResult::Denied => self.line(YELLOW, "  → denied"),
                ShownResult::Failed(failure) => {
                    self.line(RED, &format!("  → {}", describe(*failure)))
                }
            },
            Update::Passage(passage) => self.note(&format!("[{}] {passage}", passage.number)),
            Update::Link(link) => self.note(&format!("{} {}", link.title, link.url)),
            Update::End(ending) => match &**ending {
                Ending::Answered => self.line(PLAIN, ""),
                Ending::Paused(_) | Ending::Suspended => Ok(()),
                Ending::Cancelled => self.note("Stopped."),
                Ending::Truncated => self.error("the reply was cut off"),
                Ending::Failed(why) => self.error(why),
            },
            Update::Step(_)
            | Update::CallBegan { .. }
            | Update::Arguments { .. }
            | Update::Edited(_) => Ok(()),
        }
    }

    /// The arguments are shown whole, since they are what is approved.
    pub(super) fn waiting(&mut self, Waiting { call, need, .. }: &Waiting) -> io::Result<()> {
        if *need != Need::Approval {
            let asked = if call.details.is_null() { &call.arguments } else { &call.details };
            let words = asked.get("question").or(asked.get("message")).and_then(Value::as_str);
            self.line(
                YELLOW,
                &words.map_or_else(|| format!("{} waits: {asked}", call.name), Into::into),
            )?;
            let hint = asked.get("options").or(asked.pointer("/schema/properties"));
            return hint.map_or(Ok(()), |hint| self.note(&hint.to_string()));
        }
        self.line(YELLOW, &format!("{} needs approval: {}", call.name, call.arguments))?;
        for result in &call.untrusted {
            self.note(&format!(
                "  after untrusted text from {}: {}",
                result.name,
                brief(&result.text().into())
            ))?;
        }
        call.sources
            .iter()
            .try_for_each(|it| self.note(&format!("  {} is from {}", it.path, it.origin)))
    }

    pub(super) fn question(&mut self, text: &str) -> io::Result<()> {
        self.line(BOLD, &format!("> {text}"))
    }

    pub(super) fn note(&mut self, text: &str) -> io::Result<()> {
        self.line(DIM, text)
    }

    pub(super) fn error(&mut self, text: &str) -> io::Result<()> {
        self.line(RED, &format!("error: {text}"))
    }

    fn line(&mut self, style: u8, text: &str) -> io::Result<()> {
        let start = if self.streaming.take().is_some() { "\n" } else { "" };
        write(style, &format!("{start}{text}\n"))
    }

    fn stream(&mut self, style: u8, text: &str) -> io::Result<()> {
        let start =
            if self.streaming.replace(style).is_some_and(|old| old != style) { "\n" } else { "" };
        write(style, &format!("{start}{}", text.replace('\r', "")))
    }
}

fn write(style: u8, text: &str) -> io::Result<()> {
    let (mut out, text) = (anstream::stdout().lock(), printable(text));
    match style {
        PLAIN => write!(out, "{text}")?,
        style => write!(out, "\x1b[{style}m{text}\x1b[0m")?,
    }
    out.flush()
}

/// The start of a value, on one line.
fn brief(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let mut characters = text.chars().map(|it| if it == '\n' { ' ' } else { it });
    let start = String::from_iter(characters.by_ref().take(MAX_RESULT_CHARS));
    if characters.next().is_some() { start + "…" } else { start }
}
