//! Bedrock and Vertex. Their credentials come from the environment, so each test runs again in a
//! child process that has only its own, and never looks for a cloud's metadata server.

use std::{env, fs, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use cantus_core::{
    Part,
    model::{Deltas, Model, ModelError, ModelErrorKind, Request},
};
use cantus_providers::{Anthropic, Gemini};
use serde_json::{Value, json};

use crate::{
    case::{KEY, greeting},
    mock::{Answer, Mock},
};

/// Whether this is the child. The parent runs it and waits for it to pass.
fn is_child(test: &str, variables: &[(&str, &str)]) -> bool {
    if env::var_os("CANTUS_TEST_CHILD").is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", test]).env_clear().env("CANTUS_TEST_CHILD", "1");
    let said = xtask::stdout_of(child.envs(variables.iter().copied())).unwrap();
    assert!(said.contains("1 passed"), "{said}");
    false
}

async fn ask(model: &impl Model) -> Result<String, ModelError> {
    let reply = model.reply(Request::new(["Hi".into()]), Deltas::default()).await?;
    Ok(Part::text_of(&reply.parts))
}

fn crc32(bytes: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    (!bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))).to_be_bytes()
}

/// One frame of Amazon's event stream.
fn frame(kind: &str, name: &str, payload: Value) -> Vec<u8> {
    let header = |key: &str, value: &str| {
        [&[key.len() as u8], key.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let headers = [header(":message-type", kind), header(&format!(":{kind}-type"), name)].concat();
    let payload = payload.to_string();
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let prelude = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    let frame = [&prelude[..], &crc32(&prelude), &headers, payload.as_bytes()].concat();
    [&frame[..], &crc32(&frame)].concat()
}

fn framed(bytes: Vec<u8>) -> Answer {
    let headers = [("content-type".into(), "application/vnd.amazon.eventstream".into())].into();
    Answer { bytes, headers, bytewise: Some("\n".into()), ..Answer::default() }
}

#[tokio::test]
async fn bedrock_gets_signed_requests_and_sends_frames() {
    let variables = [
        ("AWS_ACCESS_KEY_ID", "AKIDTEST"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_SESSION_TOKEN", KEY),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    if !is_child("clouds::bedrock_gets_signed_requests_and_sends_frames", &variables) {
        return;
    }
    let events = [
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "潮" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
    ];
    let chunk = |event: Value| {
        frame("event", "chunk", json!({ "bytes": BASE64_STANDARD.encode(event.to_string()) }))
    };
    let mock = Mock::playing(vec![
        framed(events.map(chunk).concat()),
        framed(frame("exception", "throttlingException", json!({ "message": "Slow down." }))),
        Answer {
            status: Some(403),
            ..Answer::json(json!({ "message": format!("Bad signature of {KEY}") }))
        },
    ]);
    let mock = mock.await;
    let model = Anthropic::bedrock("arn:aws:bedrock:eu-west-1:1:inference-profile/claude");
    assert!(format!("{model:?}").contains("https://bedrock-runtime.eu-west-1.amazonaws.com"));
    let model = model.with_base_url(&mock.url).with_retries(0);
    assert_eq!(ask(&model).await.unwrap(), "潮");
    assert_eq!(ask(&model).await.unwrap_err().kind(), ModelErrorKind::Rate);
    assert_eq!(ask(&model).await.unwrap_err().message(), "Bad signature of [redacted]");

    let sent = &mock.requests()[0];
    let route =
        "/model/arn:aws:bedrock:eu-west-1:1:inference-profile%2Fclaude/invoke-with-response-stream";
    assert_eq!(
        (&sent["target"], &sent["headers"]["x-amz-security-token"]),
        (&json!(route), &json!(KEY))
    );
    let signature = sent["headers"]["authorization"].as_str().unwrap();
    assert!(
        signature.starts_with("AWS4-HMAC-SHA256 Credential=AKIDTEST/")
            && signature.contains("/eu-west-1/bedrock/")
    );
    let text = json!({ "type": "text", "text": "Hi", "cache_control": { "type": "ephemeral" } });
    let messages = json!([{ "role": "user", "content": [text] }]);
    assert_eq!(
        sent["body"],
        json!({ "anthropic_version": "bedrock-2023-05-31", "max_tokens": 32_000, "messages": messages })
    );
}

#[tokio::test]
async fn vertex_gets_a_token_from_the_default_credentials() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let variables = [
        ("GOOGLE_APPLICATION_CREDENTIALS", file.path().to_str().unwrap()),
        ("GOOGLE_CLOUD_PROJECT", "p1"),
        ("GOOGLE_CLOUD_LOCATION", "asia-east1"),
    ];
    if !is_child("clouds::vertex_gets_a_token_from_the_default_credentials", &variables) {
        return;
    }
    let mock = Mock::new(|_, request| match request["target"].as_str().unwrap() {
        "/token" => {
            Answer::json(json!({ "access_token": KEY, "token_type": "Bearer", "expires_in": 3600 }))
        }
        target => greeting(if target.contains("anthropic") { "anthropic" } else { "gemini" }),
    });
    let mock = mock.await;
    let user = json!({
        "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r",
        "token_uri": format!("{}/token", mock.url),
    });
    fs::write(env::var("GOOGLE_APPLICATION_CREDENTIALS").unwrap(), user.to_string()).unwrap();

    let gemini = Gemini::vertex("gemini-3.5-flash");
    assert!(
        format!("{gemini:?}")
            .contains("https://asia-east1-aiplatform.googleapis.com/v1/projects/p1/")
    );
    let (gemini, claude) =
        (gemini.with_base_url(&mock.url), Anthropic::vertex("claude@1").with_base_url(&mock.url));
    for answer in [ask(&gemini).await, ask(&gemini).await, ask(&claude).await] {
        assert_eq!(answer.unwrap(), "Hello");
    }
    let sent = mock.requests();
    let [_, to_gemini, _, _, to_claude] = &sent[..] else {
        panic!("each model fetches one token: {sent:?}")
    };
    let route = |end| format!("/v1/projects/p1/locations/asia-east1/publishers/{end}");
    assert_eq!(
        to_gemini["target"],
        route("google/models/gemini-3.5-flash:streamGenerateContent?alt=sse")
    );
    assert_eq!(to_claude["target"], route("anthropic/models/claude@1:streamRawPredict"));
    assert_eq!(to_claude["headers"]["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        (&to_claude["body"]["anthropic_version"], &to_claude["body"]["model"]),
        (&json!("vertex-2023-10-16"), &Value::Null)
    );
}
