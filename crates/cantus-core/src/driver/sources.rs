//! The check that an effect's arguments were not made up.

use super::{
    Performer,
    calls::{Refusal, refuse},
};
use crate::{
    Call, Checked, Failure,
    event::{Origin, Setup, Source},
    machine::prompts,
    offload::offload_if,
    spec::Access,
    trust::{self, Claim, Evidence, MAX_CLAIMS},
};

/// The values of a checked call, and what they are to be traced to.
pub(super) struct Untraced {
    claims: Vec<Claim>,
    evidence: Evidence,
    must_be_stated: bool,
}

impl Untraced {
    /// `None` for a call whose values are not traced.
    pub(super) fn of(checked: &Checked<'_>, evidence: Evidence) -> Option<Self> {
        let spec = checked.skill().spec();
        evidence.is_needed_for(spec).then(|| Self {
            claims: trust::claims(checked),
            evidence,
            must_be_stated: spec.access == Access::Effect && !checked.needs_approval(),
        })
    }
}

impl Performer {
    /// Where the values in `call` came from. The model wrote it as `written`, before any hook.
    pub(super) async fn trace_arguments(
        &self,
        setup: &Setup,
        [written, call]: [&Call; 2],
        Untraced { mut claims, evidence, must_be_stated }: Untraced,
    ) -> Result<Vec<Source>, Refusal> {
        if claims.len() > MAX_CLAIMS && must_be_stated {
            return Err(refuse(call, Failure::Arguments, prompts::too_many_values(MAX_CLAIMS)));
        }
        claims.truncate(MAX_CLAIMS);
        // What a hook changed is the application's own.
        if written.arguments != call.arguments {
            let by_model = self.check(setup, written, |checked| trust::claims(&checked)).await?;
            claims.retain(|claim| by_model.iter().any(|it| it.value == claim.value));
        }
        // Temporal sends no transcript for a skill that had no effect when its run began.
        if claims.is_empty() || evidence.transcripts.is_empty() {
            return Ok(Vec::new());
        }
        let sources = offload_if(true, move || evidence.trace(claims)).await;
        let made_up =
            Vec::from_iter(sources.iter().filter(|source| source.origin == Origin::Model));
        if must_be_stated && !made_up.is_empty() {
            return Err(refuse(call, Failure::Arguments, prompts::made_up(&made_up)));
        }
        Ok(sources)
    }
}
