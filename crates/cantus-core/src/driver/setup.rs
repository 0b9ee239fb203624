//! Works out what a run starts from.

use super::Performer;
use crate::{
    Cause, Conversation, Message, Part,
    event::Setup,
    machine::prompts,
    memory::{Entry, Scope},
    scheduler::{NewRun, RunInput},
};

impl Performer {
    /// What a new run starts from. Whatever would fail it later, once the model has been paid for,
    /// is refused here.
    pub(crate) async fn begin(&self, NewRun { input, overrides }: NewRun) -> Result<Setup, Cause> {
        self.check_message(&input.message)?;
        if let Err(refusal) = Entry::new("").with_scope(self.scope_of(&input)).check()
            && self.agent().uses_scope()
        {
            return Err(refusal.into());
        }
        let setup = self.setup(input).await?;
        Ok(Setup { limits: overrides.over(setup.limits), ..setup })
    }

    /// What a recorded run would start from today.
    pub(crate) async fn renew(&self, old: &Setup) -> Result<Setup, Cause> {
        let input = RunInput {
            message: old.input.clone(),
            conversation: Conversation::of_setup(old, old.history.clone()),
            scope: Some(old.scope.clone()),
            output: old.output.clone(),
        };
        Ok(Setup { call: old.call.clone(), ..self.setup(input).await? })
    }

    fn check_message(&self, message: &Message) -> Result<(), Cause> {
        let (bytes, limit) = (Part::image_bytes(&message.parts), self.agent().max_image_bytes);
        if bytes > limit {
            return Err(Cause::Invalid(format!(
                "the message's images have {bytes} bytes, and `max_image_bytes` is {limit}"
            )));
        }
        if self.agent().memory.is_some() {
            Entry::new(prompts::exchange(&message.text(), "")).check()?;
        }
        Ok(())
    }

    fn scope_of(&self, input: &RunInput) -> String {
        let among_values = || self.context().get().map(Scope::to_string).unwrap_or_default();
        input.scope.clone().unwrap_or_else(among_values)
    }

    async fn setup(&self, input: RunInput) -> Result<Setup, Cause> {
        let scope = self.scope_of(&input);
        let RunInput { message, conversation, output, .. } = input;
        let (agent, registry) = (self.agent(), self.agent().registry());
        if let Some(conflict) = registry.conflict() {
            return Err(conflict.into());
        }
        let all = registry.specs();
        let has_more_skills = all.len() > agent.max_skills;
        let skills = if has_more_skills {
            let earlier = conversation.chosen_skills();
            let chosen =
                agent.selector.choose(&registry, agent.max_skills, earlier, message.text());
            Box::pin(chosen).await.map_err(Cause::Invalid)?
        } else {
            all.into()
        };
        let typed = self.output.map(|output| (output.spec)()).transpose();
        let output = typed.map_err(Cause::Invalid)?.or(output);
        let mut system = (agent.system)(&self.context().clone().with(Scope::new(&*scope)));
        if let Some(output) = &output {
            system = prompts::with_output(&system, output).into();
        }
        Ok(Setup {
            agent: agent.name.clone(),
            model: agent.model.name().to_owned(),
            call: None,
            forked_from: None,
            history: conversation.into_history(&system, &skills),
            system,
            skills,
            has_more_skills,
            output,
            input: message,
            scope,
            memory: agent.memory.is_some(),
            limits: agent.limits(),
        })
    }
}
