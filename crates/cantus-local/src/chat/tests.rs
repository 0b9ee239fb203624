use cantus_core::{Call, CallResult, Role, Spec};
use serde_json::json;

use super::{prompt::Prompt, *};
use crate::{
    inference::LoadedModel,
    peers,
    settings::{LoadSettings, ModelLocation},
    template::message,
    tiny::Tiny,
};

/// The markers in the vocabulary of the model with this name, and how it writes a call.
fn habits(name: &str) -> Option<([&'static str; 2], &'static str)> {
    let json = r#"{"name": "weather", "arguments": {"city": "台北"}"#;
    Some(match name {
        _ if name.starts_with("SmolLM2") || name.contains("gemma") => return None,
        _ if name.contains("granite") => (["<|tool_call|>", "<a>"], json),
        _ if name.contains("meta-llama") => {
            (["<|python_tag|>", "<a>"], r#"{"name": "weather", "parameters": {"city": "台北"}}"#)
        }
        _ if name.contains("Nemo") => (["[TOOL_CALLS]", "<a>"], json),
        _ if name.contains("istral") => (["[TOOL_CALLS]", "[ARGS]"], r#"[ARGS]{"city": "台北"}"#),
        _ => (["<tool_call>", "</tool_call>"], json),
    })
}

#[test]
#[ignore = "fetches published templates"]
fn each_published_template_shows_its_tools_calls_and_results() {
    let calls =
        ["台北", "Oslo"].map(|city| Call::new(city, "weather", json!({"city": city}).to_string()));
    let results = [(&calls[0], "28 degrees"), (&calls[1], "3 degrees")];
    let results =
        results.map(|(call, text)| Part::Result(CallResult::ok(call, [Part::Text(text.into())])));
    // The run was cut short before its answer.
    let turns = native::to_json(&[
        Message::new(Role::Assistant, [Part::Text("Welcome.".into())]),
        Message::user("Is it warm?"),
        Message::new(Role::Assistant, calls.clone().map(Part::Call)),
        Message::new(Role::Skill, results),
        Message::user("Well?"),
    ]);
    let city = json!({"type": "string", "description": "Where."});
    let parameters = json!({"type": "object", "properties": {"city": city}});
    let tools = [schema::tool(&Spec::new("weather", "Tells the temperature.", parameters))];
    let preamble = [message("system", "Be brief.")];

    for (name, template) in peers::published_templates() {
        let (folder, habits) = (tempfile::tempdir().unwrap(), habits(name));
        let markers = habits.map_or(["<tool_call>", "</tool_call>"], |(markers, _)| markers);
        let path = Tiny::new("llama").with_chat(&template, markers).save(folder.path());
        let mut settings = LoadSettings::new(ModelLocation::Path(path));
        settings.cache = Some(folder.path().into());
        let model = LoadedModel::load(&settings).unwrap();
        let chat = Chat::new(model.weights.chat(), model.vocabulary.clone()).unwrap();
        assert_eq!(chat.format.map(|it| it.opener), habits.map(|_| markers[0]), "{name}");
        let Some((_, call)) = habits else { continue };

        for turns in [&turns[..], &turns[..turns.len() - 1]] {
            let prompt = Prompt { preamble: &preamble, turns, tools: &tools, thinks: false };
            let text = chat.render(prompt).unwrap_or_else(|error| panic!("{name}: {error}"));
            for part in [
                "Be brief.",
                "Tells the temperature.",
                "Is it warm?",
                call,
                "Oslo",
                "28 degrees",
                "3 degrees",
            ] {
                assert!(text.contains(part), "{name} leaves out {part}:\n{text}");
            }
        }
    }
}
