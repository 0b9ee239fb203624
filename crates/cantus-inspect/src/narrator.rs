//! The replay: a run in words, one event at a time.

use std::io::{self, Write};

use cantus_core::{
    CallResult,
    event::{Event, EventKind, Outcome, Setup},
    model::Reply,
};

use crate::{
    Summary,
    facts::{self, Fact, Form, Label},
    run_state::{EventContext, OpenCall},
    terminal::{Palette, Style, one_line, printable},
    units::{count, duration, spent},
};

/// The width of the column of labels.
const LABEL: usize = 11;

/// The deepest indent, which is more than agents can nest.
const MAX_INDENT: usize = 16;

/// Tells a run step by step as its events come, in constant memory.
///
/// It is what [`Inspector::replay`](crate::Inspector::replay) uses. Use it directly for a live run,
/// or for a journal too long to hold in memory. It follows the run of the first event, and leaves
/// out events of other runs.
#[derive(Debug)]
pub struct Narrator<W> {
    out: W,
    summary: Summary,
    lines: Lines,
}

impl<W: Write> Narrator<W> {
    /// A narrator that writes plain text to `out`, with one write for each event.
    pub fn new(out: W) -> Self {
        Self { out, summary: Summary::new(), lines: Lines::default() }
    }

    /// Turns ANSI colours on or off.
    #[must_use]
    pub fn with_color(mut self, is_on: bool) -> Self {
        self.lines.palette = Palette { is_on };
        self
    }

    /// Tells the next event.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn tell(&mut self, event: &Event) -> io::Result<()> {
        if let Some(context) = self.summary.advance(event) {
            self.lines.event(event, &context, &self.summary);
        }
        self.write()
    }

    /// Writes the outcome `unfinished` if the run has no end, and flushes the writer.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn finish(mut self) -> io::Result<()> {
        self.lines.switch_agent(&EventContext::default());
        if *self.summary.outcome() == Outcome::Unfinished {
            self.lines.outcome(&Outcome::Unfinished, Some(&self.summary));
            for (_, call) in self.summary.state().open_calls() {
                let label = if call.awaits_result { "waiting" } else { "no result" };
                self.lines.entry(Style::Yellow, label, &title(call), "");
            }
        }
        if let Some(remark) = self.summary.foreign_events_note() {
            self.lines.entry(Style::Yellow, "left out", &remark, "");
        }
        self.write()?;
        self.out.flush()
    }

    fn write(&mut self) -> io::Result<()> {
        self.out.write_all(std::mem::take(&mut self.lines.text).as_bytes())
    }
}

/// The text that is yet to be written.
#[derive(Debug, Default)]
struct Lines {
    text: String,
    palette: Palette,
    indent: String,
    /// For a sub-agent's event, the title of the call that it is part of.
    speaker: Option<String>,
    /// The `speaker` of the last line.
    last_speaker: Option<String>,
}

