use std::{fs, thread};

use crate::hub::{COMMIT, CONTENT, Fault, Hub};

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
fn the_saved_token_is_read_from_hf_token_path_or_else_from_hf_home() {
    let hub = Hub::start();
    let elsewhere = hub.home.path().join("elsewhere");
    fs::write(hub.home.path().join("token"), "hf_home").unwrap();
    fs::write(&elsewhere, "hf_path\n").unwrap();
    let path = ("HF_TOKEN_PATH", elsewhere.to_str().unwrap());
    for (variables, token) in
        [(&[][..], "hf_home"), (&[path], "hf_path"), (&[path, ("HF_TOKEN", "hf_set")], "hf_set")]
    {
        hub.get("acme/gated", "weights", variables);
        assert!(hub.take_requests()[0].contains(&format!("bearer {token}")), "{token}");
    }
}

#[test]
fn a_token_that_fits_in_no_header_is_not_shown() {
    let error = Hub::start().get("acme/tiny", "weights", &[("HF_TOKEN", "hf_secret\nmore")]);
    assert!(error.starts_with("cannot get") && !error.contains("hf_secret"), "{error}");
}

#[test]
fn later_files_come_from_the_commit_of_the_first() {
    let hub = Hub::start();
    hub.get("acme/tiny", "config", &[]);
    hub.take_requests();
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    assert!(hub.take_requests()[0].contains(&format!("/resolve/{COMMIT}/weights")));
}

#[test]
fn two_processes_share_one_download() {
    let hub = Hub::start();
    hub.script("get /storage", [Fault::Slow]);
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
