//! A chat in the terminal.
//!
//! ```no_run
//! # async fn example(agent: cantus_core::Agent) -> std::io::Result<()> {
//! cantus_chat::terminal::chat(&agent).await
//! # }
//! ```

mod editor;
mod screen;

use std::io;

use cantus_core::{Agent, Decision, Outcome, Run, RunBuilder, event::EventKind};
use futures_util::StreamExt;

use self::{
    editor::{Editor, Line},
    screen::Screen,
};
use crate::{
    Chat, ChatError, Chats,
    resolved::{DENIED, Resolved},
    update::{Ending, Need, Teller, Update, Waiting},
};

/// How many of a chat's runs are shown again, and how many chats fill the line history.
const RECENT: usize = 5;
const HELP: &str = "Ctrl-C stops a reply, /retry answers again, and Ctrl-D or /exit leaves.";

/// Talks with `agent` on stdin and stdout until the user leaves. The chat is kept only in RAM.
///
/// From the first reply on, Ctrl-C no longer ends the process.
///
/// Needs the feature `terminal`.
///
/// # Errors
/// If the terminal cannot be read or written.
pub async fn chat(agent: &Agent) -> io::Result<()> {
    chat_in(agent, &Chats::new().chat("user", "terminal")).await
}

/// Like [`chat`], in a stored chat. It goes on where that was left, even in the middle of a run.
///
/// # Errors
/// If the terminal cannot be read or written, or the store fails.
pub async fn chat_in(agent: &Agent, chat: &Chat) -> io::Result<()> {
    let mut session = Session { agent, chat, editor: Editor::new()?, screen: Screen::new() };
    session.recall().await?;
    session.screen.note(HELP)?;
    session.go_on().await?;
    loop {
        let line = match session.editor.read("> ", "").await? {
            Line::Text(line) => line,
            Line::Interrupted => continue,
            Line::End => return Ok(()),
        };
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => return Ok(()),
            "/help" => session.screen.note(HELP)?,
            "/retry" => session.retry().await?,
            text => {
                session.editor.remember(text);
                let run = chat.take_turn().await?.run(agent, text);
                session.show(run, Teller::default()).await?;
                session.go_on().await?;
            }
        }
    }
}

impl From<ChatError> for io::Error {
    fn from(error: ChatError) -> Self {
        Self::other(error)
    }
}

struct Session<'a> {
    agent: &'a Agent,
    chat: &'a Chat,
    editor: Editor,
    screen: Screen,
}

