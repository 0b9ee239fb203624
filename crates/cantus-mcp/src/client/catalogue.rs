//! A server's resources and prompts.

use cantus_core::{Message, Part, Role};
use rmcp::model::{self, GetPromptRequestParams, ReadResourceRequestParams};

use super::{Connection, result};
use crate::McpError;

/// Something that a server offers to [read](Connection::read_resource).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// Its address, or a template of addresses such as `file:///{path}`.
    pub uri: String,
    /// Its name.
    pub name: String,
    /// What it is, or an empty string.
    pub description: String,
    /// Its type, if the server says.
    pub media_type: Option<String>,
}

/// Messages that a server offers to [fill in](Connection::prompt).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// Its name.
    pub name: String,
    /// What it is for, or an empty string.
    pub description: String,
    /// The names of the arguments that it needs.
    pub required: Vec<String>,
    /// The names of its other arguments.
    pub optional: Vec<String>,
}

/// # Errors
/// Each of these fails if the server does, does not offer what is asked, or passes the
/// [timeout](super::Client::with_timeout).
impl Connection {
    /// The server's resources.
    pub async fn resources(&self) -> Result<Vec<Resource>, McpError> {
        let listed = self.session().list(
            self.tools.client.timeout,
            |it: &Resource| &it.uri,
            |peer, page| async move {
                let page = peer.list_resources(page).await?;
                let resources = page.resources.into_iter().map(|it| {
                    let description = it.description.unwrap_or_default();
                    Resource { uri: it.uri, name: it.name, description, media_type: it.mime_type }
                });
                Ok((resources.collect(), page.next_cursor))
            },
        );
        listed.await
    }

    /// The resources whose `uri` is a template for the caller to fill in.
    pub async fn resource_templates(&self) -> Result<Vec<Resource>, McpError> {
        let listed = self.session().list(
            self.tools.client.timeout,
            |it: &Resource| &it.uri,
            |peer, page| async move {
                let page = peer.list_resource_templates(page).await?;
                let templates = page.resource_templates.into_iter().map(|it| {
                    let description = it.description.unwrap_or_default();
                    Resource {
                        uri: it.uri_template,
                        name: it.name,
                        description,
                        media_type: it.mime_type,
                    }
                });
                Ok((templates.collect(), page.next_cursor))
            },
        );
        listed.await
    }

    /// A resource's content, as texts, images and attachments.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<Part>, McpError> {
        let read = self.session().request(|peer| async move {
            peer.read_resource(ReadResourceRequestParams::new(uri)).await
        });
        Ok(read.await?.contents.into_iter().map(|it| result::resource(it, true)).collect())
    }

    /// The server's prompts.
    pub async fn prompts(&self) -> Result<Vec<Prompt>, McpError> {
        let listed = self.session().list(
            self.tools.client.timeout,
            |it: &Prompt| &it.name,
            |peer, page| async move {
                let page = peer.list_prompts(page).await?;
                Ok((page.prompts.into_iter().map(prompt).collect(), page.next_cursor))
            },
        );
        listed.await
    }

    /// The messages of the prompt `name`, with its `arguments` filled in.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: &[(&str, &str)],
    ) -> Result<Vec<Message>, McpError> {
        let mut request = GetPromptRequestParams::new(name);
        request.arguments =
            Some(arguments.iter().map(|&(name, value)| (name.into(), value.into())).collect());
        let request = &request;
        let prompt =
            self.session().request(|peer| async move { peer.get_prompt(request.clone()).await });
        let messages = prompt.await?.messages.into_iter().map(|message| {
            let role =
                if message.role == model::Role::Assistant { Role::Assistant } else { Role::User };
            Message::new(role, [result::part(message.content, true)])
        });
        Ok(messages.collect())
    }
}

fn prompt(prompt: model::Prompt) -> Prompt {
    let arguments = prompt.arguments.unwrap_or_default();
    let names = |required: bool| {
        let wanted = arguments.iter().filter(|it| it.required.unwrap_or_default() == required);
        wanted.map(|argument| argument.name.clone()).collect()
    };
    let description = prompt.description.unwrap_or_default();
    Prompt { name: prompt.name, description, required: names(true), optional: names(false) }
}
