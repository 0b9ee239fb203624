//! Skills: functions that a model can call.

mod context;
mod spec;

pub use self::{
    context::{Cancel, Context, MissingValue},
    spec::Spec,
};
