//! The format of the files in `tests/cases`, and how a case is run.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    CallResult, Message, Part, Role, Spec,
    model::{Delta, Deltas, Finish, Model, ModelError, Reply, Request, Sampling},
};
use cantus_providers::{Anthropic, Gemini, OpenAi, ToolChoice};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::instrument::WithSubscriber;

use crate::mock::{Answer, Mock};

pub(crate) const KEY: &str = "sk-never-shown-0123456789";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    /// The wire formats to run on. The default is the name of the file, or else all of them.
    pub(crate) apis: Vec<String>,
    /// Calls of the setters `with_NAME`.
    set: BTreeMap<String, Value>,
    system: String,
    system_repeats: Option<usize>,
    /// The default is one message from the user. `MOCK` stands for the server's URL.
    messages: Option<Value>,
    /// Schemas by name. The default is `search(q)` and `ping()`.
    skills: Option<BTreeMap<String, Value>>,
    output: Option<Value>,
    /// For the first request only.
    sampling: Sampling,
    unwatched: bool,
    /// What the server says to each attempt, before it settles for a plain greeting.
    answers: Vec<Answer>,
    /// The last answer as it is when not streamed. It must give the very same reply.
    whole: Option<Value>,
    /// Values by JSON pointer into what [`Case::observe`] gives. `null` stands for nothing there,
    /// `{"contains": …}` for a part of a text, and `{"at_least": …}` for a number.
    expect: BTreeMap<String, Value>,
    /// Whether the requests hold other servers' extensions, which the official SDKs do not know.
    pub(crate) beyond_sdk: bool,
}

impl Case {
    /// Runs the case, and gives the bodies that were sent.
    pub(crate) async fn check(&self, api: &str) -> Vec<Value> {
        let (seen, bodies) = self.observe(api, self.answers.clone()).await;
        assert!(!self.expect.is_empty());
        for (pointer, wanted) in &self.expect {
            let found = seen.pointer(pointer).unwrap_or(&Value::Null);
            let holds = match (wanted["contains"].as_str(), wanted["at_least"].as_u64()) {
                (Some(part), _) => found.as_str().is_some_and(|text| text.contains(part)),
                (_, Some(least)) => found.as_u64().is_some_and(|number| number >= least),
                _ => found == wanted,
            };
            let (name, error) = (&self.name, &seen["error"]);
            assert!(holds, "{name}: {pointer}\n wanted {wanted}\n  found {found}\n  error {error}");
        }
        if !self.expect.keys().any(|pointer| pointer.starts_with("/error")) {
            assert_eq!(seen["error"], Value::Null);
        }
        if let [answer @ Answer { json: None, status: None, pings: 0, .. }] = &self.answers[..] {
            for ending in ["\n", "\r\n", "\r"] {
                let cut = Answer { bytewise: Some(ending.into()), ..answer.clone() };
                let (again, _) = self.observe(api, vec![cut]).await;
                for aspect in ["reply", "deltas", "error"] {
                    assert_eq!(again[aspect], seen[aspect], "cut at every byte, with {ending:?}");
                }
            }
        }
        if let Some(whole) = &self.whole {
            let (plain, _) = self.observe(api, vec![Answer::json(whole.clone())]).await;
            for aspect in ["reply", "shown", "reasoning"] {
                assert_eq!(plain[aspect], seen[aspect], "streamed and whole differ");
            }
        }
        bodies
    }

