//! The functions and closures that a [`SkillBuilder`] takes.

use std::fmt::Display;

use futures_util::FutureExt;
use serde::Serialize;

use super::{
    Output, Skill, SkillBuilder, SkillError,
    definition::Definition,
    handle::{Returned, error_text},
    slots::Parameter,
};

/// A sync or async function of up to 12 parameters that returns a `Serialize` type.
///
/// Each parameter is a [`Context`](crate::Context), or an owned type that is `Deserialize` and
/// `JsonSchema`. `Signature` is inferred.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a skill",
    note = "each parameter must be `Context`, or an owned `Deserialize + JsonSchema` type",
    note = "the result must be `Serialize`; for a `Result`, use `build_fallible`"
)]
pub trait SkillFn<Signature> {
    #[doc(hidden)]
    fn into_skill(self, builder: SkillBuilder) -> Result<Skill, SkillError>;
}

/// A function like a [`SkillFn`] that returns a `Result`, with an error that is `Display`.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a fallible skill",
    note = "each parameter must be `Context`, or an owned `Deserialize + JsonSchema` type",
    note = "the result must be a `Result<impl Serialize, impl Display>`"
)]
pub trait FallibleFn<Signature> {
    #[doc(hidden)]
    fn into_skill(self, builder: SkillBuilder) -> Result<Skill, SkillError>;
}

/// Marks the signature of a sync function.
pub struct Blocking;

/// Marks the signature of an async function.
pub struct Async;

fn fallible<T: Serialize + 'static>(result: Result<T, impl Display>) -> Returned {
    Output::of(result.map_err(error_text)?)
}

/// `a, b` as `(a, (b, ()))`.
macro_rules! nested {
    () => { () };
    ($first:tt $($rest:tt)*) => { ($first, nested!($($rest)*)) };
}

/// Implements `$Trait` for the sync and async functions of these parameters that give `$Gives`.
macro_rules! implement {
    ($Trait:ident<$($Error:ident)?>, $Gives:ty, $convert:path; $($value:ident: $Type:ident)*) => {
        impl<Function, T, $($Error: Display + 'static,)? $($Type: Parameter),*>
            $Trait<(Blocking, $Gives, $($Type),*)> for Function
        where
            Function: Fn($($Type),*) -> $Gives + Send + Sync + 'static,
            T: Serialize + 'static,
        {
            #[allow(unused_mut, reason = "a function may have no parameters")]
            fn into_skill(self, mut builder: SkillBuilder) -> Result<Skill, SkillError> {
                $(let $value = builder.slot::<$Type>();)*
                let skill = Definition::new(&builder.name, &builder.description, nested!($($value)*))
                    .blocking(move |nested!($($value)*)| $convert(self($($value),*)));
                builder.verify::<T>(skill)
            }
        }

        impl<Function, Fut, T, $($Error: Display + 'static,)? $($Type: Parameter),*>
            $Trait<(Async, $Gives, $($Type),*)> for Function
        where
            Function: Fn($($Type),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output = $Gives> + Send + 'static,
            T: Serialize + 'static,
        {
            #[allow(unused_mut, reason = "a function may have no parameters")]
            fn into_skill(self, mut builder: SkillBuilder) -> Result<Skill, SkillError> {
                $(let $value = builder.slot::<$Type>();)*
                let skill = Definition::new(&builder.name, &builder.description, nested!($($value)*))
                    .asynchronous(move |nested!($($value)*)| self($($value),*).map($convert));
                builder.verify::<T>(skill)
            }
        }
    };
}

macro_rules! implement_up_to {
    ($($value:ident: $Type:ident)*) => {
        implement!(SkillFn<>, T, Output::of; $($value: $Type)*);
        implement!(FallibleFn<Error>, Result<T, Error>, fallible; $($value: $Type)*);
        implement_up_to!(@fewer $($value: $Type)*);
    };
    (@fewer) => {};
    (@fewer $first:ident: $First:ident $($rest:tt)*) => { implement_up_to!($($rest)*); };
}

implement_up_to!(a: A b: B c: C d: D e: E f: F g: G h: H i: I j: J k: K l: L);
