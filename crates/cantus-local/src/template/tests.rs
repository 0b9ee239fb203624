use std::fs;

use super::*;
use crate::peers;

fn template(source: &str) -> Result<Template, Error> {
    let (bos, eos) = ("<s>".into(), "</s>".into());
    Template::new(&ChatSettings { template: source.into(), bos, eos, ..Default::default() })
}

#[test]
fn values_are_written_as_python_writes_them() {
    let tools = [json!({"z": [1, 2.5e-7, null, true], "名": "it's <b>\n", "e": {}})];
    for (source, expected) in [
        (
            "{{ tools[0] | tojson }}",
            r#"{"z": [1, 2.5e-07, null, true], "名": "it's <b>\n", "e": {}}"#,
        ),
        ("{{ tools[0] }}", r#"{'z': [1, 2.5e-07, None, True], '名': "it's <b>\n", 'e': {}}"#),
        (
            "{{ {'a': [1], 'b': []} | tojson(indent=2) }}",
            "{\n  \"a\": [\n    1\n  ],\n  \"b\": []\n}",
        ),
        ("{{ '名' | tojson(ensure_ascii=true) }}", r#""\u540d""#),
        ("a {%- generation %}b{% endgeneration -%} c", "abc"),
    ] {
        assert_eq!(template(source).unwrap().render(&[], &tools, false).unwrap(), expected);
    }
}

#[test]
fn strftime_now_gives_todays_date() {
    let year = || jiff::ZonedDateTime::now().year().to_string();
    let (before, template) = (year(), template("{{ strftime_now('%Y') }}").unwrap());
    assert!(
        [template.render(&[], &[], false).unwrap()].iter().all(|it| *it == before || *it == year())
    );
}

#[test]
fn a_system_prompt_joins_the_first_message_if_the_template_has_no_place_for_it() {
    let source = "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}\
                  {% endif %}[{{ m.content }}]{% endfor %}";
    let messages = [message("system", "Be brief."), message("user", "Hi")];
    assert_eq!(
        template(source).unwrap().render(&messages, &[], false).unwrap(),
        "[Be brief.\n\nHi]"
    );
}

#[test]
#[ignore = "installs transformers, and fetches published templates"]
fn published_templates_render_as_in_transformers() {
    let parameters = json!({"type": "object", "required": ["city"], "properties": {
        "city": {"type": "string", "description": "Such as \"台北\" or <Oslo>'s."},
        "days": {"type": "integer", "description": "How many.", "default": 1},
    }});
    let function = json!({"name": "weather", "description": "Get it.", "parameters": parameters});
    let tools = [json!({"type": "function", "function": function})];
    let function = json!({"name": "weather", "arguments": {"city": "台北", "days": 2}});
    let call = json!({"type": "function", "id": "call00001", "function": function});
    let (system, question) = (message("system", "Be brief."), message("user", " 天氣如何？\n"));
    let called = json!({"role": "assistant", "content": "", "tool_calls": [call]});
    let result = json!({"role": "tool", "content": "{\"c\": 28}", "tool_call_id": "call00001", "name": "weather"});
    let talk = [system, question.clone(), called, result, message("assistant", "Warm."), question];
    let mut cases = Vec::new();
    for (messages, tools) in [
        (talk[1..2].to_vec(), &[][..]),
        ([&talk[..2], &talk[4..]].concat(), &[]),
        (talk[1..2].to_vec(), &tools),
        (talk[..4].to_vec(), &tools),
        (talk.to_vec(), &tools),
    ] {
        cases.extend([false, true].map(|thinks| (messages.clone(), tools, thinks)));
    }

    let folder = tempfile::tempdir().unwrap();
    let templates = peers::published_templates();
    let mut script = peers::script("render.py", &["transformers==5.27.1", "jinja2"]);
    script.arg(json!(cases).to_string());
    for (name, source) in &templates {
        fs::write(folder.path().join(name), source).unwrap();
        script.arg(folder.path().join(name));
    }
    let rendered: Vec<Vec<Option<String>>> = peers::answer(&mut script);
    assert_eq!(rendered.len(), templates.len());
    for ((name, source), expected) in templates.iter().zip(rendered) {
        let template = template(source).unwrap();
        assert!(expected.iter().any(Option::is_some), "transformers refuses {name}");
        for ((messages, tools, thinks), expected) in cases.iter().zip(expected) {
            let found = template.render_exactly(messages, tools, *thinks);
            if let Some(expected) = expected {
                assert_eq!(found.map_err(|error| error.to_string()), Ok(expected), "{name}");
            }
        }
    }
}
