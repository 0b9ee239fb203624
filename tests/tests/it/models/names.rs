//! `from_name`, and the environment that it reads.

use std::{env, process::Command};

use cantus::model::{Deltas, Model, OpenAi, Request, from_name};

use super::{
    contract::paris,
    mock::{Answer, Mock},
};

const CHILD: &str = "CANTUS_TEST_ENVIRONMENT";

fn refusal(name: &str, base_url: Option<&str>) -> String {
    from_name(name, base_url).err().unwrap().message().to_owned()
}

/// Runs `test` again with only these variables set.
fn run_again(test: &str, variables: &[(&str, &str)]) {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", &format!("models::names::{test}")]).env_clear().env(CHILD, "1");
    let output = child.envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(" 1 passed"), "{printed}");
}

#[test]
fn a_name_is_a_provider_and_a_model() {
    let local = Some("http://127.0.0.1:1");
    assert_eq!(from_name(" Ollama: llama3.2:1b", local).unwrap().name(), "ollama:llama3.2:1b");
    for name in ["gpt-5", "openia:gpt-5", "openai:", ""] {
        assert!(refusal(name, local).contains("is not PROVIDER:MODEL with one of anthropic, "));
    }
    assert_eq!(refusal("local:x", local), "a `local:` model takes no base URL");
    assert!(refusal("openai:x", Some("localhost")).starts_with("bad base URL"));
}

#[tokio::test]
async fn a_missing_key_is_named() {
    if env::var_os(CHILD).is_none() {
        return run_again("a_missing_key_is_named", &[("ANTHROPIC_API_KEY", " ")]);
    }
    let mock = Mock::playing(vec![Answer { status: Some(401), ..Answer::default() }]).await;
    for provider in ["openai", "anthropic", "gemini"] {
        let model = from_name(&format!("{provider}:m"), Some(&mock.url)).unwrap();
        let error = model.reply(Request::new(["Hi".into()]), Deltas::default()).await.unwrap_err();
        let variable = format!("{}_API_KEY", provider.to_uppercase());
        assert_eq!(error.message(), format!("Unauthorized (no key was sent: set {variable})"));
    }
}

#[tokio::test]
async fn keys_come_from_the_environment_and_go_to_their_own_provider() {
    if env::var_os(CHILD).is_none() {
        let variables = [
            ("OPENAI_API_KEY", "for-openai\n"),
            ("AZURE_OPENAI_API_KEY", "for-azure"),
            ("ANTHROPIC_API_KEY", "for-anthropic"),
            ("GOOGLE_API_KEY", "for-gemini"),
        ];
        return run_again(
            "keys_come_from_the_environment_and_go_to_their_own_provider",
            &variables,
        );
    }
    let mock = Mock::new(|_, request| paris(request)).await;
    let named = |name| from_name(name, Some(&mock.url)).unwrap();
    for (model, header, key) in [
        (named("openai:m"), "authorization", Some("Bearer for-openai")),
        (named("azure:m"), "api-key", Some("for-azure")),
        (named("anthropic:m"), "x-api-key", Some("for-anthropic")),
        (named("gemini:m"), "x-goog-api-key", Some("for-gemini")),
        (from_name("ollama:m", mock.url.strip_prefix("http://")).unwrap(), "authorization", None),
        (Box::new(OpenAi::compatible(&mock.url, "m")), "authorization", None),
    ] {
        model.reply(Request::new(["Hi".into()]), Deltas::default()).await.unwrap();
        assert_eq!(mock.requests().last().unwrap()["headers"][header].as_str(), key);
    }
}

#[cfg(feature = "local")]
#[tokio::test]
async fn a_local_name_that_looks_like_a_path_is_one() {
    let model = from_name("local:./no/such/model", None).unwrap();
    let error = model.reply(Request::new(["Hi".into()]), Deltas::default()).await.unwrap_err();
    assert!(error.message().contains("./no/such/model"), "{error}");
}

#[cfg(feature = "local")]
#[test]
fn the_recommended_local_model_has_a_name() {
    let recommended = cantus::model::LocalModel::recommended();
    assert_eq!(from_name("local:recommended", None).unwrap().name(), recommended.name());
}
