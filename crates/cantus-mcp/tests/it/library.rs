//! The skills that the tests serve.

use std::time::Duration;

use cantus_core::{Context, Image, Output, Registry, Skill, Spec};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

fn skill(name: &str, schema: Value, run: fn(Value) -> Result<Output, &'static str>) -> Skill {
    let run = move |arguments, _| async move { run(arguments) };
    Skill::from_schema(Spec::new(name, "Does it.", schema), run).unwrap()
}

pub(crate) fn registry() -> Registry {
    let none = || json!({ "type": "object", "properties": {} });
    let days =
        json!({ "days": { "type": "integer", "format": "uint32", "minimum": 0 }, "note": true });
    let days = json!({ "type": "object", "properties": days, "required": ["days"] });
    let fee = |it: Value| Ok(json!({ "fee": it["days"].as_f64().unwrap() / 4.0 }).into());
    // Hands its context to the test, if one is listening, and never ends.
    let wait = Skill::from_schema(Spec::new("wait", "", none()), async |_, context: Context| {
        if let Ok(test) = context.get::<UnboundedSender<Context>>() {
            test.send(context.clone()).unwrap();
        }
        std::future::pending::<Result<String, String>>().await
    });
    let registry = Registry::new();
    for skill in [
        skill("late_fee", days, fee).idempotent(),
        skill("titles", none(), |_| Ok(json!(["三體", "Dune"]).into())).read_only(),
        skill("cover", none(), |_| Ok(Image::new("image/png", [0, 0, 0]).into())),
        skill("fail", none(), |_| Err("the shelf is locked")),
        skill("panic", none(), |_| panic!("dropped a book")),
        skill("withdraw", none(), |_| Ok("withdrawn".into())).effect().needs_approval(),
        wait.clone().unwrap().with_name("slow").with_timeout(Duration::from_millis(50)),
        wait.unwrap(),
    ] {
        registry.register(skill).unwrap();
    }
    registry
}
