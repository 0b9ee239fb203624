//! Skills: functions that a model can call.

mod access;
mod binder;
mod builder;
mod checked;
mod context;
mod debug;
mod definition;
mod error;
mod external;
mod files;
mod function;
mod handle;
mod output;
mod param;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod slots;
mod source;
pub mod support;
mod threads;

pub(crate) use self::context::ReportProgress;
pub(crate) use self::output::Deferral;
pub use self::{
    builder::SkillBuilder,
    checked::Checked,
    context::{Answer, Cancel, Context, MissingValue},
    error::{CallError, RegistryError, SkillError},
    function::{FallibleFn, SkillFn},
    handle::Skill,
    output::Output,
    param::Param,
    registry::{Registry, get_registry, register_skill},
};
use crate::{Spec, panic::catch_panic};
