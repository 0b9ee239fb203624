//! The parameters, results and options that a function can have.

use std::{borrow::Cow, collections::BTreeMap, path::Path, time::Duration};

use anyhow::Context as _;
use framework::{CallError, Image, Output, Part, RegistryError, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Speed {
    Standard,
    Express,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Size {
    width: u8,
}

fn property(skill: &Skill, name: &str) -> Value {
    skill.spec().args_schema["properties"][name].clone()
}

#[skill]
fn borrows(
    text: &str,
    list: &[u8],
    path: &Path,
    size: &Size,
    maybe: Option<&Size>,
    cow: Cow<'_, str>,
) -> String {
    format!("{text} {list:?} {} {size:?} {maybe:?} {cow}", path.display())
}

#[skill]
fn first_word(text: &str) -> Option<&str> {
    text.split(' ').next()
}

#[tokio::test]
async fn parameters_and_results_can_borrow() {
    let raw = r#"{"text":"a","list":[1],"path":"p","size":{"width":2},"cow":"c"}"#;
    assert_eq!(call(borrows::skill(), raw).await.unwrap(), "a [1] p Size { width: 2 } None c");
    assert_eq!(call(first_word::skill(), r#"{"text":"a b"}"#).await.unwrap(), "a");
}

const LANG: &str = "en";

#[skill]
fn defaults(
    #[arg(default = Speed::Standard)] speed: Speed,
    #[arg(default = Vec::new())] tags: Vec<String>,
    #[arg(default)] size: Size,
    #[arg(default = "x")] owned: String,
    #[arg(default = LANG)] lang: &str,
    #[arg(default = -3, min = -10, max = 10_000_000_000)] shift: Option<i64>,
    #[arg(default = 0.1, min = 0)] ratio: f32,
) -> String {
    format!("{speed:?} {tags:?} {size:?} {owned} {lang} {shift:?} {ratio}")
}

#[tokio::test]
async fn a_default_is_any_expression_and_shows_if_it_serialises() {
    let skill = defaults::skill();
    assert_eq!(skill.spec().args_schema.get("required"), None);
    assert_eq!(
        property(&skill, "speed"),
        json!({"type": "string", "enum": ["standard", "express"]})
    );
    let shown = ["tags", "size", "owned", "lang", "shift", "ratio"];
    let shown: Value = shown.iter().map(|name| property(&skill, name)["default"].take()).collect();
    assert_eq!(shown, json!([[], {"width": 0}, "x", "en", -3, 0.1]));
    let all = call(skill.clone(), "").await.unwrap();
    assert_eq!(all, "Standard [] Size { width: 0 } x en Some(-3) 0.1");
    let nulls = call(skill, r#"{"speed":null,"shift":null}"#).await.unwrap();
    assert_eq!(nulls, "Standard [] Size { width: 0 } x en None 0.1");
}

const TOO_MANY: u32 = 500;

#[skill]
const fn bad_default(#[arg(default = TOO_MANY, max = 100)] n: u32) -> u32 {
    n
}

#[skill]
fn bad_pattern(#[arg(pattern = "(")] text: String) -> String {
    text.to_uppercase()
}

#[test]
fn what_the_macro_cannot_see_is_refused_at_registration() {
    let error = Registry::new().register(bad_default::skill()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "`bad_default` cannot be used: the default of `n` is refused: expected an integer from 0 \
         to 100, got 500"
    );
    let error = Registry::new().register(bad_pattern::skill()).unwrap_err();
    assert!(matches!(&error, RegistryError::Invalid(fault) if fault.name() == "bad_pattern"));
    assert_eq!(bad_pattern::skill().check("{}").unwrap_err(), CallError::Unusable(error));
}

#[skill]
fn r#match(
    r#type: u8,
    format: u8,
    title: u8,
    #[arg(name = "x-y")] (x, y): (u8, u8),
    #[arg(max_length = 1)] mut properties: BTreeMap<String, u8>,
) -> u8 {
    r#type + format + title + x + y + properties.remove("a").unwrap_or(0)
}

#[tokio::test]
async fn names_can_be_keywords_of_rust_or_of_json_schema() {
    let raw = r#"{"type":1,"format":2,"title":4,"x-y":[8,"16"],"properties":{"a":32}}"#;
    assert_eq!(r#match::skill().name(), "match");
    assert_eq!(call(r#match::skill(), raw).await.unwrap(), 63);
    assert_eq!(property(&r#match::skill(), "properties")["maxProperties"], 1);
}

struct User(&'static str);

#[skill]
async fn whoami(greeting: String, context: &Context, _: Context) -> anyhow::Result<String> {
    tokio::task::yield_now().await;
    Ok(format!("{greeting} {}", context.get::<User>().context("nobody is signed in")?.0))
}

#[tokio::test]
async fn the_model_never_sees_the_context() {
    let registry = Registry::new();
    registry.register(whoami::skill()).unwrap();
    let properties = whoami::skill().spec().args_schema["properties"].clone();
    assert_eq!(properties, json!({"greeting": {"type": "string"}}));
    let (raw, context) = (r#"{"greeting":"hi"}"#, Context::new().with(User("mei")));
    assert_eq!(registry.call_with("whoami", raw, context).await.unwrap(), "hi mei");
    let error = registry.call("whoami", raw).await.unwrap_err().to_string();
    assert!(error.starts_with("nobody is signed in: the context holds no value"), "{error}");
    assert!(registry.call("whoami", r#"{"greeting":"hi","context":{}}"#).await.is_err());
}

#[skill]
fn draw(fail: bool) -> Result<Image, String> {
    if fail { Err("no ink".into()) } else { Ok(Image::new("image/png", [1, 2])) }
}

#[skill]
const fn nothing() {}

#[tokio::test]
async fn results_can_be_images_errors_or_nothing() {
    let run = async |raw| draw::skill().check(raw).unwrap().run(Context::new(), None).await;
    let image = Part::Image(Image::new("image/png", [1, 2]));
    assert_eq!(run(r#"{"fail":false}"#).await.map(Output::into_parts), Ok(vec![image]));
    assert_eq!(run(r#"{"fail":true}"#).await, Err(CallError::Failed("no ink".into())));
    assert_eq!(call(nothing::skill(), "").await, Ok(Value::Null));
    let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    assert_eq!(nothing::skill().spec().args_schema, schema);
}

#[skill(
    name = "pay",
    description = concat!("Pay", "."),
    idempotent,
    strict,
    timeout = Duration::from_secs(2),
    needs_approval = |arguments| arguments["cents"].as_u64() > Some(100),
)]
const fn transfer(
    #[arg(check = |cents| if cents % 5 == 0 { Ok(()) } else { Err("no pennies") })] cents: u64,
) -> u64 {
    cents
}

#[test]
fn the_attribute_sets_each_option() {
    let skill = transfer::skill();
    assert_eq!((skill.name(), &*skill.spec().description), ("pay", "Pay."));
    assert_eq!((skill.is_idempotent(), skill.timeout()), (true, Some(Duration::from_secs(2))));
    assert!(!skill.check(r#"{"cents":100}"#).unwrap().needs_approval());
    assert!(skill.check(r#"{"cents":105}"#).unwrap().needs_approval());
    assert!(skill.check(r#"{"cents":"100"}"#).is_err());
    assert!(skill.check(r#"{"cents":101}"#).is_err());
}

macro_rules! define {
    ($name:ident, $Type:ty, $default:expr) => {
        #[skill]
        fn $name(#[arg(default = $default)] value: $Type) -> String {
            value.to_string()
        }
    };
}

define!(from_macro, &str, "made");

#[tokio::test]
async fn a_skill_can_come_from_a_macro_or_sit_in_a_function() {
    #[skill]
    const fn inner(skill: u8, inner: u8) -> u8 {
        skill + inner
    }
    assert_eq!(call(from_macro::skill(), "").await.unwrap(), "made");
    assert_eq!(call(inner::skill(), r#"{"skill":1,"inner":2}"#).await.unwrap(), 3);
}
