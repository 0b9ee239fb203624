use std::{collections::BTreeMap, convert::Infallible, sync::mpsc};

use cantus_core::{
    Call, CallResult, Message, Part, Role, Skill, Spec,
    model::{Delta, Deltas, Model, Request},
};
use serde_json::{Value, json};

use crate::{
    open,
    tiny::{CLOSE_CALL, END, OPEN_CALL, Tiny},
};

/// Skills with rules that a grammar can enforce, and rules that only the argument check can.
fn skills() -> [Skill; 3] {
    let text = json!({"type": "string", "maxLength": 4});
    let ship = json!({
        "type": "object",
        "properties": {
            "speed": {"enum": ["standard", "快遞"]},
            "to": {"$ref": "#/$defs/Address"},
            "note": {"anyOf": [text, {"type": "null"}]},
            "kilos": {"type": "integer", "minimum": 1, "maximum": 30},
        },
        "required": ["kilos", "to"],
        "$defs": {"Address": {
            "type": "object",
            "properties": {"city": text, "zip": {"type": "string", "pattern": "^[0-9]{3}$"}},
            "required": ["city", "zip"],
        }},
    });
    let ids = json!({"type": "integer", "minimum": 0, "maximum": 5});
    let ids =
        json!({"type": "array", "items": ids, "minItems": 2, "maxItems": 2, "uniqueItems": true});
    let tag = json!({"type": "object", "properties": {"ids": ids}, "required": ["ids"]});
    [("ship", ship), ("tag", tag), ("ping", json!({"type": "object", "properties": {}}))].map(
        |(name, schema)| {
            let idle = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
            // A guided model holds back the values that it makes up, unless they are free.
            let parameters = schema["properties"].as_object().unwrap().clone();
            let skill = Skill::from_schema(Spec::new(name, "", schema), idle).unwrap();
            parameters.keys().fold(skill, Skill::free)
        },
    )
}

/// A random model writes whatever the grammar allows, so it finds any gap between the grammar and
/// the argument check.
#[tokio::test]
async fn every_call_passes_the_skills_own_check() {
    let skills = skills();
    let mut request = Request::new([Message::user("Do it")]);
    request.skills = skills.iter().map(|skill| skill.spec().clone()).collect();
    for architecture in ["llama", "qwen3"] {
        let folder = tempfile::tempdir().unwrap();
        let tiny = Tiny::new(architecture).with_habit(58, OPEN_CALL).with_habit(CLOSE_CALL, END);
        let model = open(&tiny.save(folder.path())).with_max_tokens(2000).with_temperature(1.0);
        let mut calls = [0; 3];
        for seed in 0..40 {
            // Only a skill on its own gets a fair share of a random model's calls.
            let (mut request, index) = (request.clone(), seed as usize % 4);
            if let Some(skill) = skills.get(index) {
                request.skills = [skill.spec().clone()].into();
            }
            let model = model.clone().with_call_bias(f32::INFINITY).with_seed(seed);
            for part in model.reply(request, Deltas::default()).await.unwrap().parts {
                let Part::Call(call) = part else { continue };
                let index = skills.iter().position(|skill| skill.name() == call.name).unwrap();
                assert!(skills[index].check(&call.arguments).is_ok(), "{call:?}");
                calls[index] += 1;
            }
        }
        assert!(calls.iter().all(|&count| count >= 10), "{architecture}: {calls:?}");
    }
}

#[tokio::test]
async fn streamed_arguments_add_up_to_each_call() {
    let mut request = Request::new([Message::user("Do it")]);
    request.skills = skills().iter().map(|skill| skill.spec().clone()).collect();
    for (architecture, streams_by_token) in [("llama", false), ("qwen3", true)] {
        let folder = tempfile::tempdir().unwrap();
        let tiny = Tiny::new(architecture).with_habit(58, OPEN_CALL).with_habit(CLOSE_CALL, END);
        let model = open(&tiny.save(folder.path())).with_max_tokens(2000).with_temperature(1.0);
        let (mut calls, mut later_pieces) = (0, 0);
        for seed in 0..10 {
            let model = model.clone().with_call_bias(f32::INFINITY).with_seed(seed);
            let (sender, receiver) = mpsc::channel();
            let deltas = Deltas::new(move |delta| sender.send(delta).unwrap());
            let reply = model.reply(request.clone(), deltas).await.unwrap();
            let mut joined = BTreeMap::new();
            for delta in receiver.try_iter() {
                let Delta::Arguments { index, name, offset, text, .. } = delta else { continue };
                if offset == 0 {
                    joined.insert(index, (name, String::new()));
                }
                let (_, arguments) = joined.get_mut(&index).unwrap();
                assert_eq!(offset, arguments.len());
                arguments.push_str(&text);
                later_pieces += usize::from(offset > 0);
            }
            for (index, call) in reply.calls().enumerate() {
                assert_eq!(joined[&index], (call.name.clone(), call.arguments.clone()));
                calls += 1;
            }
        }
        assert!(calls >= 5, "{architecture}: {calls}");
        assert_eq!(later_pieces > 0, streams_by_token, "{architecture}");
    }
}

