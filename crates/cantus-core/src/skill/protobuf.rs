//! The protobuf side of skills and registries.

use serde_json::Value;

use super::{
    CallError, Checked, Context, Output, Registry, Skill, SkillError, catch_panic, checked::Sent,
    handle::Inner,
};
use crate::{
    Spec,
    offload::{INLINE_BYTES, offload_if},
    protobuf::Layout,
};

impl Inner {
    #[inline]
    pub(super) fn layout(&self) -> Result<&Layout, SkillError> {
        let layout = self.layout.get_or_init(|| Layout::new(&self.plan));
        layout.as_ref().map_err(|reason| match &self.fault {
            Some(fault) => fault.clone(),
            None => SkillError::new(&self.spec.name, reason),
        })
    }
}

impl Skill {
    /// The `.proto` file whose message `Arguments` is a call to this skill.
    ///
    /// # Errors
    /// If a parameter has no protobuf form, such as an enum with data, or a field number is taken.
    pub fn proto(&self) -> Result<String, SkillError> {
        let Spec { name, description, args_schema, .. } = &**self.spec();
        Ok(self.0.layout()?.render(&self.0.plan, name, description, args_schema))
    }

    /// [`check`](Self::check) for a message of the skill's [`proto`](Self::proto).
    ///
    /// # Errors
    /// As for [`check`](Self::check) and [`proto`](Self::proto).
    #[inline]
    pub fn check_protobuf<'a>(&self, message: &'a [u8]) -> Result<Checked<'a>, CallError> {
        check(self.clone(), message)
    }
}

impl Registry {
    /// [`check`](Self::check) for a message of the skill's [`proto`](Skill::proto).
    ///
    /// # Errors
    /// If there is no such skill, or as for [`Skill::check_protobuf`].
    pub fn check_protobuf<'a>(
        &self,
        name: &str,
        message: &'a [u8],
    ) -> Result<Checked<'a>, CallError> {
        check(self.find(name)?.0, message)
    }

    /// [`call`](Self::call) with a message of the skill's [`proto`](Skill::proto).
    ///
    /// # Errors
    /// As for [`check_protobuf`](Self::check_protobuf) and [`Checked::run`].
    pub async fn call_protobuf(&self, name: &str, message: &[u8]) -> Result<Value, CallError> {
        let (skill, is_long) = (self.find(name)?.0, message.len() > INLINE_BYTES);
        crate::args::check_size(message.len())?;
        let message = message.to_vec();
        let start = move || check(skill, &message).map(|call| call.run(Context::new(), None));
        offload_if(is_long, start).await?.await.map(Output::into_value)
    }
}

fn check(skill: Skill, message: &[u8]) -> Result<Checked<'_>, CallError> {
    let Inner { binder, plan, .. } = &*skill.0;
    let quick =
        catch_panic(|| binder.as_ref()?.bind_protobuf(plan, skill.0.layout().ok()?, message));
    if let Ok(Some(arguments)) = quick {
        return Checked::new(skill, arguments, Sent::Protobuf(message));
    }
    Checked::walked(skill, |skill| {
        quick.map_err(CallError::Panicked)?;
        let layout = skill.layout().map_err(|error| CallError::Unusable(error.into()))?;
        Ok(layout.clean(&skill.plan, message, skill.fill)?)
    })
}