    /// Asks the model, stores and loads the history, answers each call, and asks again. `sent` is
    /// the first request, `last` the body of that turn's last, and `next` that of the next turn.
    async fn observe(&self, api: &str, mut answers: Vec<Answer>) -> (Value, Vec<Value>) {
        answers.push(greeting(api));
        let mock = Mock::playing(answers).await;
        let (model, debug) = self.model(api, &mock.url);
        let deltas = Arc::new(Mutex::new(Vec::new()));
        let watcher = deltas.clone();
        let watch = Deltas::new(move |delta| watcher.lock().unwrap().push(delta));
        let watch = if self.unwatched { Deltas::default() } else { watch };
        let mut request = self.request(&mock.url);
        request.sampling = self.sampling;
        let (result, log) = logged(model.reply(request, watch)).await;

        let requests = mock.requests();
        let at = |index: usize| requests.get(index).and_then(|it| it["at_ms"].as_u64());
        let deltas = deltas.lock().unwrap().clone();
        let joined = |is_text: bool| -> String {
            let wanted = deltas.iter().filter_map(|delta| match delta {
                Delta::Text(text) if is_text => Some(text.as_str()),
                Delta::Reasoning(text) if !is_text => Some(text.as_str()),
                _ => None,
            });
            wanted.collect()
        };
        let mut seen = json!({
            "sent": requests.first(), "attempts": requests.len(), "log": log,
            "waited_ms": at(1).zip(at(0)).map(|(second, first)| second - first),
            "deltas": deltas, "shown": joined(true), "reasoning": joined(false),
            "pieces": argument_pieces(&deltas),
        });
        seen["last"] = requests.last().map(|request| request["body"].clone()).into();
        seen["last_text"] = seen["last"].to_string().into();
        let told = format!("{result:?} {log} {debug}");
        assert!(!told.contains(KEY), "the key shows in {told}");
        match result {
            Ok(reply) => {
                describe(&reply, &mut seen);
                if !self.unwatched {
                    assert_pieces_add_up(&deltas, &reply);
                }
                model
                    .reply(follow(self.request(&mock.url), reply), Deltas::default())
                    .await
                    .unwrap();
                seen["next"] = mock.requests().last().unwrap()["body"].clone();
            }
            Err(error) => seen["error"] = describe_error(&error),
        }
        let bodies = mock.requests().iter().map(|request| request["body"].clone()).collect();
        (serde_json::from_str(&seen.to_string().replace(&mock.url, "MOCK")).unwrap(), bodies)
    }

    fn request(&self, url: &str) -> Request {
        let usual = || {
            let search = json!({ "type": "object", "properties": { "q": { "type": "string" } } });
            BTreeMap::from([
                ("search".into(), search),
                ("ping".into(), json!({ "type": "object", "properties": {} })),
            ])
        };
        let spec = |(name, schema): (String, Value)| Arc::new(Spec::new(name, "Does it.", schema));
        let messages = self.messages.as_ref().map(|it| it.to_string().replace("MOCK", url));
        let messages = messages.map(|text| serde_json::from_str(&text).unwrap());
        let mut request = Request::new(messages.unwrap_or(vec!["Hi".into()]));
        request.system = self.system.repeat(self.system_repeats.unwrap_or(1)).into();
        request.skills = self.skills.clone().unwrap_or_else(usual).into_iter().map(spec).collect();
        request.output = self.output.clone().map(|schema| spec(("Answer".into(), schema)));
        request
    }

    /// The model, and its `Debug` output.
    fn model(&self, api: &str, url: &str) -> (Box<dyn Model>, String) {
        let set = |name: &str| self.set.get(name).and_then(Value::as_str);
        let url = format!("{url}{}", set("base_url").unwrap_or_default());
        let name = set("model").unwrap_or("m");
        macro_rules! configure {
            ($new:expr $(, $own:literal => $setter:ident($read:ident))*) => {{
                let mut model = $new.with_base_url(&url).with_key(KEY);
                for (setting, value) in &self.set {
                    let text = || value.as_str().unwrap();
                    let number = || value.as_u64().unwrap() as u32;
                    let pairs = || value.as_object().unwrap().iter();
                    model = match setting.as_str() {
                        "base_url" | "model" => model,
                        "temperature" => model.with_temperature(value.as_f64().unwrap()),
                        "max_tokens" => model.with_max_tokens(number() as usize),
                        "retries" => model.with_retries(number()),
                        "idle_ms" => model.with_idle_timeout(Duration::from_millis(number().into())),
                        "reasoning_effort" => model.with_reasoning_effort(text()),
                        "streaming" => model.with_streaming(*value == true),
                        "images" => model.with_images(*value == true),
                        "native_output" => model.with_native_output(*value == true),
                        "tool_choice" => model.with_tool_choice(tool_choice(text())),
                        "body" => pairs().fold(model, |it, (k, v)| it.with_body_field(k, v.clone())),
                        "headers" => pairs().fold(model, |it, (k, v)| it.with_header(k, v.as_str().unwrap())),
                        $($own => model.$setter(value.$read().unwrap()),)*
                        other => panic!("{api} has no setting {other}"),
                    };
                }
                let debug = format!("{model:?}");
                (Box::new(model), debug)
            }};
        }
        let openai = match api {
            "gemini" => return configure!(Gemini::new(name)),
            "anthropic" => {
                return configure!(Anthropic::new(name), "strict" => with_strict(as_bool),
                    "prompt_caching" => with_prompt_caching(as_bool));
            }
            "chat" => OpenAi::new(name),
            "responses" => OpenAi::new(name).with_responses_api(),
            "azure" => OpenAi::azure(name),
            "ollama" => OpenAi::ollama(name),
            service => OpenAi::service(service, name).unwrap(),
        };
        configure!(openai, "strict" => with_strict(as_bool), "text_calls" => with_text_calls(as_bool),
            "max_tokens_field" => with_max_tokens_field(as_str))
    }
}

