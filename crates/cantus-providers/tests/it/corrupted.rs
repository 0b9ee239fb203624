//! Whatever a server answers and whatever a schema holds, the result is a reply or an error.

use std::sync::{Arc, Mutex};

use cantus_core::{
    Message, Role, Spec,
    model::{Deltas, Model, Request},
};
use cantus_providers::{Anthropic, Gemini, OpenAi};
use serde_json::{Value, json};

use crate::mock::{Answer, Mock};

/// Replaces about one value in twenty with one of another type.
fn corrupt(value: &mut Value, random: &mut fastrand::Rng) {
    let junk = json!([null, true, -1, u64::MAX, 0.5, "", "#", [], [null], {}, { "": [] }]);
    match value {
        _ if random.u8(..20) == 0 => {
            *value = random.choice(junk.as_array().unwrap()).unwrap().clone()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| corrupt(item, random)),
        Value::Object(fields) => fields.values_mut().for_each(|field| corrupt(field, random)),
        _ => {}
    }
}

fn all(cases: &str, field: &str) -> Vec<Value> {
    let cases: Vec<Value> = serde_json::from_str(cases).unwrap();
    cases.iter().filter_map(|case| case.get(field)).cloned().collect()
}

#[tokio::test]
async fn corrupted_answers_and_schemas_cause_no_panic() {
    let next = Arc::new(Mutex::new(Answer::default()));
    let played = next.clone();
    let mock = Mock::new(move |_, _| played.lock().unwrap().clone()).await;
    let openai = OpenAi::compatible(&mock.url, "m").with_strict(true).with_retries(0);
    let anthropic = Anthropic::new("m").with_base_url(&mock.url).with_strict(true).with_retries(0);
    let gemini = Gemini::new("m").with_base_url(&mock.url).with_retries(0);
    let models: [(&dyn Model, _); 4] = [
        (&openai.clone().with_text_calls(true), include_str!("../cases/chat.json")),
        (&openai.with_responses_api(), include_str!("../cases/responses.json")),
        (&anthropic, include_str!("../cases/anthropic.json")),
        (&gemini, include_str!("../cases/gemini.json")),
    ];
    let skills = all(include_str!("../cases/schemas.json"), "skills");
    let schemas: Vec<_> = skills.iter().flat_map(|it| it.as_object().unwrap().values()).collect();
    let mut random = fastrand::Rng::with_seed(5);
    for (model, cases) in models {
        let answers = all(cases, "answers");
        let mut replies = 0;
        for _ in 0..300 {
            let mut answer: Answer =
                serde_json::from_value(random.choice(&answers).unwrap()[0].clone()).unwrap();
            answer
                .events
                .iter_mut()
                .chain(&mut answer.json)
                .for_each(|it| corrupt(it, &mut random));
            answer.then = Default::default();
            *next.lock().unwrap() = answer;
            let mut schema = (*random.choice(&schemas).unwrap()).clone();
            corrupt(&mut schema, &mut random);

            let mut request = Request::new(["Hi".into()]);
            request.skills = [Arc::new(Spec::new("search", "", schema))].into();
            if let Ok(reply) = model.reply(request.clone(), Deltas::new(drop)).await {
                replies += 1;
                Arc::make_mut(&mut request.messages)
                    .push(Message::new(Role::Assistant, reply.parts));
                model.reply(request, Deltas::default()).await.unwrap();
            }
        }
        assert!((50..300).contains(&replies), "{} gave {replies} replies", model.name());
    }
}
