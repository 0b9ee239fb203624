//! Answers `tools/list` and `tools/call`.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use cantus_core::{
    Access, Attachment, Call, CallError, Cancel, Checked, CheckedCall, Context, Decision, Part,
    Skill,
};
use futures_util::FutureExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, Resource,
        ResourceContents, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::Server;

/// A client that falls this many reports of progress behind misses the newest.
const PROGRESS_BACKLOG: usize = 256;

#[derive(Clone)]
pub(super) struct Handler(pub(super) Arc<Server>);

impl Handler {
    /// Runs a call until it ends or the client cancels it, and sends its progress if that is wanted.
    async fn attend(
        &self,
        call: &Call,
        checked: Checked<'_>,
        request: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let (report, mut reports) = mpsc::channel(PROGRESS_BACKLOG);
        // A timeout cancels the context, which must not reach the other calls.
        let context = self.0.context.clone().with_cancel(Cancel::new());
        let context = context.with_progress(move |message| drop(report.try_send(message)));
        let mut count = 0.0;
        let mut send = async |message| {
            count += 1.0;
            if let Some(token) = request.meta.get_progress_token() {
                let mut progress = ProgressNotificationParam::new(token, count);
                progress.message = Some(message);
                request.peer.notify_progress(progress).await.ok();
            }
        };
        let mut running = pin!(self.run(call, checked, context));
        let result = loop {
            tokio::select! {
                result = &mut running => break result,
                Some(message) = reports.recv() => send(message).await,
                () = request.ct.cancelled() => return failed("the call was cancelled"),
            }
        };
        reports.close();
        while let Some(message) = reports.recv().await {
            send(message).await;
        }
        result
    }

    async fn run(&self, call: &Call, checked: Checked<'_>, context: Context) -> CallToolResult {
        let changed;
        let checked = match self.decide(call, &checked, &context).await {
            Decision::Allow => Ok(checked),
            Decision::Change(arguments) => {
                changed = arguments.to_string();
                self.0.registry.check(&call.name, &changed)
            }
            Decision::Deny(reason) | Decision::Stop(reason) => {
                return failed(format!("this call was not approved: {reason}"));
            }
            _ => return failed("this call was not approved"),
        };
        match async { checked?.run(context, Some(self.0.timeout)).await }.await {
            Ok(output) => succeeded(output.into_parts()),
            Err(error) => failed(error),
        }
    }

    fn decide(
        &self,
        call: &Call,
        checked: &Checked<'_>,
        context: &Context,
    ) -> impl Future<Output = Decision> + use<> {
        let asked = checked.needs_approval().then(|| CheckedCall::new(call, checked.arguments()));
        let (approver, context) = (self.0.approver.clone(), context.clone());
        let asking = async move {
            match (asked, approver) {
                (None, _) => Decision::Allow,
                (Some(call), Some(approve)) => approve(call, context).await,
                (Some(_), None) => Decision::Deny(
                    "it needs approval, and this server has no way to ask for it".into(),
                ),
            }
        };
        // A panic would otherwise leave the client with no answer.
        let decided = AssertUnwindSafe(asking).catch_unwind();
        decided.map(|decided| decided.unwrap_or(Decision::Deny("the approver panicked".into())))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(&self.0.name, &self.0.version));
        info.instructions = self.0.instructions.clone();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.registry.skills().iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
        let call = Call::new(context.id.to_string(), request.name, arguments);
        let result = match self.0.registry.check(&call.name, &call.arguments) {
            Ok(checked) => self.attend(&call, checked, context).await,
            Err(unknown @ CallError::UnknownSkill { .. }) => {
                return Err(ErrorData::invalid_params(unknown.to_string(), None));
            }
            Err(error) => failed(error),
        };
        Ok(CallToolResponse::Complete(result))
    }
}

fn tool(skill: &Skill) -> Tool {
    let spec = skill.spec();
    let schema = spec.args_schema.as_object().cloned().unwrap_or_default();
    let mut tool = Tool::new(spec.name.clone(), spec.description.clone(), schema);
    let mut hints = ToolAnnotations::new();
    hints.idempotent_hint = skill.is_idempotent().then_some(true);
    hints.read_only_hint =
        (spec.access != Access::Undeclared).then_some(spec.access == Access::ReadOnly);
    tool.annotations = (hints != ToolAnnotations::new()).then_some(hints);
    tool
}

fn succeeded(parts: Vec<Part>) -> CallToolResult {
    let as_text = |part: &Part| ContentBlock::text(Part::text_of(std::slice::from_ref(part)));
    let block = |part: &Part| match part {
        Part::Image(image) => ContentBlock::image(&image.base64, &image.media_type),
        Part::Attachment(file) => file_block(file),
        Part::Text(_)
        | Part::Json(_)
        | Part::Call(_)
        | Part::Result(_)
        | Part::Opaque(_)
        | Part::Recalled(_) => as_text(part),
        _ => as_text(part),
    };
    let mut result = CallToolResult::success(parts.iter().map(block).collect());
    // Older revisions allow only an object here, and for those rmcp drops any other value.
    if let Ok([Part::Json(value)]) = <[Part; 1]>::try_from(parts) {
        result.structured_content = Some(value);
    }
    result
}

fn file_block(file: &Attachment) -> ContentBlock {
    let (media_type, name) = (&file.media_type, file.name.as_deref().unwrap_or("file"));
    let Some(base64) = file.base64() else {
        let link = Resource::new(file.url().unwrap_or_default(), name);
        return ContentBlock::resource_link(link.with_mime_type(media_type));
    };
    if media_type.starts_with("image/") {
        return ContentBlock::image(base64, media_type);
    } else if media_type.starts_with("audio/") {
        return ContentBlock::audio(base64, media_type);
    }
    let uri = format!(
        "attachment:{}",
        utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%2E", ".")
    );
    let contents = match file.text() {
        Some(text) => ResourceContents::text(text, uri),
        None => ResourceContents::blob(base64, uri),
    };
    ContentBlock::resource(contents.with_mime_type(media_type))
}

fn failed(why: impl ToString) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why.to_string())])
}
