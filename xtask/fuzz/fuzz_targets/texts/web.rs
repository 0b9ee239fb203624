//! The requests of the AI SDK and of AG-UI, and the files in them.

use std::io::Cursor;

use cantus_chat::{Chats, web::ChatService};
use cantus_core::{Agent, testing::ScriptedModel};
use http::{Request, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use tower_service::Service;

/// No request is the server's fault, and each stream ends.
pub(crate) async fn fuzz(bytes: &[u8]) {
    let agent = Agent::new(ScriptedModel::new().say("Hello."));
    let mut service = ChatService::new(agent, Chats::new(), |_| Some("mei".into()));
    for path in ["/api/chat", "/ag-ui"] {
        let request = Request::post(path).header(CONTENT_TYPE, "application/json");
        let request = request.body(Full::new(Cursor::new(bytes.to_vec()))).unwrap();
        let response = service.call(request).await.unwrap();
        assert!(!response.status().is_server_error());
        response.into_body().collect().await.unwrap();
    }
}
