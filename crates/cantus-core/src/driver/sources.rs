//! The check that an effect's arguments were not made up.

use super::{Performer, calls::Refusal};
use crate::{
    Call, CallResult, Checked, Failure,
    event::{Origin, Setup, Source},
    machine::prompts,
    offload::offload_if,
    spec::Access,
    trust::{self, Evidence, MAX_CLAIMS},
};

impl Performer {
    /// Where the values in `call` came from. The model wrote it as `written`, before any hook.
    pub(super) async fn trace_arguments(
        &self,
        setup: &Setup,
        [written, call]: [&Call; 2],
        evidence: Evidence,
    ) -> Result<Vec<Source>, Refusal> {
        let read = |checked: Checked<'_>| {
            let skill = checked.skill();
            (
                skill.spec().access,
                checked.needs_approval(),
                trust::claims(skill, checked.arguments()),
            )
        };
        let (access, needs_approval, mut claims) = self.check(setup, call, read).await?;
        let must_be_stated = access == Access::Effect && !needs_approval;
        if claims.len() > MAX_CLAIMS && must_be_stated {
            let refusal =
                CallResult::failed(call, Failure::Arguments, prompts::too_many_values(MAX_CLAIMS));
            return Err(refusal.into());
        }
        claims.truncate(MAX_CLAIMS);
        // What a hook changed is the application's own.
        if written.arguments != call.arguments {
            let (.., by_model) = self.check(setup, written, read).await?;
            claims.retain(|claim| by_model.iter().any(|it| it.value == claim.value));
        }
        // Temporal sends no transcript for a skill that had no effect when its run began.
        claims.retain(|_| !evidence.transcripts.is_empty());
        let sources = offload_if(!claims.is_empty(), move || evidence.trace(claims)).await;
        let made_up =
            Vec::from_iter(sources.iter().filter(|source| source.origin == Origin::Model));
        if must_be_stated && !made_up.is_empty() {
            return Err(
                CallResult::failed(call, Failure::Arguments, prompts::made_up(&made_up)).into()
            );
        }
        Ok(sources)
    }
}
