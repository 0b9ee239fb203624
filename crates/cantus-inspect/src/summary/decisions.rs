//! What guards, hooks, handoffs and the user's later messages did to a run and its sub-agents.

use cantus_core::event::{Decision, EventKind, TurnSettings};
use serde::Serialize;

use crate::units::{count, number};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Decisions {
    handoffs: u64,
    steering_messages: u64,
    planned_steps: u64,
    replies_cut_short: u64,
    guards: Guards,
}

/// Leaves out what was allowed, since a steering message is allowed where there is no guard too.
#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Guards {
    changed: u64,
    denied: u64,
    stopped: u64,
}

impl Decisions {
    pub(super) fn add(&mut self, kind: &EventKind) {
        self.handoffs += u64::from(matches!(kind, EventKind::HandedOff(_)));
        self.steering_messages += u64::from(matches!(kind, EventKind::Steered { .. }));
        self.replies_cut_short += u64::from(matches!(kind, EventKind::CutShort { .. }));
        if let EventKind::TurnPlanned { settings, .. } = kind {
            self.planned_steps += u64::from(*settings != TurnSettings::new());
        } else if let EventKind::InputChecked { decision, .. }
        | EventKind::AnswerGuarded { decision, .. } = kind
        {
            self.guards.changed += u64::from(matches!(decision, Decision::Change(_)));
            self.guards.denied += u64::from(matches!(decision, Decision::Deny(_)));
            self.guards.stopped += u64::from(matches!(decision, Decision::Stop(_)));
        }
    }

    /// The figures that are not zero, each with its label.
    pub(super) fn figures(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let Guards { changed, denied, stopped } = self.guards;
        let verdicts = [(changed, "changed"), (denied, "denied"), (stopped, "stopped")];
        let verdicts = verdicts.into_iter().filter(|(times, _)| *times > 0);
        let verdicts =
            Vec::from_iter(verdicts.map(|(times, what)| format!("{} {what}", number(times))));
        [
            (self.handoffs, "handoffs", number(self.handoffs)),
            (self.steering_messages, "steering", count(self.steering_messages, "message")),
            (changed + denied + stopped, "guards", verdicts.join(", ")),
            (self.planned_steps, "planned", count(self.planned_steps, "step")),
            (self.replies_cut_short, "cut short", count(self.replies_cut_short, "step")),
        ]
        .into_iter()
        .filter_map(|(times, label, text)| (times > 0).then_some((label, text)))
    }
}
