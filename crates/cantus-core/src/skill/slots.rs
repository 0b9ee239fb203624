//! A function's parameters as a typed list, `(Slot<A>, (Slot<B>, ()))`, and how a call fills it.

use std::{
    any::{Any, type_name},
    collections::BTreeMap,
    sync::Arc,
};

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{Context, Param, param::SchemaOf};
use crate::args::{
    ArgsError, Fault, FaultKind, Plan, deserialize_clean,
    reader::{Doubt, Key, Next, Reader},
};
#[cfg(feature = "protobuf")]
use crate::protobuf;

/// The typed arguments of one call.
pub(super) type Arguments = Box<dyn Any + Send>;

pub(super) type Check<T> = Arc<dyn Fn(&T) -> Result<(), String> + Send + Sync>;

/// Why arguments were not bound.
#[derive(Debug)]
pub enum Refusal {
    /// A quick path gave up.
    Doubt,
    /// A type's own `Deserialize` or a custom check objected.
    Faults(ArgsError),
}

impl From<Doubt> for Refusal {
    fn from(Doubt: Doubt) -> Self {
        Self::Doubt
    }
}

/// The value for one parameter, yet to be read.
pub struct Source<'a, 'de>(Encoding<'a, 'de>);

enum Encoding<'a, 'de> {
    Unchecked(Next<'a, 'de>),
    Clean {
        json: &'a str,
        name: &'a str,
    },
    /// Stands for a parameter that was left out.
    Default(&'a Value),
    #[cfg(feature = "protobuf")]
    Protobuf(protobuf::reader::Next<'a, 'de>),
}

impl Source<'_, '_> {
    fn read<T: DeserializeOwned>(self) -> Result<T, Refusal> {
        match self.0 {
            Encoding::Unchecked(value) => Ok(T::deserialize(value)?),
            Encoding::Default(value) => T::deserialize(value).map_err(|_| Refusal::Doubt),
            #[cfg(feature = "protobuf")]
            Encoding::Protobuf(value) => Ok(T::deserialize(value)?),
            Encoding::Clean { json, name } => {
                deserialize_clean(json, name).map_err(Refusal::Faults)
            }
        }
    }
}

/// A type that a skill's parameter can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a skill",
    label = "a model cannot supply this",
    note = "derive `serde::Deserialize` and `schemars::JsonSchema` for it, or pass the \
            application's own values in a `cantus::Context`"
)]
pub trait Parameter: Sized + Send + 'static {
    /// How a call supplies it.
    fn supply() -> Supply<Self>;
}

/// Where a parameter's value comes from.
pub enum Supply<T> {
    /// The model, by this schema.
    Model(SchemaOf, fn(Source<'_, '_>) -> Result<T, Refusal>),
    /// The call's context.
    Context(fn(&Context) -> T),
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Parameter for T {
    fn supply() -> Supply<Self> {
        Supply::Model(SchemaGenerator::subschema_for::<T>, |source| source.read())
    }
}

#[diagnostic::do_not_recommend]
impl Parameter for Context {
    fn supply() -> Supply<Self> {
        Supply::Context(Context::clone)
    }
}

/// One parameter of type `T`.
pub struct Slot<T> {
    pub(super) param: Param,
    supply: Supply<T>,
    pub(super) default: Option<fn() -> T>,
    /// What stands for the parameter when it is left out, if there is no `default`.
    absent: Value,
    checks: Vec<Check<T>>,
}

impl<T: Send + 'static> Slot<T> {
    pub(super) fn with_supply(param: Param, supply: Supply<T>) -> Self {
        let checks = param.checks();
        let absent = param.keywords.get("default").cloned().unwrap_or_default();
        Self { param, supply, default: None, absent, checks }
    }

    #[inline]
    fn complete(&self, cell: &mut Option<T>, faults: &mut Vec<Fault>) -> Result<(), Refusal> {
        let Supply::Model(_, read) = self.supply else { return Ok(()) };
        let name = &*self.param.name;
        let value = match (cell, self.default) {
            (Some(value), _) => value,
            (cell, Some(default)) => cell.insert(default()),
            (cell, None) => cell.insert(read(Source(Encoding::Default(&self.absent)))?),
        };
        if let Some(reason) = self.checks.iter().find_map(|check| check(value).err()) {
            faults.push(Fault::new(
                FaultKind::Value,
                name,
                format!("a valid value ({reason})"),
                "",
            ));
        }
        Ok(())
    }
}

/// Whether `T` is `Example` but for its type arguments.
pub(super) fn is_like<T, Example>() -> bool {
    type_name::<T>().split('<').next() == type_name::<Example>().split('<').next()
}

/// What building a schema needs to know of a slot, whatever its type.
pub struct Declared<'a> {
    pub(super) param: &'a Param,
    pub(super) schema: SchemaOf,
    /// Whether it has a default, or is an `Option`.
    pub(super) optional: bool,
    /// Whether its check takes its type, and its default passes that check.
    pub(super) verdict: Result<(), String>,
}

/// A list of [`Slot`]s.
pub trait Slots: Send + Sync + 'static {
    /// An `Option` for each parameter.
    type Cells: Default + Send + 'static;
    /// A value for each parameter.
    type Values;

    /// Lists the parameters that the model supplies.
    fn declare<'a>(&'a self, declared: &mut Vec<Declared<'a>>);
    /// Reads the `index`th of the parameters that the model supplies.
    fn fill(
        &self,
        cells: &mut Self::Cells,
        index: usize,
        source: Source<'_, '_>,
    ) -> Result<(), Refusal>;
    /// Fills in defaults, and runs the custom checks.
    fn complete(&self, cells: &mut Self::Cells, faults: &mut Vec<Fault>) -> Result<(), Refusal>;
    /// The completed cells, with the context where it is asked for.
    fn values(&self, cells: Self::Cells, context: &Context) -> Option<Self::Values>;
}

