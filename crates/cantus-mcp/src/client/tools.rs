//! A server's tools as skills, and a registry that is kept in step with them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cantus_core::{Registry, Skill, SkillError, Spec};
use rmcp::{
    model::{SubscriptionFilter, Tool},
    service::Subscription,
};
use tokio::time::sleep;

use super::{Client, call::Caller};
use crate::{McpError, McpErrorKind};

/// A call with progress may take this many timeouts, unless it has a cap of its own.
const TIMEOUTS_IN_ALL: u32 = 10;
/// Changes within this time are taken together.
const DEBOUNCE: Duration = Duration::from_millis(100);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Tools {
    pub(super) client: Client,
    pub(super) caller: Arc<Caller>,
}

impl Tools {
    /// All that the server offers.
    pub(super) async fn list(&self) -> Result<Vec<Tool>, McpError> {
        let session = &self.caller.session;
        let offers_none = session
            .link()
            .await?
            .peer
            .peer_info()
            .is_some_and(|it| it.capabilities.tools.is_none());
        let listed = session.list(
            self.client.connect_timeout,
            |tool: &Tool| &tool.name,
            |peer, page| async move {
                peer.list_tools(page).await.map(|page| (page.tools, page.next_cursor))
            },
        );
        match listed.await {
            Err(error) if offers_none && error.kind() == McpErrorKind::Protocol => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// A skill for each of `tools` that the user allows, or why there is none.
    pub(super) fn skills(
        &self,
        tools: Vec<Tool>,
    ) -> impl Iterator<Item = Result<Skill, SkillError>> {
        let Client { allowed, excluded, .. } = &self.client;
        let is_allowed = move |tool: &Tool| {
            allowed.as_ref().is_none_or(|it| it.contains(&*tool.name))
                && !excluded.contains(&*tool.name)
        };
        tools.into_iter().filter(is_allowed).map(|tool| {
            self.skill(tool).inspect_err(|error| tracing::warn!(%error, "skipping an MCP tool"))
        })
    }

    fn skill(&self, tool: Tool) -> Result<Skill, SkillError> {
        let (client, caller, schema) =
            (&self.client, self.caller.clone(), tool.schema_as_json_value());
        let description = tool.description.map(Into::into).or(tool.title).unwrap_or_default();
        let spec = Spec::new(format!("{}{}", client.prefix, tool.name), description, schema);
        let mut skill = Skill::from_schema(spec, move |arguments, context| {
            let (caller, name) = (caller.clone(), tool.name.clone());
            async move { caller.call(name, arguments, context).await }
        })?;
        if client.is_untrusted {
            skill = skill.untrusted();
        } else if client.trusts_hints
            && tool.annotations.is_some_and(|it| it.read_only_hint == Some(true))
        {
            skill = skill.read_only();
        }
        let cap = client.max_time.unwrap_or(client.timeout.saturating_mul(TIMEOUTS_IN_ALL));
        Ok(skill.forwarding().with_timeout(client.timeout).with_max_time(cap))
    }

    /// Never returns.
    pub(super) async fn follow(
        self,
        registry: Registry,
        mut owned: Owned,
        adjust: impl Fn(Skill) -> Skill,
    ) {
        let mut changes = self.caller.session.listener.tools_changed.subscribe();
        let mut subscription = None;
        loop {
            if subscription.is_none() {
                subscription = self.subscribe().await;
            }
            changes.mark_unchanged();
            match self.list().await {
                Ok(listed) => owned.replace(&registry, self.skills(listed).flatten().map(&adjust)),
                Err(error) => tracing::warn!(%error, "cannot list an MCP server's tools again"),
            }
            let next_notice = async { Some(subscription.as_mut()?.next().await) };
            let has_ended = tokio::select! {
                _ = changes.changed() => false,
                Some(notice) = next_notice => !matches!(notice, Ok(Some(_))),
            };
            subscription.take_if(|_| has_ended);
            sleep(if has_ended { RESUBSCRIBE_AFTER } else { DEBOUNCE }).await;
        }
    }

    /// A legacy server tells of changes without being asked.
    async fn subscribe(&self) -> Option<Subscription> {
        let session = &self.caller.session;
        session.link().await.ok().filter(|link| !link.is_legacy())?;
        let filter = || SubscriptionFilter::builder().tools_list_changed().build();
        session.request(|peer| async move { peer.listen(filter()).await }).await.ok()
    }
}

/// The skills of a registry that came from one server.
pub(super) struct Owned(HashMap<String, Arc<Spec>>);

impl Owned {
    pub(super) fn new(skills: &[Skill]) -> Self {
        Self(skills.iter().map(|it| (it.name().to_owned(), it.spec().clone())).collect())
    }

    fn replace(&mut self, registry: &Registry, skills: impl Iterator<Item = Skill>) {
        let mut before = std::mem::take(&mut self.0);
        for skill in skills {
            let (name, spec) = (skill.name().to_owned(), skill.spec().clone());
            let registered = match before.remove(&name) {
                Some(old) if old == spec => Ok(()),
                old => {
                    old.and_then(|_| registry.remove(&name));
                    registry.register(skill)
                }
            };
            match registered {
                Ok(()) => drop(self.0.insert(name, spec)),
                Err(error) => tracing::warn!(%error, "skipping an MCP tool"),
            }
        }
        before.keys().for_each(|gone| drop(registry.remove(gone)));
    }
}
