use std::{collections::BTreeSet, fmt, sync::Arc};

use cantus_core::{Registry, RegistryError, Skill, SkillError};

use super::{
    Client,
    call::Caller,
    session::Session,
    tools::{Owned, Tools},
};
use crate::{McpError, McpErrorKind};

/// An open connection to a server. It stays open until it is closed, or until it and all of its
/// skills are dropped. If the server dies, the next request starts or reaches it again.
pub struct Connection {
    pub(super) tools: Tools,
    instructions: Option<String>,
    skills: Vec<Skill>,
    skipped: Vec<SkillError>,
}

impl Connection {
    pub(super) async fn open(client: Client) -> Result<Self, McpError> {
        let caller = Arc::new(Caller::new(Session::new(&client), client.takes_attachments));
        let info = caller.session.link().await?.peer.peer_info();
        let tools = Tools { client, caller };
        let listed = tools.list().await?;

        let offered: BTreeSet<_> = listed.iter().map(|tool| &*tool.name).collect();
        if let Some(missing) =
            tools.client.allowed.iter().flatten().find(|it| !offered.contains(it.as_str()))
        {
            let why = format!("it has no tool {missing:?}, only {offered:?}");
            return Err(tools.client.target.error(McpErrorKind::Invalid, &why));
        }
        let (mut skills, mut skipped) = (Vec::new(), Vec::new());
        for skill in tools.skills(listed) {
            match skill {
                Ok(skill) => skills.push(skill),
                Err(error) => skipped.push(error),
            }
        }
        Ok(Self {
            instructions: info.and_then(|it| it.instructions.clone()),
            tools,
            skills,
            skipped,
        })
    }

    pub(super) fn session(&self) -> &Session {
        &self.tools.caller.session
    }

    /// The server's tools as it first listed them. Arguments are coerced and checked before they
    /// are sent.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The tools whose schemas cannot be used, such as those with a remote `$ref`.
    pub fn skipped(&self) -> &[SkillError] {
        &self.skipped
    }

    /// What the server says about using its tools, for a system prompt.
    pub fn instructions(&self) -> Option<String> {
        self.instructions.clone()
    }

    /// Adds every skill to `registry`.
    ///
    /// # Errors
    /// If a name is taken, in which case none is added. A prefix avoids that.
    pub fn register(&self, registry: &Registry) -> Result<(), RegistryError> {
        register_all(&self.skills, registry)
    }

    /// Like [`register`](Self::register), and then adds, changes and removes skills as the server's
    /// list changes, until [`close`](Self::close). Each skill passes the allow-list and then `adjust`,
    /// such as `Skill::needs_approval`. None takes the place of a skill that is not this server's.
    ///
    /// # Errors
    /// As for `register`.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn follow(
        &self,
        registry: &Registry,
        adjust: impl Fn(Skill) -> Skill + Send + Sync + 'static,
    ) -> Result<(), RegistryError> {
        let skills = Vec::from_iter(self.skills.iter().cloned().map(&adjust));
        register_all(&skills, registry)?;
        let following = self.tools.clone().follow(registry.clone(), Owned::new(&skills), adjust);
        tokio::spawn(self.session().closed.clone().run_until_cancelled_owned(following));
        Ok(())
    }

    /// Ends the connection, after which its skills fail. A child process has its input closed and
    /// a few seconds to exit, and is then killed along with any process that it started.
    pub async fn close(self) {
        self.session().close().await;
    }
}

fn register_all(skills: &[Skill], registry: &Registry) -> Result<(), RegistryError> {
    if let Some(taken) = skills.iter().find(|it| registry.get(it.name()).is_some()) {
        return Err(RegistryError::Taken(taken.name().to_owned()));
    }
    skills.iter().try_for_each(|skill| registry.register(skill.clone()))
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("skills", &self.skills).finish_non_exhaustive()
    }
}
