//! A function's parameters as a typed list, `(Slot<A>, (Slot<B>, ()))`.

use std::{any::type_name, sync::Arc};

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Context, Param,
    param::SchemaOf,
    source::{Readers, Source},
};
use crate::args::{Fault, FaultKind, reader::Doubt};

pub(super) type Check<T> = Arc<dyn Fn(&T) -> Result<(), String> + Send + Sync>;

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
    Model(SchemaOf, Readers<T>),
    /// The call's context.
    Context(fn(&Context) -> T),
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Parameter for T {
    fn supply() -> Supply<Self> {
        Supply::Model(SchemaGenerator::subschema_for::<T>, Readers::new())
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
    fn complete(&self, cell: &mut Option<T>, faults: &mut Vec<Fault>) -> Result<(), Doubt> {
        if cell.is_some() && self.checks.is_empty() {
            return Ok(());
        }
        self.fill_and_check(cell, faults)
    }

    fn fill_and_check(&self, cell: &mut Option<T>, faults: &mut Vec<Fault>) -> Result<(), Doubt> {
        let Supply::Model(_, readers) = &self.supply else { return Ok(()) };
        match (&cell, self.default) {
            (Some(_), _) => {}
            (None, Some(default)) => *cell = Some(default()),
            (None, None) => self.absent.read(readers, cell)?,
        }
        let value = cell.as_ref().ok_or(Doubt)?;
        if let Some(reason) = self.checks.iter().find_map(|check| check(value).err()) {
            let expected = format!("a valid value ({reason})");
            faults.push(Fault::new(FaultKind::Value, &*self.param.name, expected, ""));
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
    fn fill(&self, cells: &mut Self::Cells, index: usize, source: impl Source)
    -> Result<(), Doubt>;
    /// Fills in defaults, and runs the custom checks.
    fn complete(&self, cells: &mut Self::Cells, faults: &mut Vec<Fault>) -> Result<(), Doubt>;
    /// The completed cells, with the context where it is asked for.
    fn values(&self, cells: Self::Cells, context: &Context) -> Option<Self::Values>;
}

impl Slots for () {
    type Cells = ();
    type Values = ();

    fn declare(&self, _: &mut Vec<Declared<'_>>) {}

    #[inline]
    fn fill(&self, (): &mut (), _: usize, _: impl Source) -> Result<(), Doubt> {
        Err(Doubt)
    }

    #[inline]
    fn complete(&self, (): &mut (), _: &mut Vec<Fault>) -> Result<(), Doubt> {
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

    #[inline(always)]
    fn fill(
        &self,
        cells: &mut Self::Cells,
        index: usize,
        source: impl Source,
    ) -> Result<(), Doubt> {
        match &self.0.supply {
            Supply::Model(_, readers) if index == 0 => source.read(readers, &mut cells.0),
            Supply::Model(..) => self.1.fill(&mut cells.1, index - 1, source),
            Supply::Context(_) => self.1.fill(&mut cells.1, index, source),
        }
    }

    #[inline]
    fn complete(&self, cells: &mut Self::Cells, faults: &mut Vec<Fault>) -> Result<(), Doubt> {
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
