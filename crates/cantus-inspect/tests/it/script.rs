//! Writes a run's events, each some milliseconds after the one before.

use cantus_core::event::{Event, Limits};
use cantus_inspect::{Inspector, Summary};
use serde_json::{Value, json};

pub(crate) const DAY: u64 = 86_400_000;

#[derive(Clone, Default)]
pub(crate) struct Script {
    pub(crate) events: Vec<Event>,
    run: String,
    parent: Option<String>,
    time: u64,
}

impl Script {
    /// The run `r`, just started.
    pub(crate) fn new() -> Self {
        Self::default().by("r").started("Hi")
    }

    /// The run that the next events belong to.
    pub(crate) fn by(self, run: &str) -> Self {
        Self { run: run.to_owned(), parent: None, ..self }
    }

    /// Gives the next events' run the `parent` whose skill started it.
    pub(crate) fn within(self, parent: &str) -> Self {
        Self { parent: Some(parent.to_owned()), ..self }
    }

    pub(crate) fn after(self, millis: u64) -> Self {
        self.at(|time| time.saturating_add(millis * 1_000))
    }

    pub(crate) fn at(self, time: impl FnOnce(u64) -> u64) -> Self {
        Self { time: time(self.time), ..self }
    }

    pub(crate) fn event(mut self, kind: Value) -> Self {
        let above = self.run.rsplit_once('/').map(|(parent, _)| parent);
        let parent = self.parent.as_deref().or(above);
        let event = json!({"run": self.run, "parent": parent, "time": self.time, "kind": kind});
        self.events.push(serde_json::from_value(event).unwrap());
        self
    }

    pub(crate) fn started(self, input: &str) -> Self {
        self.event(json!({"started": setup("agent", input)}))
    }

    pub(crate) fn steered(self, text: &str) -> Self {
        self.event(json!({"steered": {"message": {"role": "user", "parts": [{"text": text}]}}}))
    }

    pub(crate) fn resumed(self) -> Self {
        self.event(json!({"resumed": {"model": "m", "limits": Limits::default()}}))
    }

    pub(crate) fn asked(self, step: u32) -> Self {
        self.event(json!({"asked": {"step": step}}))
    }

    pub(crate) fn replied(self, parts: Value, usage: Value) -> Self {
        self.event(json!({"replied": {"parts": parts, "finish": "complete", "usage": usage}}))
    }

    /// A step of 100 ms and 10 + 1 tokens, with calls given as id, name and arguments.
    pub(crate) fn calls(self, step: u32, calls: &[(&str, &str, &str)]) -> Self {
        let part = |(id, name, arguments): &_| json!({"call": {"id": id, "name": name, "arguments": arguments}});
        self.asked(step).after(100).replied(calls.iter().map(part).collect(), usage(10, 1))
    }

    pub(crate) fn answers(self, step: u32, text: &str) -> Self {
        self.asked(step).after(100).replied(json!([{"text": text}]), usage(10, 1)).ended("answered")
    }

    pub(crate) fn checked(self, id: &str, needs_approval: bool) -> Self {
        self.event(json!({"call_checked": {"id": id, "recovery": "repeat", "needs_approval": needs_approval}}))
    }

    /// `call_started` or `call_paused`.
    pub(crate) fn call(self, what: &str, id: &str) -> Self {
        self.event(json!({format!("call_{what}"): {"id": id}}))
    }

    pub(crate) fn runs(self, id: &str) -> Self {
        self.checked(id, false).call("started", id)
    }

    pub(crate) fn decided(self, id: &str, decision: Value) -> Self {
        self.event(json!({"decided": {"id": id, "decision": decision}}))
    }

    /// The usage is that of a sub-agent's step, which must never count again.
    pub(crate) fn gives(self, id: &str, name: &str, text: &str, failure: Option<&str>) -> Self {
        let result = json!({"id": id, "name": name, "parts": [{"text": text}], "failure": failure});
        self.event(json!({"call_ended": {"result": result, "usage": usage(10, 1)}}))
    }

    pub(crate) fn ended(self, outcome: impl Into<Value>) -> Self {
        self.event(json!({"ended": {"outcome": outcome.into()}}))
    }

    pub(crate) fn summary(&self) -> Summary {
        self.events.iter().collect()
    }

    /// The page's rows: each one's depth as dots, its title, its status and its time.
    pub(crate) fn rows(&self) -> String {
        let row = |item: &Value| {
            let dots = ". ".repeat(item["depth"].as_u64().unwrap() as usize);
            let [title, status, time] =
                ["title", "status", "time"].map(|key| item[key].as_str().unwrap());
            let cells =
                Vec::from_iter([title, status, time].into_iter().filter(|cell| !cell.is_empty()));
            format!("{dots}{}\n", cells.join(" · "))
        };
        let run: Value = serde_json::from_str(&self.page_data()).unwrap();
        run["items"].as_array().unwrap().iter().map(row).collect()
    }

    /// The JSON that the page holds.
    pub(crate) fn page_data(&self) -> String {
        let mut page = Vec::new();
        Inspector::new(&self.events).html_to(&mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        let (_, embedded) = page.split_once("type=\"application/json\">").unwrap();
        embedded.split_once('<').unwrap().0.to_owned()
    }

    pub(crate) fn replay(&self) -> String {
        let mut text = Vec::new();
        Inspector::new(&self.events).replay_to(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    }
}

pub(crate) fn setup(agent: &str, input: &str) -> Value {
    json!({
        "agent": agent, "model": "m", "system": "", "skills": [], "history": [], "scope": "",
        "input": {"role": "user", "parts": [{"text": input}]}, "memory": false, "limits": Limits::default(),
    })
}

pub(crate) fn usage(input: u64, output: u64) -> Value {
    json!({"input": input, "cached": 0, "output": output})
}

/// Two sub-agents at once. One answers, and the other is cut off in the middle of a call.
#[rustfmt::skip]
pub(crate) fn delegation() -> Script {
    Script::new().calls(1, &[("a", "ask", "{}"), ("b", "ask", "{}")]).runs("a").runs("b")
        .by("r/a").started("First")
        .by("r/b").started("Second").calls(1, &[("c", "slow", "{}")]).runs("c")
        .by("r/a").answers(1, "One")
        .by("r").gives("a", "ask", "One", None)
        .after(800).event(json!({"stopping": {"outcome": "out_of_time"}}))
        .gives("b", "ask", "Unknown", Some("interrupted")).ended("out_of_time")
}

/// A call that waits three days for approval, and starts twice because of a crash.
#[rustfmt::skip]
pub(crate) fn interrupted() -> Script {
    Script::new().calls(1, &[("a", "pay", "{}"), ("b", "look", "{}")]).checked("a", true).checked("b", true)
        .ended("paused")
        .after(3 * DAY).resumed().decided("a", json!("allow")).decided("b", json!("allow"))
        .call("started", "a").call("started", "b").after(30).gives("b", "look", "Seen", None)
        .after(DAY).resumed().after(5).call("started", "a").after(40).gives("a", "pay", "Paid", None)
        .answers(2, "Done")
}
