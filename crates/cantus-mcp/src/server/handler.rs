//! Answers `tools/list` and `tools/call`.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use cantus_core::{
    Access, Call, CallError, Cancel, Checked, CheckedCall, Context, Decision, Part, Skill,
};
use futures_util::{
    FutureExt,
    future::{Either, select},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
        ToolAnnotations,
    },
    service::RequestContext,
};
use serde_json::Value;

use super::Server;

#[derive(Clone)]
pub(super) struct Handler(pub(super) Arc<Server>);

impl Handler {
    async fn run(&self, call: &Call, checked: Checked<'_>) -> CallToolResult {
        // A timeout cancels the context, which must not reach the other calls.
        let context = self.0.context.clone().with_cancel(Cancel::new());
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
            Ok(checked) => {
                match select(pin!(self.run(&call, checked)), pin!(context.ct.cancelled())).await {
                    Either::Left((result, _)) => result,
                    Either::Right(_) => failed("the call was cancelled"),
                }
            }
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
    hints.read_only_hint = (spec.access == Access::ReadOnly).then_some(true);
    tool.annotations = (hints != ToolAnnotations::new()).then_some(hints);
    tool
}

fn succeeded(parts: Vec<Part>) -> CallToolResult {
    let as_text = |part: &Part| ContentBlock::text(Part::text_of(std::slice::from_ref(part)));
    let block = |part: &Part| match part {
        Part::Image(image) => ContentBlock::image(&image.base64, &image.media_type),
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

fn failed(why: impl ToString) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why.to_string())])
}
