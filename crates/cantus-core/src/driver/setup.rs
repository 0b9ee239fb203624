//! Works out what a run starts from, and what it goes on from after a handoff.

use std::sync::Arc;

use super::{Performer, performer::require_price};
use crate::{
    Access, Cause, Conversation, Message, Part, Role, Skill, Spec, builtin,
    config::Config,
    event::{Choices, EventKind, Handoffs, HookPoints, Limits, Setup},
    machine::prompts,
    memory::{Entry, Scope},
    scheduler::{NewRun, RunInput},
};

impl Performer {
    /// What a new run starts from. Whatever would fail it later, once the model has been paid for,
    /// is refused here.
    pub(crate) async fn begin(&self, NewRun { input, overrides }: NewRun) -> Result<Setup, Cause> {
        self.check_message(&input.message)?;
        self.check_names(&input.choices).map_err(Cause::Invalid)?;
        if let Err(refusal) = Entry::new("").with_scope(self.scope_of(&input)).check()
            && self.agent().uses_scope()
        {
            return Err(refusal.into());
        }
        let setup = self.setup_where_left(input).await?;
        let limits = overrides.over(setup.limits);
        if limits.cost.is_some() {
            let team = self.agent().team();
            team.iter().flat_map(|agent| agent.models()).try_for_each(require_price)?;
        }
        Ok(Setup { limits, ..setup })
    }

    /// What a recorded run would start from today.
    pub(crate) async fn renew(&self, old: &Setup) -> Result<Setup, Cause> {
        let conversation = Conversation::of_setup(old, old.history.clone(), old.untrusted.clone());
        let input = RunInput { conversation, ..RunInput::under(old, old.input.clone()) };
        Ok(Setup { call: old.call.clone(), ..self.setup_where_left(input).await? })
    }

    /// What the agent that a recorded run was handed to would take it over with today.
    pub(crate) async fn renew_handoff(
        &self,
        old: &Setup,
        question: &Message,
    ) -> Result<Setup, Cause> {
        let specialist = self.at(&old.handoffs.route).map_err(Cause::Invalid)?;
        let own = specialist.setup(RunInput::under(old, Message::user(question.text()))).await?;
        Ok(Setup { input: old.input.clone(), ..own })
    }

    /// What to record when the skill `via` hands over a run whose question is `request`.
    pub(super) async fn hand_off(
        &self,
        setup: &Setup,
        via: &str,
        request: String,
    ) -> Result<EventKind, Cause> {
        let missing =
            || Cause::Invalid(format!("the agent `{}` has no handoff `{via}`", self.agent().name));
        let next = self.transfer(via).ok_or_else(missing)?;
        next.check_names(&Choices::default()).map_err(Cause::Invalid)?;
        let own = next.setup(RunInput::under(setup, Message::user(request))).await?;
        let is_new = own.handoffs.route.len() > setup.handoffs.route.len();
        let handed_input = is_new && !next.agent().hooks.input.is_empty();
        let (input, hooks) =
            (Message::new(Role::User, []), HookPoints { handed_input, ..own.hooks });
        Ok(EventKind::HandedOff(Arc::new(Setup { input, hooks, ..own })))
    }

    /// What to record when a run goes on under `limits`, with the model that it `picked`.
    pub(crate) fn resumed(&self, limits: Limits, picked: Option<&str>) -> EventKind {
        EventKind::Resumed {
            model: self.model(picked).name().to_owned(),
            limits: limits.within(self.context_tokens(picked)),
            hooks: self.hook_points(),
        }
    }

    pub(super) fn check_message(&self, message: &Message) -> Result<(), Cause> {
        let (bytes, limit) = (Part::file_bytes(&message.parts), self.agent().max_image_bytes);
        if bytes > limit {
            return Err(Cause::Invalid(format!(
                "the message's {} have {bytes} bytes, and `max_image_bytes` is {limit}",
                Part::files_noun(&message.parts)
            )));
        }
        if self.agent().memory.is_some() {
            Entry::new(prompts::exchange(&message.text(), "")).check()?;
        }
        Ok(())
    }

    /// A misspelt name would otherwise switch off a check, or take a skill away, in silence.
    fn check_names(&self, choices: &Choices) -> Result<(), String> {
        let agent = self.agent();
        if let Some(name) = &choices.model {
            agent.require_model(name)?;
        }
        let unknown = |name| Err(format!("the agent `{}` has no skill `{name}`", agent.name));
        if let Some(name) = choices.skills.iter().flatten().find(|name| !agent.team_has_skill(name))
        {
            return unknown(name);
        }
        let mut checked = agent.hooks.results.iter().map(|(name, _)| name);
        let is_missing = |name: &&String| !agent.has_skill(name);
        checked.find(is_missing).filter(|_| !choices.has_own_registry).map_or(Ok(()), unknown)
    }

