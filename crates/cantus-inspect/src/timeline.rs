//! A run as a tree: each call under its step, and each sub-agent under its call.

use std::collections::{BTreeSet, HashMap};

use cantus_core::{
    event::{Event, EventKind, Outcome},
    model::Reply,
};
use serde::Serialize;

use crate::{
    Summary,
    facts::{self, Fact, Label},
    run_state::{EventContext, OpenCall},
    units::duration,
};

pub(crate) struct Timeline {
    /// In reading order: each item, then those below it.
    pub(crate) items: Vec<Item>,
    pub(crate) summary: Summary,
}

#[derive(Default)]
pub(crate) struct Item {
    pub(crate) depth: usize,
    pub(crate) kind: ItemKind,
    pub(crate) title: String,
    /// In microseconds of running time, which leaves out waiting.
    pub(crate) start: u64,
    pub(crate) time: Option<u64>,
    pub(crate) usage: Option<cantus_core::model::Usage>,
    pub(crate) marks: BTreeSet<Mark>,
    /// Why it failed or has no end, in a word or two.
    pub(crate) status: String,
    pub(crate) call_id: String,
    pub(crate) facts: Vec<Fact>,
    /// Whether it records a pause, a crash or a resume, which a diff ignores.
    pub(crate) is_interruption: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ItemKind {
    Start,
    Step,
    Call,
    Memory,
    #[default]
    Note,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    Failed,
    Coerced,
    Approval,
    Restarted,
}

impl Timeline {
    pub(crate) fn of(events: &[Event]) -> Self {
        let (mut summary, mut tree) = (Summary::new(), Tree::default());
        for event in events.iter().filter(|event| !matches!(event.kind, EventKind::Delta(_))) {
            if let Some(context) = summary.advance(event) {
                tree.add(event, &context, summary.run());
            }
        }
        let now = summary.state().running;
        for (_, call) in summary.state().open_calls() {
            tree.leave_open(call, now, if call.awaits_approval { "waiting" } else { "no result" });
        }
        if *summary.outcome() == Outcome::Unfinished {
            let facts = vec![Label::Outcome.text(Outcome::Unfinished.to_string())];
            tree.push(None, Item { facts, ..Item::new(ItemKind::End, "end", now) });
        }
        Self { items: tree.into_items(), summary }
    }
}

impl Item {
    fn new(kind: ItemKind, title: impl Into<String>, start: u64) -> Self {
        Self { kind, title: title.into(), start, ..Self::default() }
    }

    /// An item with no start event, which is taken to have begun at the agent's previous event.
    fn ending_at(context: &EventContext, kind: ItemKind, title: &str) -> Self {
        Self {
            time: Some(context.elapsed),
            ..Self::new(kind, title, context.now - context.elapsed)
        }
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "only these labels mark an item")]
    fn add_facts(&mut self, facts: Vec<Fact>) {
        self.marks.extend(facts.iter().filter_map(|fact| match fact.label {
            Label::Error => Some(Mark::Failed),
            Label::Coerced => Some(Mark::Coerced),
            Label::Approval => Some(Mark::Approval),
            _ => None,
        }));
        self.facts.extend(facts);
    }
}

/// Items by their index. A parent of `None` is the run itself.
#[derive(Default)]
struct Tree {
    items: Vec<Item>,
    children: HashMap<Option<usize>, Vec<usize>>,
    /// The item of each call, by its number.
    calls: HashMap<u64, usize>,
}