impl Slots for () {
    type Cells = ();
    type Values = ();

    fn declare(&self, _: &mut Vec<Declared<'_>>) {}

    #[inline]
    fn fill(&self, (): &mut (), _: usize, _: Source<'_, '_>) -> Result<(), Refusal> {
        Err(Refusal::Doubt)
    }

    #[inline]
    fn complete(&self, (): &mut (), _: &mut Vec<Fault>) -> Result<(), Refusal> {
        Ok(())
    }

    fn values(&self, (): (), _: &Context) -> Option<()> {
        Some(())
    }
}

impl<T: Send + 'static, Rest: Slots> Slots for (Slot<T>, Rest) {
    type Cells = (Option<T>, Rest::Cells);
    type Values = (T, Rest::Values);

    fn declare<'a>(&'a self, declared: &mut Vec<Declared<'a>>) {
        let (slot @ Slot { param, .. }, rest) = self;
        if let Supply::Model(schema, _) = slot.supply {
            let has_default = slot.default.is_some() || param.keywords.contains_key("default");
            let mut faults = Vec::new();
            let verdict = if param.check.as_ref().is_some_and(|check| !check.is::<Check<T>>()) {
                Err(format!("its check must take a `&{}`", type_name::<T>()))
            } else if has_default && slot.complete(&mut None, &mut faults).is_err() {
                Err(format!("its default is no `{}`", type_name::<T>()))
            } else {
                faults
                    .pop()
                    .map_or(Ok(()), |fault| Err(format!("its default is not {}", fault.expected)))
            };
            let optional = has_default || is_like::<T, Option<()>>();
            declared.push(Declared {
                param,
                schema: param.declared.unwrap_or(schema),
                optional,
                verdict,
            });
        }
        rest.declare(declared);
    }

    #[inline]
    fn fill(
        &self,
        cells: &mut Self::Cells,
        index: usize,
        source: Source<'_, '_>,
    ) -> Result<(), Refusal> {
        match self.0.supply {
            Supply::Model(_, read) if index == 0 => read(source).map(|value| cells.0 = Some(value)),
            Supply::Model(..) => self.1.fill(&mut cells.1, index - 1, source),
            Supply::Context(_) => self.1.fill(&mut cells.1, index, source),
        }
    }

    #[inline]
    fn complete(&self, cells: &mut Self::Cells, faults: &mut Vec<Fault>) -> Result<(), Refusal> {
        self.0.complete(&mut cells.0, faults)?;
        self.1.complete(&mut cells.1, faults)
    }

    fn values(&self, (cell, rest): Self::Cells, context: &Context) -> Option<Self::Values> {
        let value = match self.0.supply {
            Supply::Model(..) => cell?,
            Supply::Context(supply) => supply(context),
        };
        Some((value, self.1.values(rest, context)?))
    }
}

/// A whole arguments object.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    /// JSON that is checked as it is read.
    Unchecked(&'a str),
    /// JSON that has passed the walk.
    Clean(&'a str),
    #[cfg(feature = "protobuf")]
    Protobuf(&'a protobuf::Layout, &'a [u8]),
}

/// [`Slots`] with their types hidden.
pub(super) trait Binder: Send + Sync {
    fn bind(&self, plan: &Plan, input: Input<'_>) -> Result<Arguments, Refusal>;
}

impl<S: Slots> Binder for S {
    fn bind(&self, plan: &Plan, input: Input<'_>) -> Result<Arguments, Refusal> {
        let parameters = plan.parameters().ok_or(Doubt)?;
        let mut cells = Box::<S::Cells>::default();
        match input {
            Input::Unchecked(json) => {
                let mut reader = Reader::new(plan, json)?;
                let mut members = reader.members(parameters)?;
                while let Some(key) = members.key()? {
                    let Key::Field(index) = key else { return Err(Refusal::Doubt) };
                    self.fill(&mut cells, index, Source(Encoding::Unchecked(members.value())))?;
                }
                reader.finish()?;
            }
            #[cfg(feature = "protobuf")]
            Input::Protobuf(layout, message) => {
                let mut fields = protobuf::reader::Fields::root(plan, layout, message)?;
                while let Some(index) = fields.next()? {
                    self.fill(&mut cells, index, Source(Encoding::Protobuf(fields.value())))?;
                }
            }
            Input::Clean(json) => {
                let members = split(json)?;
                for (index, field) in parameters.fields.iter().enumerate() {
                    let Some(value) = members.get(&field.name) else { continue };
                    let source = Encoding::Clean { json: value.get(), name: &field.name };
                    self.fill(&mut cells, index, Source(source))?;
                }
            }
        }
        let mut faults = Vec::new();
        self.complete(&mut cells, &mut faults)?;
        if faults.is_empty() { Ok(cells) } else { Err(failed_checks(faults, input)) }
    }
}

fn split(json: &str) -> Result<BTreeMap<String, &RawValue>, Doubt> {
    serde_json::from_str(json).map_err(|_| Doubt)
}

/// Adds what came to the faults of custom checks, which see only typed values.
fn failed_checks(mut faults: Vec<Fault>, input: Input<'_>) -> Refusal {
    let members = match input {
        Input::Unchecked(json) | Input::Clean(json) => split(json).unwrap_or_default(),
        #[cfg(feature = "protobuf")]
        Input::Protobuf(..) => return Refusal::Doubt,
    };
    for fault in &mut faults {
        fault.found = crate::args::cut(members.get(&fault.path).map_or("nothing", |raw| raw.get()));
    }
    ArgsError::of(faults, 0).map_or_else(Refusal::Faults, |()| Refusal::Doubt)
}
