//! Calls to a server's tools, with their progress and their questions. No call is ever sent twice.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use cantus_core::{Context, Output};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ElicitResult,
        ProgressNotificationParam, ServerResult,
    },
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc, oneshot};

use super::{
    link::Link,
    listener::Elicitation,
    question::{Question, Resumption},
    result,
    session::Session,
};
use crate::{McpError, McpErrorKind as Kind};

/// The wait before polling again, when a server returns its request state and asks for no input.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const UNKNOWN_OUTCOME: &str = "The call may or may not have had its effect.";

pub(super) struct Caller {
    pub(super) session: Session,
    takes_attachments: bool,
    /// A legacy server does not say which call a question is for, so only one runs at a time.
    turn: tokio::sync::Mutex<()>,
    /// The calls whose legacy server waits for an answer.
    waiting: Mutex<HashMap<String, (OpenCall, oneshot::Sender<ElicitResult>)>>,
}

/// A request that is under way. Dropping it, as a timeout does, cancels it at the server.
struct OpenCall {
    link: Arc<Link>,
    handle: Option<RequestHandle<RoleClient>>,
    progress: broadcast::Receiver<ProgressNotificationParam>,
}

enum Step {
    Result(Box<ServerResult>),
    Asks(Box<Question>),
}

impl Caller {
    pub(super) fn new(session: Session, takes_attachments: bool) -> Self {
        Self { session, takes_attachments, turn: Default::default(), waiting: Mutex::default() }
    }

    pub(super) async fn call(
        &self,
        name: Cow<'static, str>,
        arguments: Value,
        context: Context,
    ) -> Result<Output, String> {
        let mut request = CallToolRequestParams::new(name);
        request.arguments = if let Value::Object(object) = arguments { Some(object) } else { None };
        let mut answered = None;
        if let Some(answer) = context.answer() {
            match Question::resume(answer)? {
                Resumption::Ask(question) => return Ok(question.into_output()),
                Resumption::Retry { state, responses } => {
                    (request.request_state, request.input_responses) = (state, Some(responses));
                }
                Resumption::Reply { call, response } => answered = Some((call, response)),
            }
        }
        loop {
            let step = match answered.take() {
                Some((call, response)) => self.reply(&call, response, &context).await,
                None => self.send(&request, &context).await,
            };
            let result = match step.map_err(|error| error.to_string())? {
                Step::Asks(question) => return Ok(question.into_output()),
                Step::Result(result) => *result,
            };
            let ServerResult::InputRequiredResult(more) = result else {
                return result::parts(finished(result)?, self.takes_attachments).map(Output::from);
            };
            match (more.input_requests.filter(|asks| !asks.is_empty()), more.request_state) {
                (None, Some(state)) => {
                    (request.request_state, request.input_responses) = (Some(state), None)
                }
                (Some(asks), state) if self.session.listener.takes_questions => {
                    return Question::first_of(asks, state)
                        .map(Question::into_output)
                        .ok_or_else(needs_input);
                }
                _ => return Err(needs_input()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn send(
        &self,
        request: &CallToolRequestParams,
        context: &Context,
    ) -> Result<Step, McpError> {
        let (link, listener) = (&self.session.link().await?, &self.session.listener);
        let may_ask = listener.takes_questions && link.is_legacy();
        let _turn = if may_ask { Some(self.turn.lock().await) } else { None };
        let attempt = || async move {
            let (progress, questions) =
                (listener.progress.subscribe(), may_ask.then(|| listener.take_questions()));
            let request = ClientRequest::CallToolRequest(CallToolRequest::new(request.clone()));
            let sent =
                link.peer.send_request_with_option(request, PeerRequestOptions::no_options()).await;
            let handle = Some(sent.map_err(|error| self.session.error(link, &error))?);
            self.wait(OpenCall { link: link.clone(), handle, progress }, questions, context).await
        };
        self.session.signed_in(attempt).await
    }

    async fn reply(
        &self,
        call: &str,
        response: ElicitResult,
        context: &Context,
    ) -> Result<Step, McpError> {
        let _turn = self.turn.lock().await;
        let Some((call, reply)) = self.waiting().remove(call) else {
            let why = format!("it no longer waits for this answer. {UNKNOWN_OUTCOME}");
            return Err(self.session.target.error(Kind::Unavailable, &why));
        };
        let questions = self.session.listener.take_questions();
        reply.send(response).ok();
        self.wait(call, Some(questions), context).await
    }

    async fn wait(
        &self,
        mut call: OpenCall,
        questions: Option<mpsc::Receiver<Elicitation>>,
        context: &Context,
    ) -> Result<Step, McpError> {
        let next_question = async { questions?.recv().await };
        let result = tokio::select! {
            result = call.result(context) => result,
            Some((question, reply)) = next_question => {
                let id = format!("{:016x}", RandomState::new().hash_one(()));
                let mut waiting = self.waiting();
                waiting.retain(|_, (_, reply)| !reply.is_closed());
                waiting.insert(id.clone(), (call, reply));
                return Ok(Step::Asks(Box::new(Question::of_waiting_call(id, &question))));
            }
        };
        result.map(|result| Step::Result(Box::new(result))).map_err(|error| {
            match self.session.error(&call.link, &error) {
                error if error.kind() == Kind::Unavailable => {
                    McpError::new(Kind::Unavailable, format!("{error}. {UNKNOWN_OUTCOME}"))
                }
                error => error,
            }
        })
    }

    fn waiting(
        &self,
    ) -> MutexGuard<'_, HashMap<String, (OpenCall, oneshot::Sender<ElicitResult>)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OpenCall {
    /// Passes on the call's progress until it ends.
    async fn result(&mut self, context: &Context) -> Result<ServerResult, ServiceError> {
        let handle = self.handle.as_mut().ok_or(ServiceError::TransportClosed)?;
        let result = loop {
            tokio::select! {
                biased;
                report = self.progress.recv() => {
                    if let Some(report) = report.ok().filter(|it| it.progress_token == handle.progress_token) {
                        context.report_progress(describe(report));
                    }
                }
                result = &mut handle.rx => break result,
            }
        };
        self.handle = None;
        result.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) =
            (self.handle.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(handle.cancel(None));
        }
    }
}

fn describe(report: ProgressNotificationParam) -> String {
    match (report.message, report.total) {
        (Some(message), Some(total)) => format!("{message} ({}/{total})", report.progress),
        (Some(message), None) => message,
        (None, Some(total)) => format!("{}/{total}", report.progress),
        (None, None) => report.progress.to_string(),
    }
}

fn needs_input() -> String {
    "the tool did not finish: it needs input that cannot be given".into()
}

fn finished(result: ServerResult) -> Result<CallToolResult, String> {
    if let ServerResult::CallToolResult(result) = result {
        return Ok(result);
    }
    // A tool with nothing to say may send no content at all.
    let fields = json!(result);
    let mut names = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    match names.all(|name| ["_meta", "resultType"].contains(&name.as_str())) {
        true => Ok(CallToolResult::default()),
        false => Err(format!("the server's answer is not a tool's result. {UNKNOWN_OUTCOME}")),
    }
}