    fn scope_of(&self, input: &RunInput) -> String {
        let among_values = || self.context().get().map(Scope::to_string).unwrap_or_default();
        input.scope.clone().unwrap_or_else(among_values)
    }

    fn context_tokens(&self, picked: Option<&str>) -> Option<usize> {
        self.agent().limits.context_tokens.or_else(|| self.model(picked).context_size())
    }

    /// The setup of the agent that the conversation was left with, or of the nearest one before
    /// it that the run can still reach.
    async fn setup_where_left(&self, input: RunInput) -> Result<Setup, Cause> {
        let mut holder = None;
        for name in input.conversation.route().iter().take_while(|name| input.choices.allows(name))
        {
            let Some(next) = holder.as_ref().unwrap_or(self).handoff(name) else { break };
            holder = Some(next);
        }
        holder.as_ref().unwrap_or(self).setup(input).await
    }

    async fn setup(&self, input: RunInput) -> Result<Setup, Cause> {
        let scope = self.scope_of(&input);
        let (skills, has_more_skills) = self.skills_to_show(&input).await?;
        let RunInput { message, conversation, output, choices, .. } = input;
        let typed = self.output.map(|output| (output.spec)()).transpose();
        let output = typed.map_err(Cause::Invalid)?.or(output);
        let agent = self.agent();
        let mut system = (agent.system)(&self.context().clone().with(Scope::new(&*scope)));
        if let Some(instructions) = &choices.instructions {
            system = prompts::followed_by(&system, instructions).into();
        }
        if let Some(output) = &output {
            system = prompts::with_output(&system, output).into();
        }
        let first: &Config = self.agents().last().unwrap_or(agent);
        let offered = Vec::from_iter(self.transfers(&choices).map(|skill| skill.name().to_owned()));
        let limit = if offered.is_empty() { 0 } else { first.max_handoffs };
        let picked = choices.model.as_deref();
        let registry = self.registry(&choices);
        let conversation =
            conversation.distrusting(|name| registry.get(name).is_some_and(|it| it.is_untrusted()));
        let is_effect = |spec: &Arc<Spec>| spec.access == Access::Effect;
        Ok(Setup {
            agent: agent.name.clone(),
            model: self.model(picked).name().to_owned(),
            call: None,
            forked_from: None,
            untrusted: conversation.untrusted().clone(),
            history: conversation.into_history(&system, &skills),
            system,
            skills,
            has_more_skills,
            has_unshown_effects: has_more_skills && registry.specs().iter().any(is_effect),
            output,
            input: message,
            scope,
            memory: self.memory().is_some(),
            knowledge: self.agents().any(|agent| agent.has_knowledge()),
            limits: first.limits.within(self.context_tokens(picked)),
            hooks: self.hook_points(),
            handoffs: Handoffs { route: self.route(), offered, limit },
            keep_bytes: agent.keep_bytes,
            choices,
        })
    }

    /// The specs that the model sees, and whether it must search for the rest.
    async fn skills_to_show(&self, input: &RunInput) -> Result<(Arc<[Arc<Spec>]>, bool), Cause> {
        let (agent, registry) = (self.agent(), self.registry(&input.choices));
        if let Some(conflict) = registry.conflict() {
            return Err(conflict.into());
        }
        let mut shown = registry.specs();
        let has_more = shown.len() > agent.max_skills;
        if has_more {
            let (earlier, request) = (input.conversation.chosen_skills(), input.message.text());
            let chosen = agent.selector.choose(&registry, agent.max_skills, earlier, request);
            shown = Box::pin(chosen).await.map_err(Cause::Invalid)?;
        }
        let reader = (agent.keep_bytes > 0).then(builtin::read_result);
        let search = self.knowledge_skill(&input.choices);
        for spec in self.transfers(&input.choices).chain(&reader).chain(&search).map(Skill::spec) {
            let name = &spec.name;
            if shown.iter().any(|other| other.name == *name) || agent.registry().get(name).is_some()
            {
                return Err(Cause::Invalid(format!(
                    "the agent `{}` would have two skills named `{name}`: rename the skill, or give \
                     each agent of a handoff a name of its own",
                    agent.name
                )));
            }
            shown.push(spec.clone());
        }
        Ok((shown.into(), has_more))
    }
}
