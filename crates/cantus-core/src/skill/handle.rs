//! [`Skill`]: the one type that every way of defining a skill leads to.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    CallError, Checked, Context, Output, SkillBuilder, SkillError, Spec,
    binder::{Arguments, Binder},
};
use crate::{
    BoxFuture,
    args::{Plan, schema::Origin, walk::Rules},
};

/// What a skill's function gives, with an error as its text.
pub(super) type Returned = Result<Output, String>;

type Function<R> = Arc<dyn Fn(Arguments, Context) -> R + Send + Sync>;

#[derive(Clone)]
pub(super) enum Runner {
    Blocking(Function<Returned>),
    Async(Function<BoxFuture<'static, Returned>>),
}

#[derive(Clone)]
pub(super) enum Approval {
    Never,
    Always,
    If(Arc<dyn Fn(&Value) -> bool + Send + Sync>),
}

/// A function that a model can call, with its schema and the check on its arguments. Clones are
/// cheap.
///
/// Make one with `#[skill]`, [`Skill::builder`] or [`Skill::from_schema`].
#[derive(Clone)]
pub struct Skill(pub(super) Arc<Inner>);

#[derive(Clone)]
pub(super) struct Inner {
    pub(super) spec: Arc<Spec>,
    pub(super) plan: Arc<Plan>,
    /// Builds typed arguments. Without one, they are a `Value`.
    pub(super) binder: Option<Arc<dyn Binder>>,
    /// Whether the check writes in what was left out. Typed arguments have their own defaults.
    pub(super) fill: bool,
    pub(super) runner: Runner,
    #[cfg(feature = "protobuf")]
    pub(super) layout: Arc<std::sync::OnceLock<Result<crate::protobuf::Layout, String>>>,
    /// `#[skill]` cannot return an error, so one waits here for registration.
    pub(super) fault: Option<SkillError>,
    pub(super) timeout: Option<Duration>,
    pub(super) max_time: Option<Duration>,
    pub(super) approval: Approval,
    pub(super) strict: bool,
    pub(super) debug: bool,
    pub(super) untrusted: bool,
    idempotent: bool,
    sequential: bool,
    polling: bool,
    scoped: bool,
    extension: Option<Arc<dyn Any + Send + Sync>>,
}

impl Skill {
    /// Starts a skill from someone else's function or a closure.
    pub fn builder(name: impl Into<String>) -> SkillBuilder {
        SkillBuilder::new(name.into())
    }

    /// A skill whose arguments are described by a JSON Schema. `run` gets them coerced, checked,
    /// and with defaults filled in.
    ///
    /// # Errors
    /// If the schema is malformed, is not of an object, has a remote `$ref`, or gives a parameter
    /// a default that it would refuse.
    #[rustfmt::skip] // The compiler quotes the one line between the name and the bound.
    pub fn from_schema<F, Fut, T, E>(mut spec: Spec, run: F) -> Result<Self, SkillError>
    where // To use a pool: move |args, cx| { let pool = pool.clone(); async move { … } }
        F: Fn(Value, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Into<Output>,
        E: fmt::Display,
    {
        let plan;
        (plan, spec.args_schema) = compile(&spec.args_schema, Origin::Document)
            .map_err(|reason| SkillError::new(&spec.name, reason))?;
        let runner = Runner::Async(Arc::new(move |arguments, context| {
            let running = run(arguments.downcast().map_or(Value::Null, |value| *value), context);
            Box::pin(async move { running.await.map(Into::into).map_err(error_text) })
        }));
        Ok(Self::new(spec, plan, None, runner))
    }

    pub(super) fn new(
        spec: Spec,
        plan: Plan,
        binder: Option<Arc<dyn Binder>>,
        runner: Runner,
    ) -> Self {
        if !plan.unchecked.is_empty() {
            let (skill, keywords) = (&spec.name, &plan.unchecked);
            tracing::warn!(skill, ?keywords, "a skill's schema has a keyword that is not checked");
        }
        Self(Arc::new(Inner {
            spec: Arc::new(spec),
            plan: Arc::new(plan),
            fill: binder.is_none(),
            binder,
            runner,
            #[cfg(feature = "protobuf")]
            layout: Arc::default(),
            fault: None,
            timeout: None,
            max_time: None,
            approval: Approval::Never,
            strict: false,
            debug: false,
            untrusted: false,
            idempotent: false,
            sequential: false,
            polling: false,
            scoped: false,
            extension: None,
        }))
    }

    pub(super) fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// What a model is told about the skill.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.0.spec
    }

    /// The spec as JSON, with `name`, `description` and `args_schema`.
    pub fn spec_for_llm(&self) -> Value {
        self.spec().to_json()
    }

    /// The same skill under another name.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        self.edit(|skill| Arc::make_mut(&mut skill.spec).name = name.into())
    }