/// The next request, after a trip through storage.
fn follow(mut request: Request, reply: Reply) -> Request {
    let is_paused = reply.finish == Finish::Paused;
    let turn = Message::new(Role::Assistant, reply.parts);
    let done = |call| Part::Result(CallResult::ok(call, [Part::Text("done".into())]));
    let answer = match turn.calls().next() {
        Some(_) => Some(Message::new(Role::Skill, turn.calls().map(done))),
        None => (!is_paused).then(|| "More".into()),
    };
    Arc::make_mut(&mut request.messages).extend([turn].into_iter().chain(answer));
    serde_json::from_str(&serde_json::to_string(&request).unwrap()).unwrap()
}

fn tool_choice(name: &str) -> ToolChoice {
    match name {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" => ToolChoice::Required,
        name => ToolChoice::Named(name.into()),
    }
}

fn describe(reply: &Reply, seen: &mut Value) {
    let turn = Message::new(Role::Assistant, reply.parts.clone());
    seen["reply"] = json!(reply);
    seen["text"] = json!(turn.text());
    seen["cost"] = json!(reply.usage.and_then(|usage| Some(usage.cost()?.to_string())));
    seen["calls"] = turn.calls().map(|it| json!([it.id, it.name, it.arguments])).collect();
    assert!(seen["deltas"] == json!([]) || seen["shown"] == seen["text"] || seen["text"] == "");
}

fn argument_pieces(deltas: &[Delta]) -> Vec<(usize, &str, usize, &str)> {
    let pieces = deltas.iter().filter_map(|delta| match delta {
        Delta::Arguments { index, name, offset, text, .. } => {
            Some((*index, name.as_str(), *offset, text.as_str()))
        }
        _ => None,
    });
    pieces.collect()
}

fn assert_pieces_add_up(deltas: &[Delta], reply: &Reply) {
    let mut joined = BTreeMap::<usize, (&str, String)>::new();
    for (index, name, offset, text) in argument_pieces(deltas) {
        let call = joined.entry(index).or_default();
        if offset == 0 {
            *call = (name, String::new());
        }
        assert_eq!((name, offset), (call.0, call.1.len()));
        call.1.push_str(text);
    }
    for (index, call) in reply.calls().enumerate().filter(|(_, call)| !call.name.is_empty()) {
        assert_eq!(joined[&index], (call.name.as_str(), call.arguments.clone()));
    }
}

fn describe_error(error: &ModelError) -> Value {
    let wait = error.retry_after().map(|wait| wait.as_millis() as u64);
    json!({
        "kind": error.kind(), "message": error.message(), "status": error.status(),
        "retry_after_ms": wait, "chars": error.message().chars().count(),
    })
}

/// A whole reply that says "Hello".
pub(crate) fn greeting(api: &str) -> Answer {
    let part = |kind: &str| json!([{ "type": kind, "text": "Hello" }]);
    Answer::json(match api {
        "anthropic" => json!({ "content": part("text"), "stop_reason": "end_turn" }),
        "responses" => {
            let message = json!({ "type": "message", "id": "m1", "content": part("output_text") });
            json!({ "status": "completed", "error": null, "output": [message] })
        }
        "gemini" => {
            let content = json!({ "parts": [{ "text": "Hello" }] });
            json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] })
        }
        _ => json!({ "choices": [{ "message": { "content": "Hello" }, "finish_reason": "stop" }] }),
    })
}

/// The result of `work`, and every span and event that it traced.
async fn logged<T>(work: impl Future<Output = T>) -> (T, String) {
    // With no global subscriber, a test on another thread can switch a call site off for all.
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).ok();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_writer(Arc::new(log.reopen().unwrap())).finish();
    (work.with_subscriber(subscriber).await, std::fs::read_to_string(log).unwrap())
}
