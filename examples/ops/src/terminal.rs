//! The person at the terminal: their requests, their steering and their approvals.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

use anyhow::Result;
use cantus::{
    Agent, CheckedCall, Conversation, Decision, Outcome, Run, RunBuilder, SteeringError,
    event::{Event, EventKind},
    inspect::printable,
};
use futures_util::StreamExt;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) struct Terminal<W> {
    lines: UnboundedReceiver<String>,
    screen: W,
    /// Lines that came too late for a run, and go to the next.
    late: VecDeque<String>,
}

impl<W: Write> Terminal<W> {
    pub(crate) fn new(lines: UnboundedReceiver<String>, screen: W) -> Self {
        Self { lines, screen, late: VecDeque::new() }
    }

    /// Takes requests until the input ends.
    pub(crate) async fn chat(&mut self, agent: &Agent) -> Result<()> {
        let mut conversation = Conversation::default();
        while let Some(request) = self.next_request().await? {
            let mut run = self.watch(agent.run(request).conversation(conversation)).await?;
            while *run.outcome() == Outcome::Paused {
                let pending = run.pending();
                let mut resume = agent.resume(run);
                for call in pending {
                    resume = resume.decide(&call.id, self.approve(&call).await?);
                }
                run = self.watch(resume).await?;
            }
            match run.answer() {
                Some(answer) => self.print(&format!("{answer}\n"))?,
                None => self.print(&format!("({})\n", run.outcome()))?,
            }
            conversation = run.conversation();
        }
        Ok(())
    }

    async fn next_request(&mut self) -> io::Result<Option<String>> {
        if let Some(line) = self.late.pop_front() {
            return Ok(Some(line));
        }
        loop {
            self.print("> ")?;
            let line = self.lines.recv().await;
            if !line.as_deref().is_some_and(is_blank) {
                return Ok(line);
            }
        }
    }

    /// Shows a run until it ends or pauses, and steers it with each line that is typed.
    async fn watch(&mut self, mut run: RunBuilder) -> Result<Run> {
        let steering = run.steering();
        let send = |line: String| (steering.send(line.clone()), line);
        let mut sent = Vec::from_iter(self.late.drain(..).map(send));
        let mut events = run.events();
        loop {
            tokio::select! {
                biased;
                Some(line) = self.lines.recv() => sent.extend((!is_blank(&line)).then(|| send(line))),
                event = events.next() => match event {
                    Some(event) => self.show(&event)?,
                    None => break,
                },
            }
        }
        let run = events.finish().await?;
        for (receipt, line) in sent {
            match receipt.await {
                Ok(()) => {}
                Err(SteeringError::TooLate) => self.late.push_back(line),
                Err(error) => self.print(&format!("({error})\n"))?,
            }
        }
        Ok(run)
    }

    fn show(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::Replied(reply) => reply
                .calls()
                .try_for_each(|call| self.print(&format!("  {} {}\n", call.name, call.arguments))),
            EventKind::InputChecked { decision: Decision::Deny(reason), .. } => {
                self.print(&format!("  not sent: {reason}\n"))
            }
            _ => Ok(()),
        }
    }

    async fn approve(&mut self, call: &CheckedCall) -> io::Result<Decision> {
        // What was typed before the question is no answer to it.
        while let Ok(line) = self.lines.try_recv() {
            self.late.extend((!is_blank(&line)).then_some(line));
        }
        self.print(&format!(
            "{} {:#}\nAllow it? [y/N, or say why not] ",
            call.name, call.arguments
        ))?;
        Ok(match self.lines.recv().await.unwrap_or_default().trim() {
            "y" | "Y" | "yes" => Decision::Allow,
            "" | "n" | "N" | "no" => Decision::Deny("The user said no.".into()),
            reason => Decision::Deny(reason.into()),
        })
    }

    /// All output goes through here, so that no model or file can send the terminal a command.
    fn print(&mut self, text: &str) -> io::Result<()> {
        self.screen.write_all(printable(text).as_bytes())?;
        self.screen.flush()
    }
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}
