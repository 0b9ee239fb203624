//! The tools of an agent's MCP servers, and which of them need approval.

use std::fs;

use anyhow::{Context, Result};
use cantus::{Access, Registry, Skill, mcp::Client};
use serde_json::json;

use super::{Setting, Settings, file::Mcp, suggestion};

impl Settings {
    pub(super) async fn tools(&self) -> Result<Registry> {
        let registry = Registry::new();
        for server in self.servers()? {
            let connection = server.value.clone().with_elicitation().connect().await;
            let connection = connection.map_err(|error| self.fault(&server, error))?;
            let skills = connection.skills().iter().map(|skill| self.with_approval(skill.clone()));
            let taken =
                |error| self.fault(&server, format!("{error}. Give the server a `prefix`."));
            registry.register_all(skills).map_err(taken)?;
        }
        // A misspelt name would let that tool run unasked.
        let skills = registry.skills();
        if let Some(approve) = &self.approve
            && let Some(name) =
                approve.value.0.iter().find(|it| {
                    !["all", "none"].contains(&it.as_str()) && registry.get(it).is_none()
                })
        {
            let hint = suggestion(name, skills.iter().map(Skill::name));
            return Err(self.fault(approve, format!("there is no tool `{name}` to approve{hint}")));
        }
        Ok(registry)
    }

    fn with_approval(&self, skill: Skill) -> Skill {
        let is_needed = match &self.approve {
            Some(approve) => {
                approve.value.0.iter().any(|name| name == skill.name() || name == "all")
            }
            None => skill.spec().access != Access::ReadOnly,
        };
        if is_needed { skill.needs_approval() } else { skill }
    }

    fn servers(&self) -> Result<Vec<Setting<Client>>> {
        let Some(mcp) = &self.mcp else { return Ok(Vec::new()) };
        let mut clients = Vec::new();
        match &mcp.value {
            Mcp::File(path) => {
                let path = self.path(mcp, path);
                let read = || anyhow::Ok(Client::from_config(&fs::read_to_string(&path)?)?);
                let listed = read()
                    .with_context(|| path.display().to_string())
                    .map_err(|it| self.fault(mcp, it))?;
                clients.extend(
                    listed.into_values().map(|value| Setting { value, span: mcp.span.clone() }),
                );
            }
            Mcp::Servers(servers) => {
                for (name, server) in servers {
                    let (place, server) =
                        (Setting { value: (), span: Some(server.span()) }, server.get_ref());
                    if server
                        .command
                        .as_ref()
                        .is_some_and(|it| it.contains(' ') && !it.contains(['/', '\\']))
                    {
                        return Err(self.fault(
                            &place,
                            "`command` is the program alone. Put the rest in `args`.",
                        ));
                    }
                    let listed =
                        Client::from_config(&json!({"mcpServers": {name: server}}).to_string());
                    for client in listed.map_err(|error| self.fault(&place, error))?.into_values() {
                        let folder = self.path(&place, server.cwd.clone().unwrap_or(".".into()));
                        let mut value = client.with_prefix(&server.prefix).with_current_dir(folder);
                        value = if server.untrusted { value.untrusted() } else { value };
                        value = if server.trust_hints { value.with_trusted_hints() } else { value };
                        clients.push(Setting { value, span: place.span.clone() });
                    }
                }
            }
        }
        Ok(clients)
    }
}
