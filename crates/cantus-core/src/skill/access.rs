//! What a skill declares of its effects and of its results. `docs/trust.md` has the guarantees.

use std::sync::Arc;

use super::{Skill, SkillError};
use crate::{args::Plan, spec::Access};

impl Skill {
    /// Declares that a call changes something. An agent then runs one only if each string and
    /// number in its arguments is in the conversation, or the call is [approved](Self::needs_approval).
    #[must_use]
    pub fn effect(self) -> Self {
        self.with_access(Access::Effect)
    }

    /// Declares that a call changes nothing and sends nothing out, so that it needs no approval
    /// after [untrusted](Self::untrusted) text.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.with_access(Access::ReadOnly)
    }

    /// Lets the model word `parameter` of an [`effect`](Self::effect) itself, as it does a message.
    /// With no such parameter, a registry refuses the skill.
    #[must_use]
    pub fn free(self, parameter: impl Into<String>) -> Self {
        let parameter = parameter.into();
        self.edit(|skill| {
            if skill.plan.parameters().is_some_and(|all| all.position(&parameter).is_none()) {
                let reason = format!("it has no parameter `{parameter}` to make free");
                skill.fault.get_or_insert(SkillError::new(&skill.spec.name, reason));
            }
            Arc::make_mut(&mut skill.spec).free.push(parameter);
        })
    }

    /// Declares that others can write its results, as they can a web page or an email. Once one is
    /// in a conversation, each skill that is not [read-only](Self::read_only) needs approval.
    #[must_use]
    pub fn untrusted(self) -> Self {
        self.edit(|skill| skill.untrusted = true)
    }

    fn with_access(self, access: Access) -> Self {
        self.edit(|skill| Arc::make_mut(&mut skill.spec).access = access)
    }

    pub(crate) fn is_untrusted(&self) -> bool {
        self.0.untrusted
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }
}
