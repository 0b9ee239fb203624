//! Each format for calls, and the choice between a model's own and the guided one.

use cantus_core::{
    Message, Spec,
    model::{Deltas, Model, ModelErrorKind, Request},
};
use cantus_local::Prompting;
use serde_json::{Value, json};

use crate::{
    ask, open,
    tiny::{CLOSE_CALL, END, OPEN_CALL, Tiny},
};

/// A template with tools, which has `signs` in a comment.
fn template(signs: &str) -> String {
    format!(
        "{{# {signs} #}}{{{{ tools }}}}{{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}:"
    )
}

fn request() -> Request {
    let colour = json!({"enum": ["紅", "a \"}\" sign"]});
    let schema =
        json!({"type": "object", "properties": {"colour": colour}, "required": ["colour"]});
    let mut request = Request::new([Message::user("Do it")]);
    request.skills =
        ["paint", "repaint"].map(|name| Spec::new(name, "", schema.clone()).into()).into();
    request
}

#[tokio::test]
async fn calls_are_read_in_each_format() {
    for (signs, markers, holds_several) in [
        ("<tool_call>", ["<tool_call>", "</tool_call>"], false),
        ("<|tool_call|>", ["<|tool_call|>", "<a>"], true),
        (r#"ipython "parameters": "#, ["<|python_tag|>", "<a>"], false),
        ("[TOOL_CALLS]", ["[TOOL_CALLS]", "<a>"], true),
        ("[TOOL_CALLS] [ARGS]", ["[TOOL_CALLS]", "[ARGS]"], false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let tiny = Tiny::new("llama").with_chat(&template(signs), markers);
        let tiny = tiny.with_habit(58, OPEN_CALL).with_habit(CLOSE_CALL, END);
        let model = open(&tiny.save(folder.path())).with_prompting(Prompting::Native);
        let (mut names, mut most) = (Vec::new(), 0);
        for seed in 0..20 {
            let model = model.clone().with_max_tokens(2000).with_temperature(1.0).with_seed(seed);
            let reply = model.reply(request(), Deltas::default()).await.unwrap();
            most = most.max(reply.calls().count());
            for call in reply.calls() {
                let arguments: Value = serde_json::from_str(&call.arguments).unwrap();
                assert!(["紅", "a \"}\" sign"].iter().any(|it| arguments == json!({"colour": it})));
                names.push(call.name.clone());
            }
        }
        names.sort();
        names.dedup();
        assert_eq!(names, ["paint", "repaint"], "{signs}");
        assert!(most > usize::from(holds_several), "{signs}: {most}");
    }
}

#[tokio::test]
async fn native_prompting_refuses_skills_where_the_model_has_no_format() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").save(folder.path())).with_prompting(Prompting::Native);
    let error = model.reply(request(), Deltas::default()).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::Unsupported);
    assert!(error.message().contains("Prompting::Native"), "{error}");
    ask(&model, "Hi").await.unwrap();
}

#[tokio::test]
async fn guided_prompting_can_be_chosen_for_a_model_that_has_a_format() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("qwen2").with_habit(58, END).save(folder.path()));
    // Only guided prompting heeds the bias.
    let model = model.with_max_tokens(2000).with_call_bias(f32::INFINITY);
    for (prompting, calls) in [(Prompting::Auto, false), (Prompting::Guided, true)] {
        let model = model.clone().with_prompting(prompting);
        let reply = model.reply(request(), Deltas::default()).await.unwrap();
        assert_eq!(reply.calls().next().is_some(), calls, "{prompting:?}");
    }
}
