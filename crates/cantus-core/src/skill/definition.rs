//! Joins typed slots and a function into a [`Skill`], for the attribute and the builder alike.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{
    Context, Skill, SkillError, Spec,
    binder::{Arguments, Binder},
    catch_panic,
    handle::{Returned, Runner, compile},
    slots::{Declared, Slots},
};
use crate::args::{
    Plan,
    schema::{self, Origin, order},
};

/// A skill that lacks only its function.
pub struct Definition<S> {
    spec: Spec,
    slots: Arc<S>,
}

impl<S: Slots> Definition<S> {
    /// A definition with these parameters.
    pub fn new(name: &str, description: &str, slots: S) -> Self {
        let schema = json!({ "properties": {}, "type": "object" });
        Self { spec: Spec::new(name, description, schema), slots: Arc::new(slots) }
    }

    /// The skill that runs `function` on a thread of its own.
    pub fn blocking(
        self,
        function: impl Fn(S::Values) -> Returned + Send + Sync + 'static,
    ) -> Skill {
        let slots = self.slots.clone();
        self.finish(Runner::Blocking(Arc::new(move |arguments, context| {
            function(values(&*slots, arguments, &context))
        })))
    }

    /// The skill that polls what `function` gives.
    pub fn asynchronous<Fut: Future<Output = Returned> + Send + 'static>(
        self,
        function: impl Fn(S::Values) -> Fut + Send + Sync + 'static,
    ) -> Skill {
        let slots = self.slots.clone();
        self.finish(Runner::Async(Arc::new(move |arguments, context| {
            Box::pin(function(values(&*slots, arguments, &context)))
        })))
    }

    fn finish(self, runner: Runner) -> Skill {
        let compiled = catch_panic(|| {
            let mut declared = Vec::new();
            self.slots.declare(&mut declared);
            let (plan, schema) = compile_parameters(&declared)?;
            let orders = order::declared(&schema, &as_serialized(&declared));
            Ok((plan, schema, orders))
        });
        assemble(self.spec, compiled.flatten(), self.slots, runner)
    }
}

fn values<S: Slots>(slots: &S, arguments: Arguments, context: &Context) -> S::Values {
    let values = arguments.downcast().ok().and_then(|cells| slots.values(*cells, context));
    values.expect("a checked call holds the completed cells of its own skill")
}

fn assemble(
    spec: Spec,
    compiled: Result<(Plan, Value, Vec<Vec<String>>), String>,
    binder: Arc<dyn Binder>,
    runner: Runner,
) -> Skill {
    match compiled {
        Ok((plan, args_schema, property_orders)) => {
            Skill::new(Spec { args_schema, property_orders, ..spec }, plan, Some(binder), runner)
        }
        Err(reason) => {
            let fault = SkillError::new(&spec.name, reason);
            Skill::new(spec, Plan::never(), None, runner).edit(|skill| skill.fault = Some(fault))
        }
    }
}

/// The parameters as a struct of them would be written, which shows their order.
fn as_serialized(declared: &[Declared<'_>]) -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let typed = |one: &Declared<'_>| (one.param.name.clone(), (one.schema)(&mut generator).into());
    let properties = Map::from_iter(declared.iter().map(typed));
    let names = Vec::from_iter(declared.iter().map(|one| &one.param.name));
    json!({ "properties": properties, "required": names, "$defs": generator.take_definitions(true) })
}

fn compile_parameters(declared: &[Declared<'_>]) -> Result<(Plan, Value), String> {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let types: Vec<_> =
        declared.iter().map(|one| (one.schema)(&mut generator).to_value()).collect();
    let mut document = json!({ "type": "object", "$defs": generator.take_definitions(true) });

    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (Declared { param, optional, verdict, .. }, of_type) in declared.iter().zip(&types) {
        let name = &param.name;
        let verdict = param.verify(&document, of_type).and(verdict.clone());
        verdict.map_err(|reason| format!("parameter `{name}`: {reason}"))?;
        if properties.insert(name.clone(), param.schema(of_type)).is_some() {
            return Err(format!("two parameters are named `{name}`"));
        }
        if !optional && !schema::admits(&document, of_type, &["null"])? {
            required.push(name.clone());
        }
    }
    document["properties"] = properties.into();
    document["required"] = required.into();

    let (mut plan, schema) = compile(&document, Origin::Rust)?;
    plan.order_parameters(&declared.iter().map(|one| &*one.param.name).collect::<Vec<_>>());
    Ok((plan, schema))
}
