use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use serde_json::Value;

use super::{
    CallError, Checked, Context, Output, RegistryError, Skill, SkillError, support::Registration,
};
use crate::{
    Spec,
    offload::{INLINE_BYTES, offload_if},
};

/// A set of skills with distinct names. Clones share it, across threads too.
///
/// ```
/// # use cantus_core::{Agent, Param, Registry, Skill, testing::ScriptedModel};
/// # let model = ScriptedModel::new();
/// let registry = Registry::new();
/// registry.register(Skill::builder("double").param(Param::new("n")).build(async |n: i32| 2 * n)?)?;
/// let agent = Agent::builder(model).registry(registry).build();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Registry {
    entries: Arc<RwLock<Entries>>,
    strict: bool,
}

#[derive(Default)]
struct Entries {
    skills: BTreeMap<String, Skill>,
    /// The `#[skill]` functions that the global registry could not take, by name.
    refused: BTreeMap<String, RegistryError>,
}

impl Registry {
    /// An empty registry that shares nothing with any other.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same skills, with every call checked as [`Skill::strict`] does. Earlier clones go on
    /// coercing.
    #[must_use]
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Adds a skill.
    ///
    /// # Errors
    /// If its name is taken or empty, or its definition is at fault. The registry is unchanged.
    pub fn register(&self, skill: Skill) -> Result<(), RegistryError> {
        if let Some(fault) = &skill.0.fault {
            return Err(fault.clone().into());
        }
        let name = skill.name().to_owned();
        if name.trim().is_empty() {
            return Err(SkillError::new(&name, "a skill needs a name").into());
        }
        let mut entries = self.write();
        if entries.skills.contains_key(&name) || entries.refused.contains_key(&name) {
            return Err(RegistryError::Taken(name));
        }
        entries.skills.insert(name, skill);
        Ok(())
    }

    /// Adds each of `skills`.
    ///
    /// # Errors
    /// As for [`register`](Self::register). The skills before the one at fault stay.
    pub fn register_all(
        &self,
        skills: impl IntoIterator<Item = Skill>,
    ) -> Result<(), RegistryError> {
        skills.into_iter().try_for_each(|skill| self.register(skill))
    }

    /// A registry of those of the skills that have one of these `names`.
    pub(crate) fn only(&self, names: &[String]) -> Self {
        let entries = self.read();
        let named = names.iter().filter_map(|name| entries.skills.get_key_value(name));
        let skills = named.map(|(name, skill)| (name.clone(), skill.clone())).collect();
        let entries = Entries { skills, refused: entries.refused.clone() };
        Self { entries: Arc::new(RwLock::new(entries)), strict: self.strict }
    }

    /// A registry of these skills, and of those of `more` that it can take.
    pub(crate) fn and(&self, more: impl Iterator<Item = Skill>) -> Self {
        let names = Vec::from_iter(self.read().skills.keys().cloned());
        let all = self.only(&names);
        for error in more.filter_map(|skill| all.register(skill).err()) {
            tracing::warn!(%error, "leaving out one of a run's extra skills");
        }
        all
    }

    /// A registry of `skill` alone.
    pub(crate) fn of(skill: Skill) -> Self {
        let registry = Self::new();
        registry.write().skills.insert(skill.name().to_owned(), skill);
        registry
    }

    /// The skill of that name.
    pub fn get(&self, name: &str) -> Option<Skill> {
        self.read().skills.get(name).cloned()
    }

    /// Every skill, in order of name.
    pub fn skills(&self) -> Vec<Skill> {
        self.read().skills.values().cloned().collect()
    }

    /// Why a `#[skill]` function is missing from the global registry, if one is: another has its
    /// name, or its definition is at fault. A run that uses the registry fails with this.
    pub fn conflict(&self) -> Option<RegistryError> {
        self.read().refused.values().next().cloned()
    }

