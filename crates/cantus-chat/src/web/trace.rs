//! A run's trace, for its user.

use std::sync::Arc;

use cantus_core::{
    Outcome, Part, Run,
    event::{Event, EventKind},
};
use cantus_inspect::Inspector;

use super::response::{Answer, Refusal};
use crate::update::describe;

const WITHHELD: &str = "[not shown]";

pub(super) async fn page(run: Run) -> Answer<Vec<u8>> {
    let write = move || {
        let (events, mut page) = (Vec::from_iter(run.stream().iter().map(withheld)), Vec::new());
        Inspector::new(&events).html_to(&mut page).map(|()| page)
    };
    let written = tokio::task::spawn_blocking(write).await;
    written.map_err(Refusal::internal)?.map_err(Refusal::internal)
}

/// The event without instructions to the model, and without the words of any error.
fn withheld(event: &Event) -> Event {
    let mut event = event.clone();
    match &mut event.kind {
        EventKind::Started(setup) | EventKind::HandedOff(setup) => {
            let setup = Arc::make_mut(setup);
            (setup.system, setup.history) = (WITHHELD.into(), Arc::default());
        }
        EventKind::TurnPlanned { settings, .. } => *settings = Default::default(),
        EventKind::Overflowed { message, .. } => *message = WITHHELD.into(),
        EventKind::CallEnded { result, stop, kept, .. } => {
            stop.iter_mut().for_each(|reason| *reason = WITHHELD.into());
            if let Some(failure) = result.failure {
                result.parts = vec![Part::Text(describe(failure))];
                *kept = None;
            }
        }
        EventKind::Stopping { outcome, .. } | EventKind::Ended { outcome, .. } => {
            if let Outcome::Failed(words) | Outcome::Stopped(words) = outcome {
                *words = WITHHELD.into();
            }
        }
        _ => {}
    }
    event
}
