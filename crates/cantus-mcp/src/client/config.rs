//! The `mcpServers` JSON that editors and desktop apps keep.

use std::{collections::BTreeMap, env};

use serde_json::Value;

use super::{Client, target::Address};
use crate::{McpError, McpErrorKind};

impl Client {
    /// A client for each server that is not `disabled`, by its name, from JSON such as
    /// `{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}`.
    /// `${VAR}` and `${VAR:-default}` are filled in from the environment.
    ///
    /// # Errors
    /// If the JSON is malformed, a server has no command and no URL, or a variable is not set.
    pub fn from_config(json: &str) -> Result<BTreeMap<String, Self>, McpError> {
        let invalid = |why: String| {
            McpError::new(McpErrorKind::Invalid, format!("the MCP configuration {why}"))
        };
        let config: Value =
            serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
                invalid(format!("is not plain JSON (no comments, no trailing commas): {error}"))
            })?;
        let servers = field(&config, &["mcpServers", "servers"]).as_object();
        let servers = servers.ok_or_else(|| invalid("has no object `mcpServers`".into()))?;
        let enabled = servers
            .iter()
            .filter(|(_, it)| field(it, &["disabled"]) != true && field(it, &["enabled"]) != false);
        let clients = enabled.map(|(name, server)| match client(name, server) {
            Ok(client) => Ok((name.clone(), client)),
            Err(why) => Err(invalid(format!("of {name:?}: {why}"))),
        });
        clients.collect()
    }
}

/// Errors name fields and variables but show no value, which may be a key.
fn client(name: &str, server: &Value) -> Result<Client, String> {
    let mut client =
        match (text(server, &["command"])?, text(server, &["url", "serverUrl", "httpUrl"])?) {
            (Some(command), None) => {
                Client::stdio(command, list(server, &["args"])?.unwrap_or_default())
            }
            (None, Some(_))
                if text(server, &["type"])?.is_some_and(|it| it.eq_ignore_ascii_case("sse")) =>
            {
                Client::at(Address::Sse(name.to_owned()))
            }
            (None, Some(url)) => Client::http(url),
            _ => return Err("it needs either a `command` or a `url`".into()),
        };
    client.target.env =
        pairs(server, "env")?.into_iter().map(|(name, it)| (name.into(), it.into())).collect();
    client.target.headers = pairs(server, "headers")?;
    client.target.directory = text(server, &["cwd"])?.map(Into::into);
    client.allowed = list(server, &["includeTools"])?.map(FromIterator::from_iter);
    for name in ["disabledTools", "excludeTools"] {
        client.excluded.extend(list(server, &[name])?.into_iter().flatten());
    }
    Ok(client)
}

/// The field with one of these names, in any letter case, or `null`.
fn field<'a>(object: &'a Value, names: &[&str]) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    let found = fields.find(|(name, _)| names.iter().any(|it| it.eq_ignore_ascii_case(name)));
    found.map_or(&Value::Null, |(_, value)| value)
}

fn text(server: &Value, names: &[&str]) -> Result<Option<String>, String> {
    Some(field(server, names)).filter(|it| !it.is_null()).map(|it| scalar(it, names[0])).transpose()
}

fn list(server: &Value, names: &[&str]) -> Result<Option<Vec<String>>, String> {
    let Some(value) = Some(field(server, names)).filter(|it| !it.is_null()) else {
        return Ok(None);
    };
    let items = value.as_array().ok_or_else(|| format!("`{}` must be a list", names[0]))?;
    items.iter().map(|item| scalar(item, names[0]).map(Some)).collect()
}

fn pairs(server: &Value, name: &str) -> Result<Vec<(String, String)>, String> {
    let Some(value) = Some(field(server, &[name])).filter(|it| !it.is_null()) else {
        return Ok(Vec::new());
    };
    let fields = value.as_object().ok_or_else(|| format!("`{name}` must be an object"))?;
    fields.iter().map(|(key, value)| Ok((key.clone(), scalar(value, key)?))).collect()
}

fn scalar(value: &Value, name: &str) -> Result<String, String> {
    match value {
        Value::String(text) => expand(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => Err(format!("`{name}` must be text")),
    }
}

/// A variable's own value is not expanded.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (inside, after) = rest.split_once('}').ok_or("a `${` is not closed")?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        let value = value
            .as_deref()
            .or(default)
            .ok_or_else(|| format!("the variable {name:?} is not set"))?;
        expanded.extend([before, value]);
        text = after;
    }
    Ok(expanded + text)
}