impl Session<'_> {
    /// Fills the line history with the user's latest messages, and shows the end of this chat.
    async fn recall(&mut self) -> io::Result<()> {
        let (chats, user) = (Chats(self.chat.shared.clone()), &self.chat.key.user);
        let others = chats.list(user).await?.into_iter().filter(|it| it.id != self.chat.id());
        let others = Vec::from_iter(others.take(RECENT).map(|it| chats.chat(user, it.id)));
        for chat in others.iter().rev().chain([self.chat]) {
            let runs = chat.history().await?;
            for (later, run) in (0..runs.len()).rev().zip(&runs) {
                let Some(EventKind::Started(setup)) = run.events.first().map(|it| &it.kind) else {
                    continue;
                };
                self.editor.remember(&setup.input.text());
                if chat.id() == self.chat.id() && later < RECENT {
                    self.screen.question(&setup.input.text())?;
                    Teller::default()
                        .tell_all(&run.events)
                        .iter()
                        .try_for_each(|it| self.screen.show(it))?;
                }
            }
        }
        Ok(())
    }

    async fn retry(&mut self) -> io::Result<()> {
        let turn = self.chat.take_turn().await?;
        let Some(EventKind::Started(setup)) =
            turn.last_run().map(|run| run.stream()[0].kind.clone())
        else {
            return self.screen.note("There is nothing to answer again.");
        };
        let (number, mut teller) = (turn.newest(), Teller::default());
        let run = match turn.failed_run().map(|run| teller.tell_all(run.stream())) {
            Some(_) => turn.resume(self.agent)?,
            None => turn.instead_of(number).await?.run(self.agent, setup.input.clone()),
        };
        self.show(run, teller).await?;
        self.go_on().await
    }

    /// Takes the newest run through its pauses, or on from a crash, as far as the user lets it go.
    async fn go_on(&mut self) -> io::Result<()> {
        loop {
            let turn = self.chat.take_turn().await?;
            let is_open =
                |run: &&Run| matches!(run.outcome(), Outcome::Paused | Outcome::Unfinished);
            let Some(run) = turn.last_run().filter(is_open) else { return Ok(()) };
            let (mut teller, mut responses) = (Teller::default(), Vec::new());
            teller.tell_all(run.stream());
            for waiting in teller.waiting(run) {
                let Some(response) = self.ask(&waiting).await? else {
                    return self.screen.note("The call has not run. A new message drops it.");
                };
                responses.push(response);
            }
            let resumed = turn.resume(self.agent)?;
            let resumed = responses.into_iter().fold(resumed, |run, response| response.give(run));
            if !self.show(resumed, teller).await? {
                return Ok(());
            }
        }
    }

    /// `None` if the user breaks off.
    async fn ask(&mut self, waiting: &Waiting) -> io::Result<Option<Resolved>> {
        editor::discard_typed_ahead();
        self.screen.waiting(waiting)?;
        let id = waiting.call.id.clone();
        let prompt = match waiting.need {
            Need::Approval => "Run it? [y]es, [n]o, [e]dit: ",
            Need::Result => "Your answer: ",
            Need::Job => return Ok(None),
        };
        loop {
            let Line::Text(line) = self.editor.read(prompt, "").await? else { return Ok(None) };
            let decision = match (waiting.need, line.trim().to_lowercase().as_str()) {
                (_, "") => continue,
                (Need::Result, _) => return Ok(Some(Resolved::Result(id, line.trim().into()))),
                (_, "y" | "yes" | "ｙ" | "是" | "好") => Decision::Allow,
                (_, "n" | "no" | "ｎ" | "否" | "不") => Decision::Deny(DENIED.into()),
                (_, "e" | "edit" | "ｅ") => {
                    let shown =
                        cantus_inspect::printable(&waiting.call.arguments.to_string()).into_owned();
                    let Line::Text(edited) = self.editor.read("Arguments: ", &shown).await? else {
                        continue;
                    };
                    match serde_json::from_str(&edited) {
                        Ok(arguments) => Decision::Change(arguments),
                        Err(error) => {
                            self.screen.error(&format!("that is not JSON: {error}"))?;
                            continue;
                        }
                    }
                }
                _ => continue,
            };
            return Ok(Some(Resolved::Decision(id, decision)));
        }
    }

    /// Shows a run until it ends or pauses, and tells whether it did so without an error.
    async fn show(&mut self, run: RunBuilder, mut teller: Teller) -> io::Result<bool> {
        let (mut events, mut updates) = (run.events(), Vec::new());
        let mut interrupt = Box::pin(tokio::signal::ctrl_c());
        loop {
            tokio::select! {
                biased;
                signal = &mut interrupt => {
                    interrupt = signal.map(|()| Box::pin(tokio::signal::ctrl_c()))?;
                    self.chat.stop().await?;
                }
                event = events.next() => match event {
                    Some(event) => teller.tell(&event, &mut updates),
                    None => break,
                },
            }
            updates.drain(..).try_for_each(|update| self.screen.show(&update))?;
        }
        let finished = events.finish().await;
        // Whoever sits at the terminal runs the program, and may see its errors.
        let ending = match &finished {
            Ok(run) if matches!(run.outcome(), Outcome::Stopped(_)) => {
                Ending::Failed(run.outcome().to_string())
            }
            Ok(run) => teller.ending_of(run),
            Err(error) => Ending::Failed(error.to_string()),
        };
        self.screen.show(&Update::End(ending.into()))?;
        Ok(finished.is_ok())
    }
}