    /// Removes the skill of that name, and gives it.
    pub fn remove(&self, name: &str) -> Option<Skill> {
        self.write().skills.remove(name)
    }

    /// Removes every skill. `#[skill]` functions do not come back to the global registry.
    pub fn clear(&self) {
        let mut entries = self.write();
        entries.refused.clear();
        let skills = std::mem::take(&mut entries.skills);
        // Dropping a skill's state runs the user's code, which may use the registry.
        drop(entries);
        drop(skills);
    }

    /// Coerces and checks a call, without running it.
    ///
    /// # Errors
    /// If there is no such skill, or as for [`Skill::check`].
    pub fn check<'a>(&self, name: &str, raw: &'a str) -> Result<Checked<'a>, CallError> {
        let (skill, strict) = self.find(name)?;
        Checked::from_json(skill, raw, strict)
    }

    /// Checks and runs a call. It does not wait for approval, which is an agent's business.
    ///
    /// # Errors
    /// As for [`check`](Self::check) and [`Checked::run`].
    pub async fn call(&self, name: &str, raw: &str) -> Result<Value, CallError> {
        self.call_with(name, raw, Context::new()).await
    }

    /// [`call`](Self::call) with the application's values.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub async fn call_with(
        &self,
        name: &str,
        raw: &str,
        context: Context,
    ) -> Result<Value, CallError> {
        let context = context.for_call(context.call_id());
        let running = self.check_then(name, raw, |checked| checked.run(context, None)).await?;
        running.await.map(Output::into_value)
    }

    /// Checks a call and gives it to `read`, off the runtime if its arguments are long.
    pub(crate) async fn check_then<T: Send + 'static>(
        &self,
        name: &str,
        raw: &str,
        read: impl FnOnce(Checked<'_>) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let (skill, strict) = self.find(name)?;
        if raw.len() <= INLINE_BYTES {
            return Checked::from_json(skill, raw, strict).map(read);
        }
        crate::args::check_size(raw.len())?;
        let raw = raw.to_owned();
        Box::pin(offload_if(true, move || Checked::from_json(skill, &raw, strict).map(read))).await
    }

    pub(crate) fn specs(&self) -> Vec<Arc<Spec>> {
        self.read().skills.values().map(|skill| skill.spec().clone()).collect()
    }

    /// The skill, and whether this registry is strict.
    pub(super) fn find(&self, name: &str) -> Result<(Skill, bool), CallError> {
        let entries = self.read();
        if let Some(skill) = entries.skills.get(name) {
            return Ok((skill.clone(), self.strict));
        }
        Err(match entries.refused.get(name) {
            Some(error) => CallError::Unusable(error.clone()),
            None => CallError::UnknownSkill {
                name: name.to_owned(),
                known: entries.skills.keys().cloned().collect(),
            },
        })
    }

    fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn of_every_function() -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for function in inventory::iter::<Registration> {
            by_name.entry(function.name).or_default().push(function);
        }
        let registry = Self::new();
        for (name, functions) in by_name {
            let registered = match functions.as_slice() {
                [only] => registry.register((only.skill)()),
                several => {
                    let mut modules: Vec<_> = several.iter().map(|f| f.module.into()).collect();
                    modules.sort();
                    Err(RegistryError::Duplicate { name: name.to_owned(), modules })
                }
            };
            registry.write().refused.extend(registered.err().map(|error| (name.to_owned(), error)));
        }
        registry
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.read().skills.keys()).finish()
    }
}

/// The process-wide registry, which starts with every `#[skill]` function in the program.
pub fn get_registry() -> Registry {
    static GLOBAL: LazyLock<Registry> = LazyLock::new(Registry::of_every_function);
    GLOBAL.clone()
}

/// Adds a skill to the process-wide registry.
///
/// # Errors
/// As for [`Registry::register`].
pub fn register_skill(skill: Skill) -> Result<(), RegistryError> {
    get_registry().register(skill)
}