#[tokio::test]
async fn a_skill_with_the_widest_bounds_does_not_keep_others_from_being_called() {
    let folder = tempfile::tempdir().unwrap();
    let tiny = Tiny::new("qwen3").with_habit(58, OPEN_CALL).with_habit(CLOSE_CALL, END);
    let model = open(&tiny.save(folder.path())).with_max_tokens(100);
    for wide in [
        json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX}),
        json!({"type": "number", "exclusiveMinimum": -3.4e38, "maximum": 3.4e38}),
    ] {
        let schema = json!({"type": "object", "properties": {"n": wide}});
        let mut request = Request::new([Message::user("Do it")]);
        request.skills = [Spec::new("count", "", schema).into(), skills()[2].spec().clone()].into();
        let reply = model.reply(request, Deltas::default()).await.unwrap();
        assert!(reply.usage.unwrap().output > 10, "{reply:?}");
    }
}

#[tokio::test]
async fn a_guided_model_repeats_no_call_after_a_search_or_a_wrong_answer() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").save(folder.path()));
    let model = model.with_max_tokens(500).with_call_bias(f32::INFINITY);
    let ping = skills()[2].spec().clone();
    let calls = async |messages: &[&[Message]]| {
        let mut request = Request::new(messages.concat());
        (request.skills, request.output) = ([ping.clone()].into(), Some(ping.clone()));
        request.skill_search = Some("search_skills".into());
        request.is_correction =
            request.messages[1..].last().is_some_and(|last| last.role == Role::User);
        model.reply(request, Deltas::default()).await.unwrap().calls().count()
    };
    let called = |name, result| {
        let call = Call::new(name, name, "{}");
        let result = Part::Result(CallResult::ok(&call, [Part::Json(result)]));
        [Message::new(Role::Assistant, [Part::Call(call)]), Message::new(Role::Skill, [result])]
    };
    let (asked, pinged) = ([Message::user("Ping it")], called("ping", json!("up")));
    let searched = called("search_skills", json!([ping]));
    let answer = Message::new(Role::Assistant, [Part::Text("up".into())]);
    let refused = [answer, Message::user("It is no object.")];
    assert_eq!(calls(&[&asked, &searched]).await, 1);
    assert_eq!(calls(&[&asked, &pinged, &searched]).await, 0);
    assert_eq!(calls(&[&asked, &pinged, &refused]).await, 0);
}

#[tokio::test]
async fn typed_output_fits_its_schema() {
    let [ship, ..] = skills();
    let mut request = Request::new([Message::user("Fill it in")]);
    request.output = Some(ship.spec().clone());
    for architecture in ["llama", "qwen2"] {
        let folder = tempfile::tempdir().unwrap();
        let model = open(&Tiny::new(architecture).save(folder.path())).with_max_tokens(400);
        for seed in 0..5 {
            let model = model.clone().with_temperature(1.0).with_seed(seed);
            let reply = model.reply(request.clone(), Deltas::default()).await.unwrap();
            let text = Part::text_of(&reply.parts);
            assert!(ship.check(&text).is_ok(), "{architecture}: {text}");
        }
    }
}

#[tokio::test]
async fn a_template_with_tools_prefills_only_what_a_step_adds() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("qwen3").save(folder.path()));
    let call = Call::new("1", "ping", "{}");
    let history = [
        Message::user("Is it up?"),
        Message::new(Role::Assistant, [Part::Call(call.clone())]),
        Message::new(Role::Skill, [Part::Result(CallResult::ok(&call, [Part::Text("up".into())]))]),
    ];
    let mut usage = Vec::new();
    for length in [1, 3] {
        let mut request = Request::new(history[..length].to_vec());
        request.skills = skills().iter().map(|skill| skill.spec().clone()).collect();
        usage.extend(model.reply(request, Deltas::default()).await.unwrap().usage);
    }
    // The first prompt ends in a colon that the history lacks.
    assert_eq!((usage[0].cached, usage[1].cached), (0, usage[0].input - 1));
    assert!(usage[1].input > usage[0].input + 40, "{usage:?}");
}
