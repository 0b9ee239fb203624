//! Passed functions, declared parameters, strict mode, `parse_param` and `ParamPool`.

use std::sync::Arc;

use cantus_core::{Context, FaultKind, Param, ParamPool, Registry, Skill, parse_param};
use serde_json::{Value, json};

use super::{check_lines, outcome, types::Speed};

fn fetch_data() -> Skill {
    Skill::builder("fetch_data")
        .param(Param::of::<i64>("page_size").with_min(1).with_max(100))
        .param(Param::of::<Vec<String>>("tags").with_default(["new"]))
        .param(Param::of::<Option<bool>>("fresh"))
        .build(async |size: Value, _: Context, tags: Value, fresh: Value| [size, tags, fresh])
        .unwrap()
}

#[test]
fn declared_parameters_get_the_same_checks() {
    let skill = fetch_data();
    assert_eq!(outcome(skill.check(r#"{"page_size":"20"}"#)), Ok(json!([20, ["new"], null])));
    let raw = r#"{"page_size":20,"tags":7,"fresh":"no"}"#;
    assert_eq!(outcome(skill.check(raw)), Ok(json!([20, ["7"], false])));
    assert_eq!(outcome(skill.check(r#"{"page_size":"abc"}"#)), Err("type page_size".into()));
}

#[test]
fn a_declared_type_has_its_own_say() {
    let loose = |param: Param| {
        Skill::builder("f").param(param).build(async |x: Value| json!({ "x": x })).unwrap()
    };
    let address = loose(Param::of::<std::net::Ipv4Addr>("x"));
    check_lines(&address, "\"127.0.0.1\" => \"127.0.0.1\"\n\"nope\" => ! value x");
    check_lines(&loose(Param::of::<f32>("x").with_max(0.1)), "0.1 => 0.1\n\"0.1\" => 0.1");
}

#[test]
fn strict_mode_coerces_nothing() {
    let (lenient, strict) = (Registry::new(), Registry::new().strict());
    lenient.register(fetch_data().strict()).unwrap();
    strict.register(fetch_data()).unwrap();
    let refusals = [
        (r#"{"page_size":"20"}"#, "type page_size"),
        (r#"{"page_size":20.0}"#, "type page_size"),
        (r#"{"page_size":101}"#, "value page_size"),
        (r#"{"page_size":1,"tags":null,"fresh":""}"#, "type tags, type fresh"),
        (r#"{"page_size":1,}"#, "syntax"),
        ("None", "syntax"),
        ("```\nnull\n```", "syntax"),
    ];
    for registry in [lenient, strict] {
        assert!(registry.check("fetch_data", r#"{"page_size":20}"#).is_ok());
        for (raw, faults) in refusals {
            assert_eq!(outcome(registry.check("fetch_data", raw)), Err(faults.into()));
        }
    }
}

#[test]
fn a_strict_registry_leaves_earlier_clones_lenient() {
    let lenient = Registry::new();
    let strict = lenient.clone().strict();
    lenient.register(fetch_data()).unwrap();
    let raw = r#"{"page_size":"20"}"#;
    assert_eq!(outcome(strict.check("fetch_data", raw)), Err("type page_size".into()));
    assert!(lenient.check("fetch_data", raw).is_ok());
}

#[test]
fn a_passed_function_must_match_its_parameters() {
    let refusal = |param: Param| {
        Skill::builder("f").param(param).build(|text: String| text).unwrap_err().to_string()
    };
    let text = || Param::new("text");
    let refusals = [
        (text().with_min(1), "`min` and `max` need a number"),
        (text().with_min_length(2).with_max_length(1), "its minimum, 2, is over its maximum, 1"),
        (text().with_default(1), "its default is no `alloc::string::String`"),
        (text().with_default("a").with_pattern("b"), "the default of `text` is refused"),
        (text().with_default("a").with_check(|_: &String| Err("never")), "never"),
        (
            text().with_check(|_: &u8| Err("never")),
            "its check must take a `&alloc::string::String`",
        ),
    ];
    for (param, reason) in refusals {
        let error = refusal(param);
        assert!(error.contains(reason), "{error}");
    }
    let error = Skill::builder("f").build(|text: String| text).unwrap_err();
    assert!(error.to_string().contains("takes 1, and 0 were named"), "{error}");
    let error = Skill::builder("f").build(|| Err::<(), _>("no")).unwrap_err();
    assert!(error.to_string().contains("needs `build_fallible`"), "{error}");
}

#[test]
fn parse_param_follows_the_same_rules() {
    assert_eq!(parse_param::<i64>("２０"), Ok(20));
    assert_eq!(parse_param::<String>("null").as_deref(), Ok("null"));
    assert_eq!(parse_param::<Option<u8>>(""), Ok(None));
    assert_eq!(parse_param::<(bool, f64)>("['yes', 1]"), Ok((true, 1.0)));
    assert!(matches!(parse_param("EXPRESS"), Ok(Speed::Express)));
    assert_eq!(parse_param::<u8>("abc").unwrap_err().kind(), FaultKind::Type);
    assert_eq!(parse_param::<u8>("256").unwrap_err().kind(), FaultKind::Value);
}

#[test]
fn a_pool_is_keyed_by_type_and_text() {
    let pool = ParamPool::new();
    let twenty = pool.parse::<u32>("20").unwrap();
    assert_eq!(*pool.parse::<u32>("30").unwrap(), 30);
    assert_eq!(*pool.parse::<String>("20").unwrap(), "20");
    assert!(pool.parse::<u32>("abc").is_err());
    assert_eq!(pool.live(), 1);
    drop(twenty);
    assert_eq!(pool.live(), 0);
}

#[test]
fn threads_share_one_value() {
    let pool = ParamPool::new();
    let values = std::thread::scope(|scope| {
        let threads = [(); 8].map(|()| scope.spawn(|| pool.parse::<Vec<u8>>("[1]").unwrap()));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(values.iter().all(|value| Arc::ptr_eq(value, &values[0])));
}
