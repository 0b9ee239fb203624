//! A run as a tree: each call under its step, and each sub-agent under its call.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::RangeInclusive,
};

use cantus_core::{
    event::{Decision, Event, EventKind, Outcome},
    model::Reply,
};
use serde::Serialize;

use crate::{
    Summary,
    facts::{self, Fact, Label},
    run_state::{EventContext, OpenCall},
    units::duration,
};

const PLAN: &str = "plan";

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
    /// With the ids of the calls that lead to it, as a decision on it takes it.
    pub(crate) call_id: String,
    /// Whether it is a call that a decision or a result from outside would move on.
    pub(crate) is_pending: bool,
    /// For a step after a handoff, the agent that took it.
    pub(crate) agent: String,
    /// For an item of a run that a skill started, that run's place among its call's, from 1.
    pub(crate) ordinal: u64,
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
    /// A guard, a plan, a steering message or a handoff.
    Control,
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
    Deferred,
    Guarded,
    Restarted,
}

impl Timeline {
    pub(crate) fn of(events: &[Event]) -> Self {
        let (mut summary, mut tree) = (Summary::new(), Tree::default());
        for event in events {
            if let Some(context) = summary.advance(event)
                && !matches!(event.kind, EventKind::Delta(_))
            {
                tree.add(event, &context, summary.run());
            }
        }
        let now = summary.state().running;
        for (_, call) in summary.state().open_calls() {
            let status = match (call.awaits_approval, call.awaits_result, call.is_paused) {
                (true, ..) => "waits for approval",
                (_, true, _) => "waits for its result",
                (.., true) => "waiting",
                _ => "no result",
            };
            let item = tree.leave_open(call, now, status);
            item.is_pending =
                (call.awaits_approval || call.awaits_result) && !call.is_within_a_skill;
        }
        if *summary.outcome() == Outcome::Unfinished {
            let facts = vec![Label::Outcome.text(Outcome::Unfinished.to_string())];
            tree.push(Place::default(), Item { facts, ..Item::new(ItemKind::End, "end", now) });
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

    fn of_guard(context: &EventContext, title: &str, decision: &Decision) -> Self {
        let mark = (*decision != Decision::Allow).then_some(Mark::Guarded);
        Self::ending_at(context, ItemKind::Control, title).marked(mark)
    }

    fn marked(mut self, mark: Option<Mark>) -> Self {
        self.marks.extend(mark);
        self
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "only these labels mark an item")]
    fn add_facts(&mut self, facts: Vec<Fact>) {
        self.marks.extend(facts.iter().filter_map(|fact| match fact.label {
            Label::Error => Some(Mark::Failed),
            Label::Coerced => Some(Mark::Coerced),
            Label::Approval => Some(Mark::Approval),
            Label::Deferred => Some(Mark::Deferred),
            _ => None,
        }));
        self.facts.extend(facts);
    }
}

/// Where items go. The runs that one call started are kept apart, since their events interleave.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// `None` is the run itself.
    parent: Option<usize>,
    ordinal: u64,
}

impl Place {
    fn below(parent: usize) -> Self {
        Self { parent: Some(parent), ordinal: 0 }
    }

    fn all_of(parent: Option<usize>) -> RangeInclusive<Self> {
        Self { parent, ordinal: 0 }..=Self { parent, ordinal: u64::MAX }
    }
}

/// The items in one place.
#[derive(Default)]
struct Branch {
    items: Vec<usize>,
    /// The last item that is no steering message, since one of those can come at any time.
    last: Option<usize>,
    /// The step that was cut short, which a resume takes again.
    cut_short: Option<usize>,
    /// The agent that the conversation was last handed to.
    agent: String,
}

/// Items by their index.
#[derive(Default)]
struct Tree {
    items: Vec<Item>,
    branches: BTreeMap<Place, Branch>,
    /// The item of each call, by its number.
    calls: HashMap<u64, usize>,
}