    /// The same skill with another description.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        self.edit(|skill| Arc::make_mut(&mut skill.spec).description = description.into())
    }

    /// Limits how long a call may take, in place of the agent's limit.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.edit(|skill| skill.timeout = Some(timeout))
    }

    /// Lets each report of [progress](Context::report_progress) start the timeout again, until a
    /// call has taken `cap` in all.
    #[must_use]
    pub fn with_max_time(self, cap: Duration) -> Self {
        self.edit(|skill| skill.max_time = Some(cap))
    }

    /// The keywords of its schema that the check on arguments does not fully enforce.
    pub fn unchecked_keywords(&self) -> impl Iterator<Item = &str> {
        self.0.plan.unchecked.iter().copied()
    }

    /// The skill's own limit on a call, if it has one.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.timeout
    }

    /// Declares that running a call twice does no harm, so an interrupted one is run again.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.edit(|skill| skill.idempotent = true)
    }

    /// Whether the skill was declared [`idempotent`](Self::idempotent).
    pub fn is_idempotent(&self) -> bool {
        self.0.idempotent
    }

    /// Makes a call wait for the calls before it in its turn, and the later ones wait for it.
    #[must_use]
    pub fn sequential(self) -> Self {
        self.edit(|skill| skill.sequential = true)
    }

    /// Declares that the same call may rightly get the same result many times, so that a turn with
    /// one never counts as [repeating](crate::AgentBuilder::max_repeats).
    #[must_use]
    pub fn polling(self) -> Self {
        self.edit(|skill| skill.polling = true)
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.0.sequential
    }

    pub(crate) fn is_polling(&self) -> bool {
        self.0.polling
    }

    /// Makes an agent wait for approval before each call.
    #[must_use]
    pub fn needs_approval(self) -> Self {
        self.edit(|skill| skill.approval = Approval::Always)
    }

    /// Makes an agent wait for approval before each call whose coerced arguments meet `predicate`.
    #[must_use]
    pub fn needs_approval_if(
        self,
        predicate: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.edit(|skill| skill.approval = Approval::If(Arc::new(predicate)))
    }

    /// Turns off every coercion and repair: `"20"` for an integer is then a `type` error.
    #[must_use]
    pub fn strict(self) -> Self {
        self.edit(|skill| skill.strict = true)
    }

    /// Traces each call to stderr: its arguments, its result and its time.
    #[must_use]
    pub fn debug(self) -> Self {
        self.edit(|skill| skill.debug = true)
    }

    /// Coerces and checks the text that a model sent, without running the skill.
    ///
    /// # Errors
    /// If the arguments are refused, or the user's own checking code panics.
    #[inline]
    pub fn check<'a>(&self, raw: &'a str) -> Result<Checked<'a>, CallError> {
        Checked::from_json(self.clone(), raw, false)
    }

    /// For a skill that passes its arguments on to a program with defaults of its own, to which a
    /// null may mean "clear it" and `1.0` may be no integer.
    #[doc(hidden)]
    #[must_use]
    pub fn forwarding(self) -> Self {
        self.edit(|skill| skill.fill = false)
    }

    /// For a skill that keeps memories in the run's scope, so that a scope which no memory can hold
    /// is refused before the model is asked.
    #[doc(hidden)]
    #[must_use]
    pub fn scoped(self) -> Self {
        self.edit(|skill| skill.scoped = true)
    }

    pub(crate) fn is_scoped(&self) -> bool {
        self.0.scoped
    }

    pub(crate) fn with_extension(self, extension: Arc<dyn Any + Send + Sync>) -> Self {
        self.edit(|skill| skill.extension = Some(extension))
    }

    pub(crate) fn extension(&self) -> Option<&(dyn Any + Send + Sync)> {
        self.0.extension.as_deref()
    }
}

impl fmt::Debug for Skill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skill").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// The alternate form makes `anyhow` give the causes too.
pub(super) fn error_text(error: impl fmt::Display) -> String {
    format!("{error:#}")
}

/// The plan and the published schema of a skill, once its parameters' defaults have passed.
pub(super) fn compile(document: &Value, origin: Origin) -> Result<(Plan, Value), String> {
    let (plan, schema) = Plan::with_schema(document, origin)?;
    for field in plan.parameters().iter().flat_map(|object| &object.fields) {
        // Generators write `"default": null` for any optional parameter, nullable or not.
        let default = &schema["properties"][&field.name]["default"];
        if !default.is_null() {
            let rules = Rules { coerce: origin == Origin::Document, fill: false };
            plan.clean_value(field.node, &default.to_string(), rules)
                .map_err(|error| format!("the default of `{}` is refused: {error}", field.name))?;
        }
    }
    Ok((plan, schema))
}
