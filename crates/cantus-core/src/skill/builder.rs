use super::{
    FallibleFn, Param, Skill, SkillError, SkillFn,
    slots::{Parameter, Slot, Supply, is_like},
};

/// Makes a [`Skill`] of someone else's function or of a closure, sync or async. Types come from
/// its signature, and names from here.
///
/// ```
/// # use cantus_core::{Param, Skill};
/// let repeat = Skill::builder("repeat")
///     .description("Repeat a word.")
///     .param("word")
///     .param(Param::new("times").with_default(2).with_max(10))
///     .build(|word: String, times: usize| word.repeat(times))?;
/// assert_eq!(repeat.check(r#"{"word": "la"}"#)?.arguments()["times"], 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SkillBuilder {
    pub(super) name: String,
    pub(super) description: String,
    params: Vec<Param>,
    /// How many of `params` the function has asked for.
    wanted: usize,
}

impl SkillBuilder {
    pub(super) fn new(name: String) -> Self {
        Self { name, description: String::new(), params: Vec::new(), wanted: 0 }
    }

    /// Tells the model what the skill does.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Names the function's next parameter. A [`Context`](crate::Context) takes no name.
    pub fn param(mut self, param: impl Into<Param>) -> Self {
        self.params.push(param.into());
        self
    }

    /// The skill of a function that returns any `Serialize` type but a `Result`.
    ///
    /// # Errors
    /// If the parameters named are not as many as the function's, or a constraint or default
    /// does not suit its parameter.
    #[rustfmt::skip] // The compiler quotes the one line between the name and the bound.
    pub fn build<Signature>(self,
        // To use a pool: move |id: u32| { let pool = pool.clone(); async move { … } }
        function: impl SkillFn<Signature>,
    ) -> Result<Skill, SkillError> {
        function.into_skill(self)
    }

    /// The skill of a function that returns a `Result`, whose error the model is shown.
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    #[rustfmt::skip] // The compiler quotes the one line between the name and the bound.
    pub fn build_fallible<Signature>(self,
        // To use a pool: move |id: u32| { let pool = pool.clone(); async move { … } }
        function: impl FallibleFn<Signature>,
    ) -> Result<Skill, SkillError> {
        function.into_skill(self)
    }

    /// The slot for the function's next parameter.
    pub(super) fn slot<T: Parameter>(&mut self) -> Slot<T> {
        let supply = T::supply();
        let named = matches!(supply, Supply::Model(..));
        let param = self.params.get(self.wanted).filter(|_| named).cloned();
        self.wanted += usize::from(named);
        Slot::with_supply(param.unwrap_or_else(|| Param::new("")), supply)
    }

    /// `skill`, unless something in its definition was at fault. It gives a `T` when it succeeds.
    pub(super) fn verify<T>(&self, skill: Skill) -> Result<Skill, SkillError> {
        let (named, wanted) = (self.params.len(), self.wanted);
        // `Result<T, String>` is `Serialize`, so no bound can keep it from `build`.
        let reason = if named != wanted {
            format!("it needs a name for each parameter: it takes {wanted}, and {named} were named")
        } else if is_like::<T, Result<(), ()>>() {
            "its function returns a `Result`, so it needs `build_fallible`".to_owned()
        } else {
            return skill.0.fault.clone().map_or(Ok(skill), Err);
        };
        Err(SkillError::new(&self.name, reason))
    }
}