impl Tree {
    fn add(&mut self, event: &Event, context: &EventContext, root: &str) {
        let parent = context.caller.as_ref().map(|caller| self.call(caller, None, context.now));
        let last = self.last_below(parent);
        let request =
            last.filter(|last| context.ends_request && self.items[*last].kind == ItemKind::Step);
        if let Some(request) = request {
            self.items[request].time = Some(context.elapsed);
        }
        for call in &context.cut_off {
            self.leave_open(call, context.now, "cut off");
        }
        let mut facts = facts::of(&event.kind);
        facts.extend(facts::approval(&event.kind, &event.run, root));
        let step = || Item {
            status: "no reply".into(),
            is_interruption: true,
            ..Item::new(ItemKind::Step, format!("step {}", context.step), context.now)
        };
        let item = match &event.kind {
            EventKind::Started(setup) => Item::new(ItemKind::Start, &setup.agent, context.now),
            EventKind::Asked { .. } => step(),
            EventKind::Replied(_) | EventKind::Overflowed { .. } => {
                let at = request.unwrap_or_else(|| self.push(parent, step()));
                self.items[at].add_facts(facts);
                if let EventKind::Replied(reply) = &event.kind {
                    self.replied(at, reply, context);
                }
                return;
            }
            EventKind::CallChecked { .. }
            | EventKind::Decided { .. }
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::CallEnded { .. } => {
                let Some(call) = context.calls.first() else { return };
                let at = self.call(call, parent, context.now);
                self.items[at].add_facts(facts);
                return self.advance_call(at, &event.kind, call, context.now);
            }
            EventKind::Resumed { .. } => {
                if let Some(end) = last.filter(|last| self.items[*last].kind == ItemKind::End) {
                    let end = &mut self.items[end];
                    end.is_interruption = true;
                    if !end.marks.contains(&Mark::Failed) {
                        end.title = "pause".into();
                    }
                }
                let mut item = Item {
                    is_interruption: true,
                    ..Item::new(ItemKind::Note, "resumed", context.now)
                };
                if context.waited > 0 {
                    item.status = format!("after {}", duration(context.waited));
                }
                item
            }
            EventKind::Recalled { .. } => Item::ending_at(context, ItemKind::Memory, "recall"),
            EventKind::Remembered { .. } => Item::ending_at(context, ItemKind::Memory, "remember"),
            EventKind::Compacted { usage, .. } => {
                Item { usage: *usage, ..Item::ending_at(context, ItemKind::Memory, "compaction") }
            }
            EventKind::AnswerChecked { .. } => {
                Item::new(ItemKind::Note, "answer check", context.now)
            }
            EventKind::Ended { outcome, .. } => {
                let marks =
                    facts::is_failure(outcome).then_some(Mark::Failed).into_iter().collect();
                Item { marks, ..Item::new(ItemKind::End, "end", context.now) }
            }
            EventKind::Delta(_) | EventKind::Stopping { .. } => return,
            _ => return,
        };
        let at = self.push(parent, item);
        self.items[at].add_facts(facts);
    }

    fn replied(&mut self, at: usize, reply: &Reply, context: &EventContext) {
        let step = &mut self.items[at];
        (step.usage, step.status, step.is_interruption) = (reply.usage, String::new(), false);
        for (asked, call) in reply.calls().zip(&context.calls) {
            let at = self.call(call, Some(at), context.now);
            self.items[at].call_id.clone_from(&asked.id);
            self.items[at].facts.push(facts::arguments(asked));
        }
    }

    fn advance_call(&mut self, at: usize, kind: &EventKind, call: &OpenCall, now: u64) {
        let item = &mut self.items[at];
        if item.time.is_none() {
            item.start = now;
        }
        (item.title, item.time) = (call.name.to_string(), call.time(now));
        item.marks.extend((call.starts > 1).then_some(Mark::Restarted));
        let EventKind::CallEnded { result, .. } = kind else { return };
        item.status = result.failure.map(|failure| failure.to_string()).unwrap_or_default();
        self.end_sub_agent(at, now);
    }

    fn leave_open(&mut self, call: &OpenCall, now: u64, status: &str) {
        let at = self.call(call, None, now);
        (self.items[at].time, self.items[at].status) = (call.time(now), status.to_owned());
    }

    /// A sub-agent that was cancelled or timed out has no event for its end.
    fn end_sub_agent(&mut self, call: usize, now: u64) {
        if self.last_below(Some(call)).is_some_and(|last| self.items[last].kind != ItemKind::End) {
            let facts = vec![Label::Outcome.text("cut off")];
            let marks = [Mark::Failed].into();
            self.push(Some(call), Item { facts, marks, ..Item::new(ItemKind::End, "end", now) });
        }
    }

    /// The item of `call`, which goes below `parent` if it is new.
    fn call(&mut self, call: &OpenCall, parent: Option<usize>, now: u64) -> usize {
        if let Some(at) = self.calls.get(&call.number) {
            return *at;
        }
        let at = self.push(parent, Item::new(ItemKind::Call, &*call.name, now));
        self.calls.insert(call.number, at);
        at
    }

    fn last_below(&self, parent: Option<usize>) -> Option<usize> {
        self.children.get(&parent)?.last().copied()
    }

    fn push(&mut self, parent: Option<usize>, item: Item) -> usize {
        let depth = parent.map_or(0, |parent| self.items[parent].depth + 1);
        self.children.entry(parent).or_default().push(self.items.len());
        self.items.push(Item { depth, ..item });
        self.items.len() - 1
    }

    fn into_items(mut self) -> Vec<Item> {
        let (mut ordered, mut stack) = (Vec::with_capacity(self.items.len()), vec![None]);
        while let Some(at) = stack.pop() {
            ordered.extend(at.map(|at: usize| std::mem::take(&mut self.items[at])));
            stack.extend(self.children.remove(&at).into_iter().flatten().rev().map(Some));
        }
        ordered
    }
}
