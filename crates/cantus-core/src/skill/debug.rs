//! The lines that a skill under `#[cantus::debug]` writes to stderr.

use std::{io::Write, time::Duration};

use serde_json::Value;

use super::{CallError, Output};
use crate::json::json_text;

const MAX_LINE_CHARS: usize = 2000;

pub(super) fn called(name: &str, arguments: &Value) {
    line(name, &format!("called with {arguments}"));
}

pub(super) fn refused(name: &str, error: &CallError) {
    line(name, &format!("refused: {error}"));
}

pub(super) fn returned(name: &str, result: &Result<Output, CallError>, time: Duration) {
    let text = match result {
        Ok(output) => {
            format!("returned in {time:.1?}: {}", json_text(&output.clone().into_value()))
        }
        Err(error) => format!("failed in {time:.1?}: {error}"),
    };
    line(name, &text);
}

fn line(name: &str, text: &str) {
    let mut line = format!("[{name}] ");
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_LINE_CHARS => {
                line.push('…');
                break;
            }
            // A model's text must not drive the terminal.
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    // A closed stderr is no reason to fail a call.
    _ = writeln!(std::io::stderr().lock(), "{line}");
}
