//! Broken connections and odd replies.

use crate::hub::{
    COMMIT, CONTENT,
    Fault::{Cut, HangUp, Reply},
    Hub,
};

#[test]
fn with_no_hub_and_no_cache_the_first_file_fails() {
    let hub = Hub::start();
    hub.script("", [HangUp; 8]);
    let error = hub.get("acme/tiny", "config?", &[]);
    assert!(error.starts_with("cannot get config of acme/tiny: the connection failed"), "{error}");
}

#[test]
fn a_file_under_way_outlasts_trouble_that_would_end_a_first_request() {
    let hub = Hub::start();
    hub.script("/storage", [Cut, HangUp, HangUp, HangUp, HangUp, Reply("503 Busy", "")]);
    assert_eq!(hub.get(&format!("acme/tiny@{COMMIT}"), "weights", &[]), CONTENT);
    assert!(hub.take_requests().last().unwrap().contains("range: bytes=2-"));
}

#[test]
fn a_first_download_outlasts_trouble_between_its_files() {
    let hub = Hub::start();
    hub.script("weights", [HangUp; 6]);
    assert_eq!(hub.get("acme/tiny", "config weights?", &[]), format!("{{}} {CONTENT}"));
}

#[test]
fn any_number_of_cuts_is_survived_while_each_brings_progress() {
    let hub = Hub::start();
    hub.script("/storage", [Cut; 12]);
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
}

#[test]
fn a_partial_file_is_not_cached_and_the_next_process_goes_on_from_it() {
    let hub = Hub::start();
    hub.script("/storage", [Cut, Reply("400 Bad", "")]);
    assert!(hub.get("acme/tiny", "weights", &[]).contains("HTTP 400"));
    assert!(hub.get("acme/tiny", "weights", &[("HF_HUB_OFFLINE", "1")]).contains("not cached"));
    assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    assert!(hub.take_requests().last().unwrap().contains("range: bytes=2-"));
}

#[test]
fn a_server_that_mishandles_a_range_does_not_spoil_the_file() {
    for reply in [
        Reply("200 OK", CONTENT),
        Reply("416 Bad Range", ""),
        Reply("206 Partial", CONTENT),
        Reply("206 Partial\r\ncontent-range: bytes 0-25/26", CONTENT),
        Reply("206 Partial\r\ncontent-range: bytes 2-4/26", "cde"),
    ] {
        let hub = Hub::start();
        hub.script("/storage", [Cut, reply]);
        assert_eq!(hub.get("acme/tiny", "weights", &[]), CONTENT);
    }
}

#[test]
fn a_server_that_names_no_good_commit_is_no_hub() {
    for status in [
        "200 OK",
        "200 OK\r\nx-repo-commit: ../../outside",
        "302 Found",
        "307 Moved\r\nlocation: /acme/tiny/resolve/main/weights",
    ] {
        let hub = Hub::start();
        hub.script("", [Reply(status, ""); 8]);
        let error = hub.get("acme/tiny", "weights", &[]);
        assert!(error.contains("check HF_ENDPOINT") || error.contains("set HF_END"), "{error}");
        assert!(!hub.path("refs").exists());
    }
}
