//! What the code that `#[skill]` writes calls. None of it is public API.
//!
//! Where a choice depends on a type, an inherent method for the special case takes precedence over
//! a trait's method of the same name for the rest.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque},
    fmt::Display,
    marker::PhantomData,
    num::NonZero,
    path::PathBuf,
};

pub use inventory::submit;
use serde::Serialize;

use super::{
    Output, Param, Skill, catch_panic,
    handle::{Returned, error_text},
};
pub use super::{
    definition::Definition,
    slots::{Parameter, Slot},
};
use crate::{Image, Part};

/// A `#[skill]` function, as the global registry finds it.
pub struct Registration {
    /// The skill's name.
    pub name: &'static str,
    /// Where it is defined.
    pub module: &'static str,
    /// Builds it.
    pub skill: fn() -> Skill,
}

inventory::collect!(Registration);

/// The slot for a parameter of type `T`.
pub fn slot<T: Parameter>(param: Param) -> Slot<T> {
    Slot::with_supply(param, T::supply())
}

/// A slot and its default, which shows in the schema if it can be serialised.
pub struct Defaulted<T>(pub Slot<T>, pub fn() -> T);

impl<T: Serialize> Defaulted<T> {
    /// The slot with a default that the model sees.
    pub fn slot(self) -> Slot<T> {
        let mut slot = Fallback::slot(self);
        // A default that panics is reported when it is checked.
        if let Some(Ok(default)) = slot.default.map(catch_panic) {
            slot.param = slot.param.with_default(default);
        }
        slot
    }
}

/// The general case of [`Defaulted::slot`].
pub trait Fallback<T> {
    /// The slot with a default that the model does not see.
    fn slot(self) -> Slot<T>;
}

impl<T> Fallback<T> for Defaulted<T> {
    fn slot(self) -> Slot<T> {
        let Self(mut slot, default) = self;
        slot.default = Some(default);
        slot
    }
}

/// What a skill's function gave.
pub struct ReturnValue<T>(pub T);

impl<T, E> ReturnValue<Result<T, E>> {
    /// The value, or the text of the error.
    pub fn result(self) -> Result<ReturnValue<T>, String>
    where
        E: Display,
    {
        self.0.map(ReturnValue).map_err(error_text)
    }
}

macro_rules! own_output {
    ($($Type:ty),*) => {$(
        impl ReturnValue<$Type> {
            /// The value in its own form.
            pub fn output(self) -> Returned {
                Ok(self.0.into())
            }
        }
    )*};
}

own_output!(String, serde_json::Value, Output, Image, Vec<Part>);

/// The general cases of [`ReturnValue`]'s methods.
pub trait Plain<T>: Sized {
    /// The value, which is no `Result`.
    fn result(self) -> Result<Self, String> {
        Ok(self)
    }

    /// The value as JSON.
    fn output(self) -> Returned
    where
        T: SkillResult;
}

impl<T> Plain<T> for ReturnValue<T> {
    fn output(self) -> Returned
    where
        T: SkillResult,
    {
        Output::serialized(&self.0)
    }
}

/// `Serialize`, with a message of our own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the result of a skill",
    label = "a model cannot be shown this",
    note = "derive `serde::Serialize` for it"
)]
pub trait SkillResult: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize> SkillResult for T {}

/// Declares a trait for the types that a constraint suits, and a function that requires it.
macro_rules! constraint {
    ($Trait:ident, $require:ident, $message:literal: $(<$($Generic:ident),*> $Type:ty),*) => {
        /// The types that a constraint suits.
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "this does not suit the parameter's type",
            note = "constrain a type of your own with its `#[schemars(…)]` attributes"
        )]
        pub trait $Trait {}

        #[diagnostic::do_not_recommend]
        impl<T: $Trait> $Trait for Option<T> {}
        $(
            #[diagnostic::do_not_recommend]
            impl<$($Generic),*> $Trait for $Type {}
        )*

        /// Compiles only if the constraint suits `T`.
        pub fn $require<T: $Trait>(_: PhantomData<T>, param: Param) -> Param {
            param
        }
    };
}

constraint!(Numeric, numeric, "`min` and `max` need a number, not `{Self}`":
    <> u8, <> u16, <> u32, <> u64, <> u128, <> usize, <> i8, <> i16, <> i32, <> i64, <> i128,
    <> isize, <> f32, <> f64, <> NonZero<u8>, <> NonZero<u16>, <> NonZero<u32>, <> NonZero<u64>,
    <> NonZero<usize>, <> NonZero<i8>, <> NonZero<i16>, <> NonZero<i32>, <> NonZero<i64>,
    <> NonZero<isize>, <> serde_json::Number
);
constraint!(Textual, textual, "`pattern` needs a string, not `{Self}`":
    <> String, <> Box<str>, <> std::sync::Arc<str>, <> Cow<'_, str>, <> PathBuf
);
constraint!(Counted, counted, "a length needs a string, a list or a map, not `{Self}`":
    <> String, <> Box<str>, <> std::sync::Arc<str>, <> Cow<'_, str>, <> PathBuf, <T> Vec<T>,
    <T> Box<[T]>, <T> VecDeque<T>, <T> LinkedList<T>, <T> BinaryHeap<T>, <T> BTreeSet<T>,
    <T, S> HashSet<T, S>, <K, V> BTreeMap<K, V>, <K, V, S> HashMap<K, V, S>,
    <> serde_json::Map<String, serde_json::Value>
);
