//! What a server sends unasked.

use std::sync::{Arc, Mutex, PoisonError};

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
        ElicitationCapability, FormElicitationCapability, Implementation,
        ProgressNotificationParam, ProtocolVersion,
    },
    service::{NotificationContext, RequestContext},
};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

/// A call that falls this many reports of progress behind misses the oldest.
const PROGRESS_BACKLOG: usize = 256;

/// A legacy server's question, and where its answer goes.
pub(super) type Elicitation = (ElicitRequestParams, oneshot::Sender<ElicitResult>);

/// It outlasts restarts of the server.
pub(super) struct Listener {
    pub(super) takes_questions: bool,
    pub(super) progress: broadcast::Sender<ProgressNotificationParam>,
    pub(super) tools_changed: watch::Sender<()>,
    questions: Mutex<Option<mpsc::Sender<Elicitation>>>,
}

impl Listener {
    pub(super) fn new(takes_questions: bool) -> Self {
        Self {
            takes_questions,
            progress: broadcast::Sender::new(PROGRESS_BACKLOG),
            tools_changed: watch::Sender::new(()),
            questions: Mutex::default(),
        }
    }

    /// The questions from now on, until this is called again.
    pub(super) fn take_questions(&self) -> mpsc::Receiver<Elicitation> {
        let (sender, receiver) = mpsc::channel(1);
        *self.questions.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        receiver
    }

    async fn ask(&self, question: ElicitRequestParams) -> Option<ElicitResult> {
        let call = self.questions.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        let (reply, answer) = oneshot::channel();
        call.send((question, reply)).await.ok()?;
        answer.await.ok()
    }
}

pub(super) struct Handler {
    pub(super) listener: Arc<Listener>,
    pub(super) version: ProtocolVersion,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        let forms = || ElicitationCapability::new().with_form(FormElicitationCapability::default());
        capabilities.elicitation = self.listener.takes_questions.then(forms);
        let identity = Implementation::new("cantus", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, identity).with_protocol_version(self.version.clone())
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.listener.progress.send(report).ok();
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.listener.tools_changed.send_replace(());
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let answer = context.ct.run_until_cancelled(self.listener.ask(question)).await;
        Ok(answer.flatten().unwrap_or(ElicitResult::new(ElicitationAction::Decline)))
    }
}
