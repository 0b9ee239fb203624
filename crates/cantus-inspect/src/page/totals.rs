//! Where a run's time, tokens and money went, by skill and by agent.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use cantus_core::model::Usage;
use serde::Serialize;

use crate::{
    timeline::{Item, ItemKind},
    units::{duration, number},
};

/// The `Table` of page.js.
#[derive(Serialize)]
pub(super) struct Table {
    columns: [&'static str; 6],
    /// The costliest in time first, each with the index of its slowest item.
    lines: Vec<([String; 6], usize)>,
}

#[derive(Default)]
struct Total {
    count: u64,
    time: u64,
    /// Its time and its index.
    slowest: Option<(u64, usize)>,
    usage: Usage,
    requests: u64,
    has_unknown_usage: bool,
}

impl Total {
    fn add(&mut self, at: usize, item: &Item) {
        let time = item.time.unwrap_or(0);
        (self.count, self.time) = (self.count + 1, self.time.saturating_add(time));
        self.slowest = self.slowest.filter(|(slowest, _)| *slowest >= time).or(Some((time, at)));
    }

    fn spend(&mut self, usage: Option<Usage>) {
        self.usage += usage.unwrap_or_default();
        (self.requests, self.has_unknown_usage) =
            (self.requests + 1, self.has_unknown_usage || usage.is_none());
    }

    fn line(&self, name: &str) -> ([String; 6], usize) {
        let (slowest, at) = self.slowest.unwrap_or_default();
        let (tokens, cost) = match (self.requests, self.has_unknown_usage) {
            (0, _) => Default::default(),
            (_, true) => (format!("{}+?", number(self.usage.total())), "?".into()),
            (_, false) => (
                number(self.usage.total()),
                self.usage.cost().map_or("?".into(), |cost| cost.to_string()),
            ),
        };
        (
            [name.into(), number(self.count), duration(self.time), duration(slowest), tokens, cost],
            at,
        )
    }
}

/// A skill's tokens are those of the agents below its calls. An agent's are its own requests'.
pub(super) fn of(items: &[Item]) -> [Table; 2] {
    let (mut skills, mut agents) = (BTreeMap::<&str, Total>::new(), BTreeMap::<&str, Total>::new());
    // The items above this one, and the agent that last started at each depth.
    let (mut above, mut started) = (Vec::<&Item>::new(), HashMap::new());
    for (at, item) in items.iter().enumerate() {
        above.truncate(item.depth);
        if item.kind == ItemKind::Start {
            started.insert(item.depth, item.title.as_str());
        } else if item.kind == ItemKind::Call {
            skills.entry(&item.title).or_default().add(at, item);
        } else if item.kind == ItemKind::Step || item.usage.is_some() {
            let name = Some(item.agent.as_str())
                .filter(|it| !it.is_empty())
                .or(started.get(&item.depth).copied());
            let agent = agents.entry(name.unwrap_or_default()).or_default();
            agent.add(at, item);
            agent.spend(item.usage);
            let callers =
                above.iter().filter(|it| it.kind == ItemKind::Call).map(|it| it.title.as_str());
            for skill in callers.collect::<HashSet<_>>() {
                skills.entry(skill).or_default().spend(item.usage);
            }
        }
        above.push(item);
    }
    [(["Skill", "Calls"], skills), (["Agent", "Requests"], agents)].map(
        |([name, count], totals)| {
            let mut totals = Vec::from_iter(totals);
            totals.sort_by_key(|(_, total)| Reverse(total.time));
            let lines = totals.iter().map(|(name, total)| total.line(name)).collect();
            Table { columns: [name, count, "Time", "Slowest", "Tokens", "Cost"], lines }
        },
    )
}
