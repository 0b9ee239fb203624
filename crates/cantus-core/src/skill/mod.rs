//! Skills: functions that a model can call.

mod binder;
mod builder;
mod checked;
mod context;
mod debug;
mod definition;
mod error;
mod function;
mod handle;
mod output;
mod param;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod slots;
mod source;
mod spec;
pub mod support;
mod threads;

pub(crate) use self::error::catch_panic;
pub use self::{
    builder::SkillBuilder,
    checked::Checked,
    context::{Cancel, Context, MissingValue},
    error::{CallError, RegistryError, SkillError},
    function::{FallibleFn, SkillFn},
    handle::Skill,
    output::Output,
    param::Param,
    registry::{Registry, get_registry, register_skill},
    spec::Spec,
};
