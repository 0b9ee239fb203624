use std::fs;

use cantus::{Failure, testing::ScriptedModel};
use serde_json::json;

use super::{APPROVAL, PROMPT, SECRET, Site, change, editor, last_results};

/// Reading `path` fails, and so does an edit that the person allows.
async fn assert_is_refused(site: &Site, path: &str) {
    let (read, edit) = (json!({"path": path}).to_string(), change(path, "port", "gone"));
    let model = editor().calls([("read", &*read), ("edit", &*edit)]).say("I cannot.");
    site.chat(&model, &[(PROMPT, "Go"), (APPROVAL, "y")]).await;

    let results = last_results(&model);
    assert_eq!(results.len(), 2);
    for result in results {
        assert_eq!(result.failure, Some(Failure::Error), "{path}");
        assert!(result.text().contains("led outside"), "{path}: {}", result.text());
    }
    assert_eq!(fs::read_to_string(site.path("outside/secret")).unwrap(), SECRET);
    assert_eq!(fs::read_dir(site.path("outside")).unwrap().count(), 1);
}

async fn search(site: &Site, text: &str) -> String {
    let model =
        ScriptedModel::new().call("search", &json!({"text": text}).to_string()).say("There.");
    site.chat(&model, &[(PROMPT, "Where?")]).await;
    last_results(&model)[0].text()
}

#[tokio::test]
async fn dots_and_absolute_paths_cannot_leave_the_folder() {
    let site = Site::new();
    let absolute = site.path("outside/secret");
    for path in ["../outside/secret", "etc/../../outside/secret", absolute.to_str().unwrap()] {
        assert_is_refused(&site, path).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn links_cannot_leave_the_folder() {
    let site = Site::new();
    let links = [
        ("file", "../outside/secret".into()),
        ("absolute", site.path("outside/secret")),
        ("dangling", "../outside/new".into()),
        ("up", "../outside".into()),
        ("circle", ".".into()),
    ];
    for (name, target) in links {
        std::os::unix::fs::symlink(target, site.path("folder").join(name)).unwrap();
    }
    for path in ["file", "absolute", "dangling", "up/secret", "circle/up/new"] {
        assert_is_refused(&site, path).await;
    }
    assert_eq!(search(&site, "port").await, r#"["etc/app.toml:1: port = 80"]"#);

    let model = ScriptedModel::new().call("read", r#"{"path":"circle/etc/app.toml"}"#).say("80.");
    site.chat(&model, &[(PROMPT, "Which port?")]).await;
    assert_eq!(last_results(&model)[0].text(), super::CONFIG);
}

#[tokio::test]
async fn a_search_passes_over_binary_and_huge_files() {
    let site = Site::new();
    fs::write(site.path("folder/binary"), b"needle\xff").unwrap();
    fs::write(site.path("folder/huge"), "needle\n".repeat(200_000)).unwrap();
    fs::write(site.path("folder/notes"), "hay\nneedle\n").unwrap();
    assert_eq!(search(&site, "needle").await, r#"["notes:2: needle"]"#);
}