impl Lines {
    fn event(&mut self, event: &Event, context: &EventContext, summary: &Summary) {
        self.switch_agent(context);
        if let EventKind::CutShort { .. } = event.kind {
            self.step(context, "cut short");
        } else if context.ends_request && !matches!(event.kind, EventKind::Replied(_)) {
            self.step(context, "no reply");
        }
        let mut facts = facts::of(event, context, summary.run());
        if matches!(event.kind, EventKind::CallChecked { needs_approval: true, .. }) {
            facts::mark_proposed(&mut facts);
        }
        let call = context.calls.first();
        match &event.kind {
            EventKind::Started(setup) => self.started(&event.run, setup, facts),
            EventKind::HandedOff(setup) => {
                if context.depth == 0 {
                    self.line("");
                }
                self.introduce("handed off", setup, facts);
            }
            EventKind::Resumed { model, .. } if context.depth == 0 => {
                let details = match context.waited {
                    0 => model.clone(),
                    waited => format!("after {} · {model}", duration(waited)),
                };
                self.line("");
                self.heading(Style::Bold, "resumed", &details);
            }
            EventKind::Resumed { .. } => {}
            EventKind::Replied(reply) => self.replied(reply, context, &facts),
            EventKind::CallStarted { .. } => {
                if let Some(call) = call.filter(|call| call.starts > 1) {
                    self.entry(Style::Yellow, "restarted", &title(call), "");
                }
            }
            EventKind::CallEnded { result, .. } => {
                if let Some(call) = call {
                    self.call_ended(call, result, context);
                }
                self.facts(&facts, call);
            }
            EventKind::Remembered { .. } => {
                self.entry(Style::Dim, "remembered", "the question and its answer", "");
            }
            EventKind::Ended { outcome, .. } => {
                self.outcome(outcome, (context.depth == 0).then_some(summary));
            }
            EventKind::Recalled { .. }
            | EventKind::Retrieved { .. }
            | EventKind::Cited { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::CallChecked { .. }
            | EventKind::Decided { .. }
            | EventKind::CallPaused { .. }
            | EventKind::CallDeferred { .. }
            | EventKind::CallAnswered { .. }
            | EventKind::Steered { .. }
            | EventKind::InputChecked { .. }
            | EventKind::TurnPlanned { .. }
            | EventKind::AnswerGuarded { .. }
            | EventKind::CutShort { .. }
            | EventKind::AnswerChecked { .. }
            | EventKind::Stopping { .. } => self.facts(&facts, call),
            _ => self.facts(&facts, call),
        }
    }

    fn call_ended(&mut self, call: &OpenCall, result: &CallResult, context: &EventContext) {
        for lost in &context.cut_off {
            self.entry(Style::Yellow, "cut off", &title(lost), "");
        }
        let mut details = vec![title(call)];
        details.extend(result.failure.map(|failure| failure.to_string()));
        details.extend(call.time(context.now).map(duration));
        let (style, label) = match result.failure {
            Some(_) => (Style::Red, "failed"),
            None => (Style::Green, "result"),
        };
        self.entry(style, label, &details.join(" · "), "");
    }

    fn started(&mut self, run: &str, setup: &Setup, facts: Vec<Fact>) {
        self.last_speaker.clone_from(&self.speaker);
        let name = self.speaker.clone().unwrap_or_else(|| format!("run {run}"));
        self.introduce(&name, setup, facts);
    }

    fn introduce(&mut self, name: &str, setup: &Setup, mut facts: Vec<Fact>) {
        self.heading(Style::Bold, name, &format!("{} · {}", setup.agent, setup.model));
        if !setup.skills.is_empty() {
            let names = Vec::from_iter(setup.skills.iter().map(|spec| spec.name.as_str()));
            self.entry(Style::Dim, "skills", &names.join(", "), "");
        }
        if !setup.history.is_empty() {
            self.entry(Style::Dim, "history", &count(setup.history.len() as u64, "message"), "");
        }
        facts.retain(|fact| matches!(fact.label, Label::User | Label::System | Label::Fork));
        facts.sort_by_key(|fact| fact.label == Label::User);
        self.facts(&facts, None);
    }

    fn replied(&mut self, reply: &Reply, context: &EventContext, facts: &[Fact]) {
        self.step(context, &reply.usage.map_or_else(|| "tokens unknown".to_owned(), spent));
        self.facts(facts, None);
        for (asked, call) in reply.calls().zip(&context.calls) {
            self.entry(Style::Cyan, "call", &title(call), &asked.arguments);
        }
    }

    fn step(&mut self, context: &EventContext, details: &str) {
        if context.depth == 0 {
            self.line("");
        }
        let details = format!("{} · {details}", duration(context.elapsed));
        self.heading(Style::Bold, &format!("step {}", context.step), &details);
    }

    fn outcome(&mut self, outcome: &Outcome, totals: Option<&Summary>) {
        let style = if *outcome == Outcome::Answered {
            Style::Green
        } else if facts::is_failure(outcome) {
            Style::Red
        } else {
            Style::Yellow
        };
        if totals.is_some() {
            self.line("");
        }
        self.heading(
            style,
            &outcome.to_string(),
            &totals.map(Summary::in_brief).unwrap_or_default(),
        );
    }

    fn facts(&mut self, facts: &[Fact], call: Option<&OpenCall>) {
        facts.iter().for_each(|fact| self.fact(fact, call));
    }

    fn fact(&mut self, fact: &Fact, call: Option<&OpenCall>) {
        #[expect(clippy::wildcard_enum_match_arm, reason = "yellow is the default colour")]
        let style = match fact.label {
            Label::Error | Label::Stop | Label::Finish => Style::Red,
            Label::User | Label::Steering | Label::Text => Style::Cyan,
            Label::System
            | Label::Fork
            | Label::Proposed
            | Label::Received
            | Label::Recalled
            | Label::Passage
            | Label::Cited
            | Label::Source
            | Label::Mode
            | Label::Progress => Style::Dim,
            _ => Style::Yellow,
        };
        let is_too_long = fact.form == Form::Image || fact.label == Label::Kept;
        let text = match (if is_too_long { "" } else { &fact.text }, one_line(&fact.note)) {
            (text, note) if note.is_empty() => text.to_owned(),
            ("", note) => format!("({note})"),
            (text, note) => format!("{text} ({note})"),
        };
        match (fact.label, call) {
            (Label::Result | Label::Error, Some(_)) => self.entry(style, "", "", &text),
            (label, Some(call)) => {
                self.entry(style, &label.name(), &format!("#{}", call.number), &text)
            }
            (label, None) => self.entry(style, &label.name(), "", &text),
        }
    }

    fn switch_agent(&mut self, context: &EventContext) {
        self.indent = self.palette.paint(Style::Dim, "  │ ").repeat(context.depth.min(MAX_INDENT));
        self.speaker = context.caller.as_ref().map(|call| match context.ordinal {
            0 => title(call),
            ordinal => format!("{}, run {ordinal}", title(call)),
        });
    }

    fn heading(&mut self, style: Style, name: &str, details: &str) {
        let mut line = self.palette.paint(style, one_line(name));
        if !details.is_empty() {
            line += &self.palette.paint(Style::Dim, format_args!(" · {}", one_line(details)));
        }
        self.line(&line);
    }

    /// Writes a label, then `lead` on one line, then `text`. Later lines of `text` are indented
    /// past the labels, so that they cannot be mistaken for entries.
    fn entry(&mut self, style: Style, label: &str, lead: &str, text: &str) {
        let mut label = self.palette.paint(style, format_args!("{label:LABEL$}"));
        let space = if lead.is_empty() || text.is_empty() { "" } else { " " };
        for line in format!("{}{space}{text}", one_line(lead)).lines() {
            let line = format!("  {label}{}", printable(line).replace('\t', "    "));
            self.line(line.trim_end());
            label = " ".repeat(LABEL);
        }
    }

    /// The lines of concurrent sub-agents interleave, so each is named again when its lines resume.
    fn line(&mut self, line: &str) {
        if self.speaker != self.last_speaker {
            self.last_speaker.clone_from(&self.speaker);
            if let Some(speaker) = self.speaker.clone() {
                self.heading(Style::Bold, &speaker, "goes on");
            }
        }
        self.text.extend([&self.indent, line, "\n"]);
    }
}

fn title(call: &OpenCall) -> String {
    format!("#{} {}", call.number, call.name).trim_end().to_owned()
}
