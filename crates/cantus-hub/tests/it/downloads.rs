use std::{fs, sync::atomic::Ordering, thread};

use crate::hub::{COMMIT, CONTENT, Hub};

#[test]
fn a_download_lands_in_the_shared_layout_and_is_never_asked_for_again() {
    let hub = Hub::start();
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    let repo = hub.home.path().join("hub/models--acme--tiny");
    assert_eq!(fs::read_to_string(repo.join("refs/main")).unwrap(), COMMIT);
    assert!(repo.join("snapshots").join(COMMIT).join("weights").is_file());
    let missing = "cannot get tokenizer.json of acme/tiny: there is no such file";
    assert_eq!(hub.get("acme/tiny", "tokenizer.json", &[]), missing);

    hub.take_requests();
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    assert_eq!(hub.get(&format!("acme/tiny@{COMMIT}"), "weights", &[]), CONTENT);
    assert_eq!(hub.get("acme/tiny", "tokenizer.json", &[]), missing);
    assert_eq!(hub.take_requests(), [""; 0]);
}

#[test]
fn hf_hub_cache_wins_over_hf_home() {
    let (hub, cache) = (Hub::start(), tempfile::tempdir().unwrap());
    hub.get("acme/tiny", "weights", &[("HF_HUB_CACHE", cache.path().to_str().unwrap())]);
    assert!(cache.path().join("models--acme--tiny").is_dir());
    assert!(!hub.home.path().join("hub").exists());
}

#[test]
fn offline_makes_no_request() {
    let hub = Hub::start();
    let error = hub.get("acme/tiny", "weights", &[("HF_HUB_OFFLINE", "True")]);
    assert!(error.ends_with("it is not cached, and HF_HUB_OFFLINE is set"), "{error}");
    assert_eq!(hub.take_requests(), [""; 0]);
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    let hub = Hub::start();
    assert_eq!(hub.get("acme/tiny", "weights", &[("HF_TOKEN", "hf_secret\n")]), CONTENT);
    for request in hub.take_requests() {
        assert_eq!(request.contains("bearer hf_secret"), !request.contains("/storage"));
    }
    let error = hub.get("acme/gated", "weights", &[("HF_TOKEN", "hf_secret")]);
    assert!(error.contains("HTTP 401") && !error.contains("hf_secret"), "{error}");
}

#[test]
fn a_partial_file_is_not_cached_and_the_next_try_goes_on_from_it() {
    let hub = Hub::start();
    hub.state.cut.store(true, Ordering::SeqCst);
    assert!(hub.get("acme/tiny", "weights", &[]).contains("the connection failed"));
    assert!(hub.get("acme/tiny", "weights", &[("HF_HUB_OFFLINE", "1")]).contains("not cached"));

    hub.state.cut.store(false, Ordering::SeqCst);
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    assert!(hub.take_requests().last().unwrap().contains("range: bytes=8-"));
}

#[test]
fn two_processes_share_one_download() {
    let hub = Hub::start();
    hub.state.slow.store(true, Ordering::SeqCst);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT));
        }
    });
    assert_eq!(hub.take_requests().iter().filter(|r| r.starts_with("get /storage")).count(), 1);
}

#[test]
fn a_renamed_repository_is_followed() {
    assert_eq!(Hub::start().get("old/tiny", "weights", &[]), CONTENT);
}

#[test]
fn names_that_would_leave_the_cache_are_refused() {
    let hub = Hub::start();
    for (id, file) in [("acme/tiny", "../x"), ("../tiny", "x"), ("acme/tiny@..", "x"), ("a?", "x")]
    {
        assert!(hub.get(id, file, &[]).contains("no valid name"), "{id} {file}");
    }
    assert_eq!(hub.take_requests(), [""; 0]);
}
