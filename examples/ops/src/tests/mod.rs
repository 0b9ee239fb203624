//! Scripted models on a temporary folder, with a scripted person at the terminal.

mod chat;
mod paths;

use std::{collections::VecDeque, fs, io, path::PathBuf};

use cantus::{CallResult, testing::ScriptedModel};
use cap_std::{ambient_authority, fs::Dir};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{team, terminal::Terminal};

const CONFIG: &str = "port = 80\nworkers = 2\n";
const SECRET: &str = "port = secret\n";
const PROMPT: &str = "> ";
const APPROVAL: &str = "Allow it?";

/// The agent's `folder`, with `etc/app.toml` in it and `outside/secret` beside it.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for (path, text) in [("folder/etc/app.toml", CONFIG), ("outside/secret", SECRET)] {
            fs::create_dir_all(site.path(path).parent().unwrap()).unwrap();
            fs::write(site.path(path), text).unwrap();
        }
        site
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn config(&self) -> String {
        fs::read_to_string(self.path("folder/etc/app.toml")).unwrap()
    }

    /// Types each line when its cue is printed, and gives all that was printed.
    async fn chat(&self, model: &ScriptedModel, script: &[(&str, &str)]) -> String {
        let folder = Dir::open_ambient_dir(self.path("folder"), ambient_authority()).unwrap();
        let agent = team(model.clone(), model.clone(), folder).unwrap();
        let (keyboard, lines) = unbounded_channel();
        let script = script.iter().copied().collect();
        let mut person = Person { script, keyboard: Some(keyboard), seen: String::new() };
        Terminal::new(lines, &mut person).chat(&agent).await.unwrap();
        assert!(person.script.is_empty(), "no cue for {:?} in {}", person.script, person.seen);
        person.seen
    }
}

struct Person<'a> {
    script: VecDeque<(&'a str, &'a str)>,
    keyboard: Option<UnboundedSender<String>>,
    seen: String,
}

impl io::Write for Person<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).unwrap();
        self.seen.push_str(text);
        if let Some((_, line)) = self.script.pop_front_if(|(cue, _)| text.contains(*cue)) {
            self.keyboard.as_ref().unwrap().send(line.into()).unwrap();
        } else if text == PROMPT || text.contains(APPROVAL) {
            self.keyboard = None;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A model that has handed off to the editor.
fn editor() -> ScriptedModel {
    ScriptedModel::new().call("transfer_to_editor", "{}")
}

fn change(path: &str, old: &str, new: &str) -> String {
    json!({"path": path, "old": old, "new": new}).to_string()
}

/// The results of the last turn that made calls.
fn last_results(model: &ScriptedModel) -> Vec<CallResult> {
    let request = model.requests().pop().unwrap();
    let message = request.messages.iter().rfind(|message| message.results().next().is_some());
    message.unwrap().results().cloned().collect()
}