impl Tree {
    fn add(&mut self, event: &Event, context: &EventContext, root: &str) {
        let caller = context.caller.as_ref();
        let parent = caller.map(|caller| self.call(caller, Place::default(), context.now));
        let place = Place { parent, ordinal: context.ordinal };
        let Branch { last, agent, .. } = self.branch(place);
        let (last, agent) = (*last, agent.clone());
        let request =
            last.filter(|last| context.ends_request && self.items[*last].kind == ItemKind::Step);
        if let Some(request) = request {
            self.items[request].time = Some(context.elapsed);
            if let EventKind::Stopping { outcome: Outcome::Failed(error), .. }
            | EventKind::Ended { outcome: Outcome::Failed(error), .. } = &event.kind
            {
                self.items[request].add_facts(vec![Label::Error.text(error)]);
            }
        }
        for call in &context.cut_off {
            self.leave_open(call, context.now, "cut off");
        }
        let facts = facts::of(event, context, root);
        let step = || Item {
            agent,
            status: "no reply".into(),
            is_interruption: true,
            ..Item::new(ItemKind::Step, format!("step {}", context.step), context.now)
        };
        let item = match &event.kind {
            EventKind::Started(setup) => Item::new(ItemKind::Start, &setup.agent, context.now),
            EventKind::Steered { .. } => {
                self.push(
                    place,
                    Item { facts, ..Item::new(ItemKind::Control, "steering", context.now) },
                );
                return self.branch(place).last = last;
            }
            EventKind::InputChecked { decision, .. } => {
                Item::of_guard(context, "input guard", decision)
            }
            EventKind::AnswerGuarded { decision, .. } => {
                Item::of_guard(context, "answer guard", decision)
            }
            EventKind::TurnPlanned { .. } if facts.is_empty() => return,
            EventKind::TurnPlanned { .. } => Item::ending_at(context, ItemKind::Control, PLAN),
            EventKind::HandedOff(setup) => {
                self.branch(place).agent.clone_from(&setup.agent);
                Item::new(ItemKind::Control, "handoff", context.now)
            }
            EventKind::Asked { .. } => {
                // The number lets a diff pair it with the other run's plan for the same step.
                if let Some(plan) = last.map(|last| &mut self.items[last])
                    && plan.kind == ItemKind::Control
                    && plan.title == PLAN
                {
                    plan.title = format!("{PLAN} for step {}", context.step);
                }
                step()
            }
            EventKind::Replied(_) | EventKind::Overflowed { .. } | EventKind::CutShort { .. } => {
                let at = request.unwrap_or_else(|| self.push(place, step()));
                self.items[at].add_facts(facts);
                if let EventKind::Replied(reply) = &event.kind {
                    self.replied(at, reply, context, event.run.get(root.len() + 1..));
                } else if let EventKind::CutShort { .. } = event.kind {
                    (self.items[at].status, self.items[at].is_interruption) =
                        ("cut short".into(), false);
                    self.branch(place).cut_short = Some(at);
                }
                return;
            }
            EventKind::CallChecked { .. }
            | EventKind::Decided { .. }
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::CallDeferred { .. }
            | EventKind::CallAnswered { .. }
            | EventKind::CallEnded { .. } => {
                let Some(call) = context.calls.first() else { return };
                let at = self.call(call, place, context.now);
                if let EventKind::Decided { decision: Decision::Change(_), .. } = event.kind {
                    facts::mark_proposed(&mut self.items[at].facts);
                }
                self.items[at].add_facts(facts);
                return self.advance_call(at, &event.kind, call, context.now);
            }
            EventKind::Resumed { .. } => {
                if let Some(step) = self.branch(place).cut_short.take() {
                    self.items[step].is_interruption = true;
                }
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
            EventKind::Retrieved { .. } => Item::ending_at(context, ItemKind::Memory, "retrieval"),
            EventKind::Cited { .. } => Item::new(ItemKind::Note, "citations", context.now),
            EventKind::Remembered { .. } => Item::ending_at(context, ItemKind::Memory, "remember"),
            EventKind::Compacted { usage, .. } => {
                Item { usage: *usage, ..Item::ending_at(context, ItemKind::Memory, "compaction") }
            }
            EventKind::AnswerChecked { .. } => {
                Item::new(ItemKind::Note, "answer check", context.now)
            }
            EventKind::Ended { outcome, .. } => Item::new(ItemKind::End, "end", context.now)
                .marked(facts::is_failure(outcome).then_some(Mark::Failed)),
            EventKind::Delta(_) | EventKind::Stopping { .. } => return,
            _ => return,
        };
        let at = self.push(place, item);
        self.items[at].add_facts(facts);
    }

    /// `path` leads to a sub-agent from the run itself.
    fn replied(&mut self, at: usize, reply: &Reply, context: &EventContext, path: Option<&str>) {
        let step = &mut self.items[at];
        (step.usage, step.status, step.is_interruption) = (reply.usage, String::new(), false);
        for (asked, call) in reply.calls().zip(&context.calls) {
            let at = self.call(call, Place::below(at), context.now);
            self.items[at].call_id =
                path.map_or_else(|| asked.id.clone(), |path| format!("{path}/{}", asked.id));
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
        self.end_sub_agents(at, now);
    }

    fn leave_open(&mut self, call: &OpenCall, now: u64, status: &str) -> &mut Item {
        let at = self.call(call, Place::default(), now);
        (self.items[at].time, self.items[at].status) = (call.time(now), status.to_owned());
        &mut self.items[at]
    }

    /// A sub-agent whose caller gave up on it may have no event for its end.
    fn end_sub_agents(&mut self, call: usize, now: u64) {
        let unended = self.branches.range(Place::all_of(Some(call))).filter(|(_, branch)| {
            branch.last.is_some_and(|last| self.items[last].kind != ItemKind::End)
        });
        for place in Vec::from_iter(unended.map(|(place, _)| *place)) {
            let facts = vec![Label::Outcome.text("cut off")];
            let end = Item { facts, ..Item::new(ItemKind::End, "end", now) };
            self.push(place, end.marked(Some(Mark::Failed)));
        }
    }

    /// The item of `call`, which goes in `place` if it is new.
    fn call(&mut self, call: &OpenCall, place: Place, now: u64) -> usize {
        if let Some(at) = self.calls.get(&call.number) {
            return *at;
        }
        let at = self.push(place, Item::new(ItemKind::Call, &*call.name, now));
        self.calls.insert(call.number, at);
        at
    }

    fn branch(&mut self, place: Place) -> &mut Branch {
        self.branches.entry(place).or_default()
    }

    fn push(&mut self, place: Place, item: Item) -> usize {
        let (at, depth) =
            (self.items.len(), place.parent.map_or(0, |parent| self.items[parent].depth + 1));
        self.items.push(Item { depth, ordinal: place.ordinal, ..item });
        let branch = self.branch(place);
        branch.items.push(at);
        branch.last = Some(at);
        at
    }

    fn into_items(mut self) -> Vec<Item> {
        let (mut ordered, mut stack) = (Vec::with_capacity(self.items.len()), vec![None]);
        while let Some(at) = stack.pop() {
            ordered.extend(at.map(|at: usize| std::mem::take(&mut self.items[at])));
            let below =
                self.branches.range(Place::all_of(at)).flat_map(|(_, branch)| &branch.items);
            stack.extend(below.rev().copied().map(Some));
        }
        ordered
    }
}
