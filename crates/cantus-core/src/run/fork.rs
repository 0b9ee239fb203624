use std::sync::Arc;

use crate::{
    CallResult, Output,
    event::{Event, EventKind, Setup},
    machine::drop_opaque,
};

/// A [copy of a run](crate::Run::fork) up to one of its steps. The agent that
/// [resumes](crate::Agent::resume) it brings its own model, system prompt, skills and limits,
/// and the run gets a new id.
#[derive(Clone, Debug)]
pub struct Fork {
    events: Vec<Event>,
    step: u32,
    results: Vec<(String, Vec<crate::Part>)>,
}

impl Fork {
    pub(super) fn new(events: Vec<Event>, step: u32) -> Self {
        Self { events, step, results: Vec::new() }
    }

    /// Shows the model `output` as what the call `id`, of an earlier step, gave.
    #[must_use]
    pub fn with_result(mut self, id: impl Into<String>, output: impl Into<Output>) -> Self {
        self.results.push((id.into(), output.into().into_parts()));
        self
    }

    /// Drops the events from its step on.
    pub(crate) fn truncate(&mut self) -> Result<(), String> {
        let step = self.step;
        let asked =
            |event: &Event| event.parent.is_none() && event.kind == EventKind::Asked { step };
        let end = self.events.iter().position(asked);
        self.events.truncate(end.ok_or_else(|| format!("the run has no step {step}"))?);
        // The agent that resumes the fork plans that turn by itself.
        self.events.pop_if(|last| matches!(last.kind, EventKind::TurnPlanned { .. }));
        Ok(())
    }

    /// What the run started from, and then what it went on from after each handoff.
    pub(crate) fn setups(&self) -> Vec<Arc<Setup>> {
        let setup = |event: &Event| {
            let (EventKind::Started(setup) | EventKind::HandedOff(setup)) = &event.kind else {
                return None;
            };
            Some(setup.clone())
        };
        self.events.iter().filter(|event| event.parent.is_none()).filter_map(setup).collect()
    }

    /// The events of the new run `id`, with `renewed` in place of its [`setups`](Self::setups).
    pub(crate) fn into_events(self, id: &str, renewed: Vec<Setup>) -> Result<Vec<Event>, String> {
        let Self { mut events, step, results } = self;
        let mut is_edited = !results.is_empty();
        for (call, parts) in results {
            let result = events.iter_mut().find_map(|event| result_of(event, &call));
            let missing = || format!("no call `{call}` ended before step {step}");
            let result = result.ok_or_else(missing)?;
            (result.parts, result.failure) = (parts, None);
        }

        let (old_id, new_limits) = match (events.first(), renewed.first()) {
            (Some(first), Some(setup)) => (first.run.clone(), setup.limits),
            _ => return Err("the run has not started".into()),
        };
        let mut renewed = renewed.into_iter();
        for event in events.iter_mut().filter(|event| event.parent.is_none()) {
            if let EventKind::Started(setup) | EventKind::HandedOff(setup) = &mut event.kind
                && let Some(renewed) = renewed.next()
            {
                let shown = |of: &Setup| Vec::from_iter(of.skills.iter().map(|it| it.to_json()));
                is_edited |= renewed.system != setup.system || shown(&renewed) != shown(setup);
                // The events that follow were made under the old memory, knowledge and hooks.
                let Setup { memory, knowledge, hooks, .. } = **setup;
                let forked_from = Some(old_id.to_string());
                *setup = Arc::new(Setup { forked_from, memory, knowledge, hooks, ..renewed });
            }
        }

        let rename = |run: &mut Arc<str>| *run = run.replacen(&*old_id, id, 1).into();
        for event in &mut events {
            rename(&mut event.run);
            event.parent.iter_mut().for_each(rename);
            if let (None, EventKind::Resumed { limits, .. }) = (&event.parent, &mut event.kind) {
                *limits = new_limits;
            }
            if is_edited && event.parent.is_none() {
                unsign(&mut event.kind);
            }
        }
        Ok(events)
    }
}

fn result_of<'a>(event: &'a mut Event, call: &str) -> Option<&'a mut CallResult> {
    let EventKind::CallEnded { result, replaced, .. } = &mut event.kind else { return None };
    (event.parent.is_none() && result.id == call).then(|| {
        *replaced = true;
        result
    })
}

fn unsign(kind: &mut EventKind) {
    if let EventKind::Started(setup) = kind {
        let history = Arc::make_mut(&mut Arc::make_mut(setup).history);
        history.iter_mut().for_each(|message| drop_opaque(&mut message.parts));
    } else if let EventKind::Replied(reply) = kind {
        drop_opaque(&mut reply.parts);
    }
}
